"""Episodes: the arm, the path and the surroundings, all drawn before the first step."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from subtick.arm.servo import plain_servos
from subtick.arm.ticks import JOINTS, Floats, Records
from subtick.envs.draws import Draws
from subtick.envs.paths import FAMILIES, draw_paths

LEAD_IN_S = 0.5  # on the first target, unscored
PATH_S = 6.0
_OVERRUN_S = 0.6  # of path beyond the end, for the last previews

# Times count from the start of the path. All zeros is a quiet world and an exact encoder.
WORLD = np.dtype(
    [
        ("key", np.uint64),  # seeds the noise of each step
        ("lateness", float),  # s each way, of each goal against the dead time
        ("payload", float),  # kg
        ("pick_up", float),  # s
        ("put_down", float),  # s
        ("push", float, JOINTS),  # N·m
        ("push_from", float),  # s
        ("push_until", float),  # s
        ("repeats", float),  # share of reads that return the previous one
        ("read_noise", float),  # rad each way
        ("mesh_pitch", float, JOINTS),  # 1/rad, of the two ripples below
        ("cogging", float, JOINTS),  # N·m
        ("roughness", float, JOINTS),  # share of the friction
    ]
)


@dataclass
class Episodes:
    """n episodes. A controller may be given `told` and a preview of `targets`, and nothing else."""

    dt: float  # s
    steps: int  # with the lead-in
    told: Records  # (n, 5) CONSTANTS
    servos: Records  # (n, 5) SERVO
    world: Records  # (n,) WORLD
    family: NDArray[np.int64]  # (n,) index into FAMILIES
    targets: Floats  # (n, rows, 5) rad; row k is the target k steps in, and the last is held
    start_error: Floats  # (n, 5) rad

    def __len__(self) -> int:
        return len(self.world)

    @property
    def lead_in(self) -> int:
        """The number of unscored steps."""
        return round(LEAD_IN_S / self.dt)

    @property
    def time(self) -> Floats:
        """Of each row of `targets`, (n, rows) in s from the start of the path."""
        time = (np.arange(self.targets.shape[1]) - self.lead_in) * self.dt
        return np.broadcast_to(time, self.targets.shape[:2])


def plain_episodes(draws: Draws, told: Records, dt: float, path_s: float = PATH_S) -> Episodes:
    """Episodes on arms that are just as `told`, with the path families in turn."""
    steps = round(LEAD_IN_S / dt) + round(path_s / dt)
    told = np.broadcast_to(told, (len(draws), JOINTS)).copy()
    world = np.zeros(len(draws), WORLD)
    world["key"] = draws.keys
    targets = np.empty((len(draws), steps + round(_OVERRUN_S / dt), JOINTS))
    family, start_error = draws.turn % len(FAMILIES), draws.within("start", 0.005)
    episodes = Episodes(dt, steps, told, plain_servos(told), world, family, targets, start_error)
    targets[:] = draws.within("pose", 0.7)[:, None] + draw_paths(draws, family, episodes.time)
    return episodes

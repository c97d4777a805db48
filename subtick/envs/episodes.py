"""Episodes: the arm, the path and the surroundings, all drawn before the first step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from subtick.arm.timing import preview_rows
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Records
from subtick.envs.draws import Draws, Noise
from subtick.envs.paths import FAMILIES, IN_TURN, draw_paths
from subtick.envs.tip import DRAWING_POSE
from subtick.errors import InputError

LEAD_IN_S = 0.5  # on the first target, unscored
PATH_S = 6.0
RECORDED = -1  # the family of a path that is none of FAMILIES
_OVERRUN_S = 0.6  # of path beyond the end, for the last previews

# Times count from the start of the path. All zeros is a quiet world, and actions that are the path.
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
        # A hand that presses the tip in through a spring, and lets go at once.
        ("press_direction", float, 3),  # a unit vector
        ("press_depth", float),  # m beyond where the tip was
        ("press_stiffness", float),  # N/m
        ("press_from", float),  # s
        ("press_until", float),  # s
        ("dropped_reads", float),  # share of reads that return the previous one
        ("late_steps", float),  # share of steps whose goal is late, by up to most of a step
        ("missed_steps", float),  # share of steps whose goal is never sent
        # How the actions that the controller is sent depart from the path.
        ("action_noise", float),  # rad, the standard deviation of each row
        ("action_tick", float),  # rad, to which they are rounded
        ("chunk_s", float),  # after which a new chunk replaces the last
        ("chunk_lag", float),  # s by which a chunk starts behind the path
        ("chunk_spread", float),  # rad, the standard deviation of a chunk's offset
    ]
)

Disturbance = Callable[..., Floats]  # this and the next are described at `Suite`
Sensor = Callable[[Floats, Noise], Floats]


@dataclass
class Episodes:
    """n episodes. A controller may know `nominal` and a preview of `targets`, and nothing else."""

    dt: float  # s
    steps: int  # of the longest, with the lead-in
    nominal: Records  # (n, 5) SERVO
    servos: Records  # (n, 5) SERVO, the truth
    world: Records  # (n,) WORLD
    family: NDArray[np.int64]  # (n,) index into FAMILIES, or RECORDED
    targets: Floats  # (n, rows, 5) rad; row k is the target k steps in, and the last is held
    start_error: Floats  # (n, 5) rad
    lengths: NDArray[np.int64]  # (n,) steps that count; only recorded paths differ in length
    preview_s: float | None = None  # None: all that a controller can use
    disturbance: Disturbance | None = None
    sensor: Sensor | None = None
    unscored_s: float = 0.0  # at the start of the path

    def __len__(self) -> int:
        return len(self.world)

    @property
    def lead_in(self) -> int:
        """The number of steps before the path begins."""
        return round(LEAD_IN_S / self.dt)

    @property
    def unscored(self) -> int:
        """The number of steps before the error counts."""
        return self.lead_in + round(self.unscored_s / self.dt)

    @property
    def rows(self) -> int:
        """Of target in a preview."""
        full = preview_rows(self.dt, self.nominal["dead_time"].max())
        return (
            full if self.preview_s is None else min(full, 1 + int(self.preview_s / self.dt + 1e-9))
        )

    @property
    def time(self) -> Floats:
        """Of each row of `targets`, (n, rows) in s from the start of the path."""
        time = (np.arange(self.targets.shape[1]) - self.lead_in) * self.dt
        return np.broadcast_to(time, self.targets.shape[:2])

    def along(self, paths: Sequence[Floats]) -> "Episodes":
        """The same arms and surroundings, on recorded `paths`: one (rows, 5) in rad an episode."""
        lengths = np.array([self.lead_in + len(path) - 1 for path in paths])
        if lengths.min() <= self.unscored and self.unscored_s:
            raise InputError(f"a recorded path ends within the unscored {self.unscored_s:g} s")
        rows = lengths.max() + 1
        ends = [((self.lead_in, rows - self.lead_in - len(path)), (0, 0)) for path in paths]
        targets = np.array([np.pad(*each, mode="edge") for each in zip(paths, ends, strict=True)])
        family = np.full(len(paths), RECORDED)
        return replace(self, steps=int(rows - 1), family=family, targets=targets, lengths=lengths)

    def take_family(self, draws: Draws, name: str) -> None:
        """Give every episode a path of this family."""
        self.family[:] = list(FAMILIES).index(name)
        pose = DRAWING_POSE if name == "drawing" else self.targets[:, :1]
        self.targets[:] = pose + FAMILIES[name](draws, self.time)


def plain_episodes(draws: Draws, nominal: Records, dt: float, path_s: float = PATH_S) -> Episodes:
    """Episodes on arms that are just `nominal`, with the path families in turn."""
    steps = round(LEAD_IN_S / dt) + round(path_s / dt)
    nominal = np.broadcast_to(nominal, (len(draws), JOINTS)).copy()
    world = np.zeros(len(draws), WORLD)
    world["key"] = draws.keys
    targets = np.empty((len(draws), steps + round(_OVERRUN_S / dt), JOINTS))
    family, start_error = draws.turn % IN_TURN, draws.within("start", 0.005)
    servos, lengths = nominal.copy(), np.full(len(draws), steps)
    episodes = Episodes(dt, steps, nominal, servos, world, family, targets, start_error, lengths)
    targets[:] = draws.within("pose", 0.7)[:, None] + draw_paths(draws, family, episodes.time)
    return episodes

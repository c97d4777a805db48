"""What `subtick run` plays: built-in paths, recorded ones, and the moves between them."""

import math
from collections.abc import Sequence
from itertools import cycle, islice, pairwise

import numpy as np

from subtick.arm.dynamics import tip_position
from subtick.arm.timing import period
from subtick.arrays import Floats
from subtick.envs.draws import Draws
from subtick.envs.paths import FAMILIES, FIGURES, figure_path
from subtick.errors import InputError, require_within
from subtick.logs import TargetPath
from subtick.sysid.excitation import CENTRE, SWING, excitation

BUILT_IN = (*FAMILIES, "excitation")
MAX_PATH_S = 3600

_TRANSIT_SPEED = 0.8  # rad/s at its peak
_CLEARANCE = 0.03  # m above the table; the calibration's zero is only near the model's
_DIP = 0.005  # m
_LAP_S = 4.5  # of one figure


def built_in_path(name: str, rate_hz: float, duration_s: float, seed: int) -> Floats:
    """The excitation, or a path of the benchmark shrunk into its bounds; (n, 5) in rad."""
    if name not in BUILT_IN:
        raise InputError(
            f"unknown path {name!r}; choose from {', '.join(BUILT_IN)}, or give a log that exists"
        )
    if name == "excitation":
        return excitation(rate_hz, duration_s)
    dt = period(rate_hz)
    require_within("the duration in s", duration_s, 1, MAX_PATH_S)
    if name == "drawing":
        return _drawings(dt, duration_s)
    time = np.arange(round(duration_s / dt))[None] * dt
    offset = FAMILIES[name](Draws.of("validation", seed, 0), time)[0]
    return CENTRE + offset * SWING / np.maximum(np.abs(offset).max(axis=0), SWING)


def _drawings(dt: float, duration_s: float) -> Floats:
    """The figures one after another, 60 mm across, for as many whole laps as fit."""
    lap, laps = np.linspace(0, 1, round(_LAP_S / dt)), max(int(duration_s / (_LAP_S + 0.5)), 1)
    figures = [figure_path(figure, 0.03, lap) for figure in FIGURES]
    played = list(islice(cycle(figures), laps))
    rest = (part for a, b in pairwise(played) for part in (_move(a[-1], b[0], dt), b))
    return np.vstack([played[0], *rest])


def recorded_paths(paths: Sequence[TargetPath], dt: float) -> list[Floats]:
    """The paths (n, 5) in rad at one row every `dt` s."""
    total_s = sum(len(path.target) * path.dt for path in paths)
    require_within("the length of the paths in s", round(total_s), 0, MAX_PATH_S)
    return [path.every(dt) for path in paths]


def transit(start: Floats, end: Floats, dt: float) -> Floats:
    """A slow move (n, 5) between two poses in rad that takes the gripper no nearer the table."""
    floor = min(*tip_position(np.array([start, end]))[:, 2], _CLEARANCE) - _DIP
    for via in ([], [CENTRE]):
        moves = np.vstack([_move(a, b, dt) for a, b in pairwise([start, *via, end])])
        if tip_position(moves)[:, 2].min() >= floor:
            return moves
    raise InputError(
        f"no simple move from {np.degrees(start).round()}° to {np.degrees(end).round()}° keeps "
        "the gripper off the table; start with the arm folded at rest"
    )


def _move(start: Floats, end: Floats, dt: float) -> Floats:
    seconds = max(np.abs(end - start).max() / _TRANSIT_SPEED * math.pi / 2, 0.3)
    progress = np.sin(np.linspace(0, math.pi / 2, math.ceil(seconds / dt) + 1)) ** 2
    return start + (end - start) * progress[:, None]

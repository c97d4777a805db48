"""From a log's unit to ticks. Readings lie on the encoder's grid, whose spacing tells the unit."""

import math
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from subtick.arm.links import JOINT_RANGE
from subtick.arm.units import JOINTS, TICK, TICKS_PER_TURN
from subtick.arrays import Floats
from subtick.errors import InputError
from subtick.logs.calibration import LEROBOT_TURN, Calibration

UNITS = {"rad": "rad", "radians": "rad", "deg": "deg", "degrees": "deg"}
UNITS |= {"ticks": "ticks", "norm": "norm"}
UNIT_OPTION = "--unit rad, deg, ticks or norm (LeRobot's -100..100)"

OFF_GRID = 0.2  # ticks: enough for radians with four decimals or degrees with two
_FLOAT_NOISE = 1e-3  # ticks, of float32 or six decimals
_MIN_STEPS = 12  # between distinct readings; fewer can lie on any grid by chance
_SPANS = np.arange(500, LEROBOT_TURN + 1)  # ticks, that a calibrated range may have
_USUAL_SPANS = np.append(np.ptp(JOINT_RANGE[:-1], axis=1) / TICK, LEROBOT_TURN).round()
_RAW_ZERO = 2047  # where LeRobot's homing puts the middle pose


@dataclass(frozen=True, eq=False)
class Grid:
    """ticks = sign · (value · scale + shift), joint by joint."""

    unit: str
    description: str
    scale: Floats | float
    shift: Floats | float = 0.0
    sign: Floats | float = 1.0
    truncates: bool = False  # LeRobot rounds goals down to a tick
    misfit: float = math.inf  # ticks RMS, of the readings; infinite if any is off the grid

    def ticks(self, values: Floats) -> Floats:
        return self.sign * (values * self.scale + self.shift)

    def measured_on(self, values: Floats) -> "Grid":
        return _measured(self, _levels(values))

    def goal_ticks(self, goal: Floats) -> Floats:
        """The whole ticks that reached the servos."""
        counts = self.sign * self.ticks(np.clip(goal, -100, 100) if self.unit == "norm" else goal)
        lift = 2 * min(self.misfit, OFF_GRID) if self.truncates else 0.5
        return self.sign * np.floor(counts + lift)


RADIANS = Grid("rad", "radians", 1 / TICK)
TRUE_DEGREES = Grid("deg", "degrees", TICKS_PER_TURN / 360)
_FIXED = (
    RADIANS,
    Grid("rad", "radians from LeRobot's degrees", LEROBOT_TURN / math.tau, truncates=True),
    Grid("deg", "LeRobot's degrees", LEROBOT_TURN / 360, truncates=True),
    TRUE_DEGREES,
    Grid("ticks", "ticks", 1.0),
)


def find_grid(
    values: Floats, unit: str | None, calibration: Calibration | None, source: object
) -> Grid:
    """The grid that `values` (n, 5) lie on; `unit`, if given, is checked against it."""
    levels = _levels(values)
    candidates = [_aligned(grid, levels) for grid in _FIXED] + _normalised(levels)
    measured = sorted((_measured(grid, levels) for grid in candidates), key=attrgetter("misfit"))
    fitting = [grid for grid in measured if grid.misfit < math.inf]
    doubt = _doubt(levels, fitting)
    if unit is None and doubt:
        raise InputError(f"{source}: the unit is ambiguous, as {doubt}; give {UNIT_OPTION}")
    unit = unit or fitting[0].unit
    if not doubt and unit not in (grid.unit for grid in fitting):
        raise InputError(
            f"{source}: the positions lie on the encoder's grid in {fitting[0].description}, "
            f"not in {unit}; leave out --unit"
        )

    grid = next((grid for grid in (*fitting, *_FIXED) if grid.unit == unit), None)
    if unit == "norm" and calibration:
        calibrated = _measured(_from_calibration(calibration), levels)
        if grid and not doubt and calibrated.misfit == math.inf:
            raise InputError(
                f"{source} is in {grid.description}, which are not the ranges of this calibration; "
                "give the file that it was recorded with, or leave out --calibration"
            )
        return calibrated
    if grid is None:
        raise InputError(
            f"{source}: these positions do not reveal the joints' ranges, which -100..100 is "
            "scaled to; give the follower's file with --calibration"
        )
    if unit == "deg" and calibration:
        return replace(grid, sign=calibration.sign.astype(float))
    return _zeroed(grid, levels, calibration) if unit == "ticks" else grid


def _levels(values: Floats) -> list[Floats]:
    """Each joint's distinct values."""
    return [np.unique(joint[np.isfinite(joint)]) for joint in values.T]


def _doubt(levels: list[Floats], fitting: list[Grid]) -> str | None:
    """Why the values cannot tell their unit."""
    values = np.concatenate(levels)
    if len(values) - JOINTS < _MIN_STEPS:
        return "the arm hardly moves"
    if (values % 1 == 0).all() and np.abs(values).max() <= 200:
        return "small whole numbers can be ticks or rounded degrees"
    return None if fitting else "the positions were filtered or rounded off the encoder's grid"


def _errors(counts: Floats) -> Floats:
    return np.abs(counts - np.rint(counts))


def _measured(grid: Grid, levels: list[Floats]) -> Grid:
    """`grid` with its misfit to each joint's distinct values."""
    scales, shifts = np.broadcast_to(grid.scale, JOINTS), np.broadcast_to(grid.shift, JOINTS)
    counts = [joint * scales[j] + shifts[j] for j, joint in enumerate(levels)]
    errors = _errors(np.concatenate(counts))
    too_coarse = any(len(np.unique(np.rint(joint))) * 3 < len(joint) for joint in counts)
    if too_coarse or not len(errors) or errors.max() > OFF_GRID:
        return grid
    return replace(grid, misfit=max(float(np.sqrt(np.mean(errors**2))), _FLOAT_NOISE))


def _aligned(grid: Grid, levels: list[Floats]) -> Grid:
    """`grid`, moved by under a tick onto the values. A zero at half a tick is LeRobot's."""
    turns = [np.exp(1j * math.tau * joint * grid.scale).sum() for joint in levels]
    shift = (0.25 - np.angle(turns) / math.tau) % 1 - 0.25
    halves = np.rint(2 * shift) / 2
    shift = np.where(np.abs(shift - halves) < 0.02, halves, shift)
    return replace(grid, shift=shift, truncates=grid.truncates or 0.5 in shift)


def _normalised(levels: list[Floats]) -> list[Grid]:
    """The -100..100 grid whose ranges suit the values best, if they could be in that unit."""
    if not all(0 < len(joint) <= TICKS_PER_TURN and np.abs(joint).max() <= 100 for joint in levels):
        return []
    spans = []
    for joint, usual in zip(levels, _USUAL_SPANS, strict=True):
        some = joint[:: len(joint) // 128 + 1]
        errors = _errors(np.outer(_SPANS, some + 100) / 200).max(axis=1)
        best = _SPANS[errors <= max(1.01 * errors.min(), _FLOAT_NOISE)]
        # Multiples of the true range fit too, and a joint that stands still fits many ranges.
        spans.append(best[0] if len(joint) > _MIN_STEPS else best[np.abs(best - usual).argmin()])
    ones = np.ones(JOINTS, np.int64)
    return [_from_calibration(Calibration(0 * ones, np.array(spans), ones))]


def _from_calibration(calibration: Calibration) -> Grid:
    spans = ", ".join(map(str, calibration.range_max - calibration.range_min))
    description = f"LeRobot's -100..100 over ranges of {spans} ticks"
    scale, sign = calibration.counts_per("norm"), calibration.sign.astype(float)
    return Grid("norm", description, scale, calibration.middle, sign, truncates=True)


def _zeroed(grid: Grid, levels: list[Floats], calibration: Calibration | None) -> Grid:
    """Ticks are signed about the joint's zero, or else the servo's own count from 0 to 4095."""
    values = np.concatenate(levels)
    if not len(values) or values.min() < 0 or np.median(values) < TICKS_PER_TURN / 4:
        return replace(grid, description="signed ticks")
    if calibration is None:
        description = f"raw ticks, with zero taken at {_RAW_ZERO} for want of --calibration"
        return replace(grid, description=description, shift=-_RAW_ZERO)
    zero, sign = calibration.zero.astype(float), calibration.sign.astype(float)
    return replace(grid, description="raw ticks, zeroed by the calibration", shift=-zero, sign=sign)

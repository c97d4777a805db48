"""The joints, the encoder's grid and the control rate."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from subtick.errors import require_within

Floats = NDArray[np.floating[Any]]
Ticks = NDArray[np.int64]
Mask = NDArray[np.bool_]
Records = NDArray[Any]  # a structured array

JOINT_NAMES = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll")
JOINTS = len(JOINT_NAMES)

TICKS_PER_TURN = 4096
TICK = 2 * math.pi / TICKS_PER_TURN  # rad
MRAD = 1e-3  # rad
READING_VARIANCE = TICK**2 / 12  # rad², of rounding alone
GOAL_REACH = 256  # ticks: a goal stays within 0.393 rad of the reading
ACTION_RANGE = GOAL_REACH * TICK  # rad from the target, for an env action of ±1
HORIZON_S = 0.25  # how far ahead controllers plan

MIN_RATE_HZ, MAX_RATE_HZ = 20, 120
MAX_ARMS = 65_536


def to_ticks(angle: ArrayLike) -> Ticks:
    """The nearest tick to each angle in rad."""
    return np.rint(np.asarray(angle) / TICK).astype(np.int64)


def period(rate_hz: float) -> float:
    """The length of a control step in s."""
    require_within("the rate in Hz", rate_hz, MIN_RATE_HZ, MAX_RATE_HZ)
    return 1 / rate_hz


def whole_steps(seconds: float, dt: float) -> int:
    """The fewest steps of `dt` that cover `seconds`."""
    return math.ceil(seconds / dt - 1e-9)


def preview_rows(dt: float, dead_time: float) -> int:
    """Rows of target in a full preview: now, the horizon and the dead time, and three to spare."""
    return 1 + whole_steps(HORIZON_S, dt) + whole_steps(dead_time, dt) + 3

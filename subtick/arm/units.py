"""The joints and the encoder's grid."""

import math

import numpy as np
from numpy.typing import ArrayLike

from subtick.arrays import Ticks

JOINT_NAMES = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll")
JOINTS = len(JOINT_NAMES)

TICKS_PER_TURN = 4096
TICK = 2 * math.pi / TICKS_PER_TURN  # rad
MRAD = 1e-3  # rad
READING_VARIANCE = TICK**2 / 12  # rad², of rounding alone
GOAL_REACH = 256  # ticks: a goal stays within 0.393 rad of the reading
ACTION_RANGE = GOAL_REACH * TICK  # rad from the target, for an env action of ±1
MAX_ARMS = 65_536


def to_ticks(angle: ArrayLike) -> Ticks:
    """The nearest tick to each angle in rad."""
    return np.rint(np.asarray(angle) / TICK).astype(np.int64)

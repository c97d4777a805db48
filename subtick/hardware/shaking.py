"""Noticing that a controller shakes the arm, as it may when told far too short a dead time."""

import math

import numpy as np

from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Records
from subtick.control.swings import SWING, turned
from subtick.jit import kernel

_SWING = 12 * TICK  # rad back from the furthest point, that counts as a turn
_MEMORY_S = 2.0
_TOO_MANY = 6.0  # turns within that memory; a shake at 4 Hz gets there in a second


class ShakeDetector:
    """Counts the turns that each joint makes and its target does not."""

    def __init__(self, angle: Floats, dt: float) -> None:
        self._fade, self._excess = math.exp(-dt / _MEMORY_S), np.zeros(JOINTS)
        self._swings = np.zeros((2, JOINTS), SWING)  # of the arm, and of its target
        self._swings["trailing"] = angle

    def shakes(self, angle: Floats, target: Floats) -> bool:
        """Take one step's `angle` and `target`, (5,) in rad."""
        return _shakes(self._swings, angle, target, self._fade, self._excess)


@kernel
def _shakes(swings: Records, angle: Floats, target: Floats, fade: float, excess: Floats) -> bool:
    for j in range(JOINTS):
        own, asked = turned(swings[0, j], angle[j], _SWING), turned(swings[1, j], target[j], _SWING)
        excess[j] = max(excess[j] * fade + own - asked, -1.0)
    return bool(excess.max() > _TOO_MANY)

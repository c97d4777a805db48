"""Noticing that a controller shakes the arm, as it does when told too short a dead time."""

import math

import numpy as np

from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats

_SWING = 12 * TICK  # rad back from the furthest point, that counts as a turn
_MEMORY_S = 2.0
_TOO_MANY = 6.0  # turns within that memory; a shake at 4 Hz gets there in a second


class ShakeDetector:
    """Counts the turns that each joint makes and its target does not."""

    def __init__(self, angle: Floats, dt: float) -> None:
        self._fade = math.exp(-dt / _MEMORY_S)
        self._trailing = np.array([angle, angle])  # of arm and target, dragged along with play
        self._way = np.zeros((2, JOINTS))
        self._excess = np.zeros(JOINTS)

    def shakes(self, angle: Floats, target: Floats) -> bool:
        """Take one step's `angle` and `target`, (5,) in rad."""
        both = np.array([angle, target])
        dragged = self._trailing.clip(both - _SWING / 2, both + _SWING / 2)
        way = np.sign(dragged - self._trailing)
        turned = 1.0 * (way * self._way < 0)
        self._trailing, self._way = dragged, np.where(way, way, self._way)
        self._excess = np.maximum(self._excess * self._fade + turned[0] - turned[1], -1)
        return bool(self._excess.max() > _TOO_MANY)

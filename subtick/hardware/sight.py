"""What the loop itself believes of the arm, so that no limit rests on a controller."""

import numpy as np

from subtick.arm.units import JOINTS
from subtick.arrays import Ticks
from subtick.control.guard import ReadingGuard

MAX_SILENCE_S = 2.0  # without a true reading


class Sight:
    """The last reading that can be true.

    An arm that follows a moving target does not stop dead on all five joints. If the readings say
    that it has, they are taken for stale until one of them changes.

    Attributes:
        reading: (5,) ticks, as they came.
        angle: (5,) rad.
        speed: (5,) rad/s, between the last two readings.
        age: s since the last reading; zero if there was one in this step.
    """

    def __init__(self, reading: Ticks, dt: float) -> None:
        self._guard, self._dt, self._stale = ReadingGuard(1, dt), dt, False
        self._guard.screen(1.0 * reading[None], np.ones(1, bool))
        self.reading, self.angle = reading, self._guard.angle[0].copy()
        self.speed, self.age = np.zeros(JOINTS), 0.0

    def take(self, reading: Ticks | None, periods: int, target_moves: bool) -> bool:
        """Take this step's reading. Returns whether the arm was moved behind our back."""
        guard = self._guard
        self.age += periods * self._dt
        for _ in range(min(periods, round(MAX_SILENCE_S / self._dt)) - 1):
            guard.miss()
        repeated = reading is not None and reading.tolist() == self.reading.tolist()
        if reading is None or (repeated and self._stale and self.age < MAX_SILENCE_S):
            guard.miss()
            return False
        moved = guard.screen(1.0 * reading[None], np.zeros(1, bool))
        self._stale = repeated and target_moves and not guard.seen.any()
        if not self._stale:
            self.speed = (guard.angle[0] - self.angle) * ((not moved) / self.age)
            self.reading, self.angle, self.age = reading, guard.angle[0].copy(), 0.0
        return moved

"""Screening readings, so that no observer is fed one that cannot be true."""

import numpy as np

from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Mask, Records
from subtick.jit import kernel

_TOP_SPEED = 10.0  # rad/s; twice what the servo reaches without load
_CLEAR_MOTION = 5  # ticks² over all joints in a step, from which an arm cannot stop dead

_GUARD = np.dtype(
    [
        ("trusted", float, JOINTS),  # ticks, the last reading that passed
        ("age", np.int64, JOINTS),  # steps since then
        ("last", float, JOINTS),  # ticks, the last reading of all
        ("motion", float),  # ticks², between the last two readings
    ]
)


class ReadingGuard:
    """Drops a reading that jumps faster than a joint can, and a repeat from a moving arm."""

    def __init__(self, arms: int, dt: float, step: float = 1.0) -> None:
        """Readings come in steps of `step` ticks."""
        self._state = np.zeros(arms, _GUARD)
        self._limits = _TOP_SPEED * dt / TICK + step - 1, _CLEAR_MOTION * max(step, 1.0) ** 2
        self.angle = np.zeros((arms, JOINTS))  # rad, the last reading that passed
        self.seen = np.zeros((arms, JOINTS), bool)  # whether that was in this step

    def screen(self, reading: Floats, fresh: Mask) -> bool:
        """Take `reading` (arms, 5). Returns whether any arm is `fresh`.

        An arm whose jump is confirmed has been moved behind our back, and is marked `fresh` too.
        """
        return _screen(self._state, *self._limits, reading, fresh, self.angle, self.seen)

    def miss(self) -> None:
        """Note a step without a reading."""
        self.seen[:] = False
        self._state["age"] += 1
        self._state["motion"] = 0


@kernel
def _screen(
    guards: Records,
    reach: float,
    clear: float,
    reading: Floats,
    fresh: Mask,
    angle: Floats,
    seen: Mask,
) -> bool:
    for arm in range(len(guards)):
        guard, motion = guards[arm], 0.0
        for j in range(JOINTS):
            move = reading[arm, j] - guard.last[j]
            motion += move * move
            guard.age[j] += 1
            seen[arm, j] = abs(reading[arm, j] - guard.trusted[j]) <= reach * guard.age[j]
            fresh[arm] |= not seen[arm, j] and abs(move) <= reach
        repeated = motion == 0 and guard.motion >= clear
        guard.motion = 0 if fresh[arm] else motion
        for j in range(JOINTS):
            guard.last[j] = reading[arm, j]
            seen[arm, j] = fresh[arm] or (seen[arm, j] and not repeated)
            if seen[arm, j]:
                guard.trusted[j], guard.age[j] = reading[arm, j], 0
                angle[arm, j] = reading[arm, j] * TICK
    return bool(fresh.any())

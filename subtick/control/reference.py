"""Extending a short preview of the target by prediction."""

import math

from subtick.arm.units import JOINTS
from subtick.arrays import Floats
from subtick.jit import kernel

EARLIER_TARGETS = 9  # rows kept from before now; enough for two spans at 120 Hz

_SPAN_S = 1 / 30  # of a difference; over less, a rounded target is mostly noise
# Chosen on teleoperation, where the target is a hand on a leader arm.
_SPEED_LASTS_S = 1.0
_ACCEL_LASTS_S = 0.08


@kernel
def complete_preview(target: Floats, dt: float, path: Floats) -> None:
    """Move `path` (arms, 5, rows) on by one step: earlier targets, `target` (arms, n, 5), a guess.

    The guess goes on from the last known speed and acceleration, and lets both fade.
    """
    known = min(target.shape[1], path.shape[2] - EARLIER_TARGETS)
    last, span = EARLIER_TARGETS + known - 1, max(round(_SPAN_S / dt), 1)
    span_s = span * dt
    keep_speed, keep_accel = math.exp(-dt / _SPEED_LASTS_S), math.exp(-dt / _ACCEL_LASTS_S)
    for arm in range(len(path)):
        for j in range(JOINTS):
            rows = path[arm, j]
            for row in range(EARLIER_TARGETS):
                rows[row] = rows[row + 1]
            for row in range(known):
                rows[EARLIER_TARGETS + row] = target[arm, row, j]
            speed = (rows[last] - rows[last - span]) / span_s
            speed_before = (rows[last - span] - rows[last - 2 * span]) / span_s
            speed_to_come = (speed - speed_before) / span_s * _ACCEL_LASTS_S
            for row in range(last + 1, len(rows)):
                speed = keep_speed * speed + (1 - keep_accel) * speed_to_come
                speed_to_come *= keep_accel
                rows[row] = rows[row - 1] + speed * dt

"""The user's limits, and what they make of a target."""

import math
from dataclasses import dataclass

import numpy as np

from subtick.arm.units import ACTION_RANGE, JOINT_NAMES, JOINTS, TICK, TICKS_PER_TURN
from subtick.arrays import Floats, Ticks
from subtick.errors import InputError, require_within
from subtick.jit import kernel

SEAM_MARGIN = 64  # ticks; a servo that overshoots the end of its count turns the long way back

_APPROACH_SPEED = 0.5  # rad/s, and as much again each second, until the target is first reached
_BRISK = 0.25  # rad/s
_BEYOND_RANGE = 0.9  # rad; a leader arm's calibration differs by less, and a wrong unit by more
_FLIP = 0.6  # rad the short way round; a roll that changes sides by more is meant to turn


@dataclass(frozen=True)
class Limits:
    """Bounds on what the bridge sends. They apply to every controller, `direct` included.

    Attributes:
        max_step: rad from one goal to the next.
        max_push: rad from the reading to the goal of a joint that stands, beyond its sag. Without
            it, a blocked joint pushes about as hard as under plain LeRobot.
        max_speed: rad/s, of the target. The joints slow down together, and a jump of the target is
            crossed at half this speed.
        payload: kg in the gripper that the arm may make up for.
    """

    max_step: float = 0.25
    max_push: float | None = None
    max_speed: float = 6.0
    payload: float = 0.2

    def __post_init__(self) -> None:
        require_within("the largest step in rad", self.max_step, 0.01, round(ACTION_RANGE, 2))
        if self.max_push is not None:
            require_within("the largest push in rad", self.max_push, 0.03, round(ACTION_RANGE, 2))
        require_within("the top speed in rad/s", self.max_speed, 0.05, math.inf)
        require_within("the rated payload in kg", self.payload, 0, 0.8)


def usable_range(tick_range: Ticks) -> Ticks:
    """The calibrated range (2, 5), less a margin on a joint that spans the whole turn."""
    margin = SEAM_MARGIN * (np.ptp(tick_range, axis=0) >= TICKS_PER_TURN - SEAM_MARGIN)
    return tick_range + np.array([margin, -margin])


def check_unit(target: Floats, tick_range: Ticks, hint: str) -> None:
    """Refuse a `target` (n, 5) in rad so far out of range that its unit must be wrong."""
    ends = tick_range * TICK
    ends[:, -1] = -math.pi, math.pi  # a leader's roll turns all the way, whatever the follower's
    beyond = np.maximum(ends[0] - target, target - ends[1])
    if beyond.max(initial=0) > _BEYOND_RANGE:
        row, j = np.unravel_index(beyond.argmax(), beyond.shape)
        low, high = np.degrees(tick_range[:, j] * TICK)
        raise InputError(
            f"{JOINT_NAMES[j]} is sent to {np.degrees(target[row, j]):.0f}°, and its range is "
            f"{low:.0f}° to {high:.0f}°; {hint}"
        )


class Seam:
    """A roll that flips from +180° to −180° has moved a little, not a whole turn: it waits."""

    def __init__(self) -> None:
        self.waiting, self._roll = False, 0.0

    def keep_side(self, rows: Floats) -> Floats:
        """`rows` (n, 5) in rad, with a flipped roll left at the end of the side that it was on."""
        if not self.waiting and np.abs(rows[:, -1]).max() < math.pi - _FLIP:
            self._roll = rows[0, -1]
            return rows
        rows, last, waiting = rows.copy(), self._roll, self.waiting
        for k, roll in enumerate(rows[:, -1].tolist()):
            waiting = roll * last < 0 and (waiting or abs(roll - last) > math.tau - _FLIP)
            rows[k, -1] = last = math.copysign(math.pi, last) if waiting else roll
            if k == 0:
                self._roll, self.waiting = last, waiting
        return rows


class TargetLimiter:
    """Turns any target into one that starts at the arm, stays in range and keeps to a speed.

    Attributes:
        now: (5,) rad, the present target.
        arrived: whether that is the one that was asked for.
        moving: whether it moves too briskly for a joint that follows it to stick.
    """

    def __init__(self, limits: Limits, tick_range: Ticks) -> None:
        self._top_speed, self._range = limits.max_speed, tick_range * TICK
        self.start(np.zeros(JOINTS))

    def start(self, angle: Floats) -> None:
        """Approach the next target slowly, from `angle` (5,) in rad."""
        self.now, self.arrived, self.moving = angle.copy(), False, False
        self._speed = min(_APPROACH_SPEED, self._top_speed)

    def follow(self, target: Floats, elapsed: float, dt: float) -> Floats:
        """`target` (n, 5) in rad as far as it can be followed, `elapsed` s after the last one."""
        rows = np.minimum(np.maximum(target, self._range[0]), self._range[1])
        speeds = self._speed, self._top_speed / 2
        self.arrived, self.moving = _slow_down(rows, self.now, *speeds, elapsed, dt)
        faster = math.inf if self.arrived else self._speed + _APPROACH_SPEED * elapsed
        self.now, self._speed = rows[0].copy(), min(faster, self._top_speed)
        return rows


@kernel
def _slow_down(
    rows: Floats, now: Floats, top_speed: float, jump_speed: float, elapsed: float, dt: float
) -> tuple[bool, bool]:
    """The joints slow down together, so that they keep to a straight line.

    They close a gap at the `jump_speed`, on top of the speed at which the rows go on.
    """
    going_on, arrived, moving, last = 0.0, True, False, now
    for j in range(JOINTS):
        going_on = max(going_on, abs(rows[1, j] - rows[0, j]) / dt)
    speed = min(top_speed, jump_speed + going_on)
    for k in range(len(rows)):
        distance, reach = 0.0, speed * (dt if k else elapsed)
        for j in range(JOINTS):
            distance = max(distance, abs(rows[k, j] - last[j]))
        moving |= k == 0 and distance > _BRISK * elapsed
        if distance > reach:
            arrived &= k > 0
            for j in range(JOINTS):
                rows[k, j] = last[j] + (rows[k, j] - last[j]) * reach / distance
        last = rows[k]
    return arrived, moving

"""What stands between a controller and the servos: limits on the target and on the goal."""

import math
from dataclasses import dataclass

import numpy as np

from subtick.arm.dynamics import gravity_torque
from subtick.arm.units import ACTION_RANGE, JOINTS, TICK, TICKS_PER_TURN
from subtick.arrays import Floats, Records, Ticks
from subtick.errors import require_within

SEAM_MARGIN = 64  # ticks; a servo that overshoots the end of its count turns the long way back

_APPROACH_SPEED = 0.5  # rad/s, and as much again each second, until the target is first reached
_CALM_STEP = 4  # ticks that a goal may move beyond its target's move, just after a fault
_CALM_S = 0.1  # in which that allowance doubles
_HEAVIEST_PAYLOAD = 0.25  # kg, that a hold allows for


@dataclass(frozen=True)
class Limits:
    max_step: float = 0.12  # rad from one goal to the next
    max_push: float = 0.15  # rad from a standing joint to its goal, beyond the arm's own sag
    max_speed: float = 3.0  # rad/s, of the target

    def __post_init__(self) -> None:
        require_within("the largest step in rad", self.max_step, 0.01, round(ACTION_RANGE, 2))
        require_within("the largest push in rad", self.max_push, 0.03, round(ACTION_RANGE, 2))
        require_within("the top speed in rad/s", self.max_speed, 0.05, math.inf)


def usable_range(tick_range: Ticks) -> Ticks:
    """The calibrated range (2, 5), less a margin on a joint that spans the whole turn."""
    margin = SEAM_MARGIN * (np.ptp(tick_range, axis=0) >= TICKS_PER_TURN - SEAM_MARGIN)
    return tick_range + np.array([margin, -margin])


class TargetLimiter:
    """Turns any target into one that starts at the arm, stays in range and keeps to a speed."""

    def __init__(self, limits: Limits, tick_range: Ticks, dt: float) -> None:
        self._top_speed, self.range, self._dt = limits.max_speed, tick_range * TICK, dt
        self.start(np.zeros(JOINTS))

    def start(self, angle: Floats) -> None:
        self.now = angle.copy()  # rad, row 0 of the last result
        self._speed = min(_APPROACH_SPEED, self._top_speed)

    def follow(self, target: Floats) -> Floats:
        """`target` (n, 5) in rad as far as it can be followed; unchanged where it is within limits.

        The joints slow down together, so that they keep to a straight line.
        """
        rows, last, reach = target.clip(*self.range), self.now, self._speed * self._dt
        arrived = np.abs(rows[0] - last).max() <= reach
        if np.abs(np.diff(rows, axis=0, prepend=last[None])).max() > reach:
            for row in rows:
                if (distance := np.abs(row - last).max()) > reach:
                    row[:] = last + (row - last) * reach / distance
                last = row
        faster = math.inf if arrived else self._speed + _APPROACH_SPEED * self._dt
        self.now, self._speed = rows[0].copy(), min(faster, self._top_speed)
        return rows


class GoalLimiter:
    """Keeps a goal in range, near the arm and near the last goal. All arrays are (5,)."""

    def __init__(self, limits: Limits, tick_range: Ticks, constants: Records, dt: float) -> None:
        self._range, self._constants, self._dt = tick_range, constants, dt
        self._max_step, self._max_push = int(limits.max_step / TICK), limits.max_push
        # A moving joint trails its goal by this long without pushing on anything.
        self._trail_s = constants["damping"] / constants["kp"] + constants["dead_time"] + dt
        self._allowance = float(self._max_step)
        self.pushing = np.zeros(JOINTS, bool)  # where the last goal met the bound on the push

    def calm(self) -> None:
        """A controller that starts or resumes is in a hurry: give it its full step gradually."""
        self._allowance = _CALM_STEP

    def limit(
        self, wanted: Ticks, last: Ticks, angle: Floats, speed: Floats, target_move: Floats
    ) -> Ticks:
        """The goal to send after `last`, for an arm at `angle` (rad) and `speed` (rad/s)."""
        free = np.array([self._sag(angle, 0.0), speed * self._trail_s])
        low = angle + np.maximum(free.clip(max=0).sum(axis=0) - self._max_push, -ACTION_RANGE)
        high = angle + np.minimum(free.clip(min=0).sum(axis=0) + self._max_push, ACTION_RANGE)
        goal = wanted.clip(np.ceil(low / TICK), np.floor(high / TICK))
        self.pushing = goal != wanted
        step = np.minimum(self._allowance + np.abs(target_move) / TICK, self._max_step).astype(int)
        self._allowance = min(self._allowance * 2 ** (self._dt / _CALM_S), self._max_step)
        return goal.clip(*self._range).clip(last - step, last + step).astype(np.int64)

    def towards(self, wanted: Ticks, last: Ticks) -> Ticks:
        """One largest step from `last` to `wanted`."""
        return wanted.clip(last - self._max_step, last + self._max_step)

    def holding(self, angle: Floats, last: Ticks) -> Ticks:
        """The goal that keeps the arm at `angle`: as much of the `last` push as weight explains."""
        sags = np.sort([self._sag(angle, 0.0), self._sag(angle, _HEAVIEST_PAYLOAD)], axis=0)
        goal = np.rint((last * TICK).clip(*(angle + sags)) / TICK)
        return goal.clip(*self._range).astype(np.int64)

    def _sag(self, angle: Floats, payload: float) -> Floats:
        sag = gravity_torque(angle[None], np.array([payload]))[0] / self._constants["kp"]
        return sag + np.sign(sag) * np.minimum(np.abs(sag), self._constants["band"])

"""What stands between a controller and the servos: limits on the target and on the goal."""

import math
from dataclasses import dataclass

import numpy as np

from subtick.arm.parameters import max_accel, stiffness
from subtick.arm.units import ACTION_RANGE, JOINT_NAMES, JOINTS, TICK, TICKS_PER_TURN
from subtick.arrays import Floats, Mask, Records, Ticks
from subtick.errors import InputError, require_within
from subtick.jit import kernel

SEAM_MARGIN = 64  # ticks; a servo that overshoots the end of its count turns the long way back

_APPROACH_SPEED = 0.5  # rad/s, and as much again each second, until the target is first reached
_JUMP_SHARE = 0.5  # of the top speed; only actions that keep moving, as a hand does, get all of it
_USUAL_STEP = 0.12 / TICK  # ticks that a goal may move beyond its target's move
_CALM_STEP = 4.0  # the same just after a fault
_CALM_S = 0.1  # in which that allowance doubles
_BEYOND_RANGE = 0.9  # rad; a leader arm's calibration differs by less, and a wrong unit by more
_NEAR_SEAM = math.pi - 0.6  # rad


@dataclass(frozen=True)
class Limits:
    """Bounds on what the bridge sends. They apply to every controller, `direct` included.

    Attributes:
        max_step: rad from one goal to the next.
        max_push: rad from a standing joint to its goal, beyond the sag of the arm and its payload.
        max_speed: rad/s, of the target. The joints slow down together, and a jump of the target is
            crossed at half this speed.
    """

    max_step: float = 0.25
    max_push: float = 0.15
    max_speed: float = 6.0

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

    def __init__(self, limits: Limits, tick_range: Ticks) -> None:
        self._top_speed, self.range = limits.max_speed, tick_range * TICK
        self.start(np.zeros(JOINTS))

    def start(self, angle: Floats) -> None:
        self.now = angle.copy()  # rad, row 0 of the last result
        self.at_seam, self._actions = False, np.array([angle, angle])  # the last two
        self._speed, self._roll = min(_APPROACH_SPEED, self._top_speed), angle[-1]

    def check(self, target: Floats, hint: str) -> None:
        """Refuse a `target` (n, 5) in rad so far out of range that its unit must be wrong."""
        beyond = np.maximum(self.range[0] - target, target - self.range[1])
        if beyond.max() > _BEYOND_RANGE:
            row, j = np.unravel_index(beyond.argmax(), beyond.shape)
            low, high = np.degrees(self.range[:, j])
            raise InputError(
                f"{JOINT_NAMES[j]} is sent to {np.degrees(target[row, j]):.0f}°, and its range is "
                f"{low:.0f}° to {high:.0f}°; {hint}"
            )

    def follow(self, target: Floats, dt: float) -> Floats:
        """`target` (n, 5) in rad as far as it can be followed; unchanged where it is within limits.

        The joints slow down together, so that they keep to a straight line.
        """
        rows, last = self._keep_side(target).clip(*self.range), self.now
        actions = np.concatenate([self._actions, rows])
        moves, self._actions = np.abs(actions[1:] - actions[:-1]).max(axis=1), actions[1:3]
        sustained = np.minimum(moves[1:], moves[:-1]).max()
        reach = min(self._speed * dt, max(_JUMP_SHARE * self._top_speed * dt, 1.5 * sustained))
        arrived = np.abs(rows[0] - last).max() <= reach
        if not arrived or moves.max() > reach:
            for row in rows:
                if (distance := np.abs(row - last).max()) > reach:
                    row[:] = last + (row - last) * reach / distance
                last = row
        faster = math.inf if arrived else self._speed + _APPROACH_SPEED * dt
        self.now, self._speed = rows[0].copy(), min(faster, self._top_speed)
        return rows

    def _keep_side(self, target: Floats) -> Floats:
        """A roll that flips from +180° to −180° has moved a little, not a whole turn: it waits."""
        if not self.at_seam and np.abs(target[:, -1]).max() <= _NEAR_SEAM:
            self._roll = target[0, -1]
            return target
        rows, last, waiting = target.copy(), self._roll, self.at_seam
        for k, roll in enumerate(target[:, -1].tolist()):
            flipped = min(abs(roll), abs(last)) > _NEAR_SEAM
            waiting = roll * last < 0 and (waiting or flipped)
            rows[k, -1] = last = math.copysign(math.pi, last) if waiting else roll
            if k == 0:
                the_long_way_back = self.at_seam and not waiting and abs(roll) < _NEAR_SEAM
                if the_long_way_back:
                    self._speed = min(self._speed, _APPROACH_SPEED)
                self._roll, self.at_seam = last, waiting
        return rows


class GoalLimiter:
    """Keeps a goal in range, near the arm and near the last goal. All arrays are (5,)."""

    def __init__(self, limits: Limits, tick_range: Ticks, constants: Records) -> None:
        self.range, self._max_push = tick_range, float(limits.max_push)
        self._max_step = int(limits.max_step / TICK)
        self._lag_s = constants["damping"] / stiffness(constants) + constants["dead_time"]
        self._braking = 1 / (2 * max_accel(constants))
        self._allowance = _USUAL_STEP
        self.pushing = np.zeros(JOINTS, bool)  # where the last goal met the bound on the push

    def calm(self) -> None:
        """A controller that starts or resumes is in a hurry: give it its full step gradually."""
        self._allowance = _CALM_STEP

    def limit(
        self,
        wanted: Ticks,
        last: Ticks,
        arm: tuple[Floats, Floats, Floats],
        move: Floats,
        dt: float,
    ) -> Ticks:
        """The goal after `last`, given the `arm`'s angle, speed and sag, and a target's `move`."""
        pushes = *arm, self.trail(arm[1], dt), self._braking, self._max_push
        steps = move, self._allowance, self._max_step
        goal, self.pushing = _bound(wanted, last, self.range, pushes, steps)
        self._allowance = min(self._allowance * 2 ** (dt / _CALM_S), _USUAL_STEP)
        return goal

    def trail(self, speed: Floats, wait_s: float) -> Floats:
        """How far a moving joint trails a goal sent `wait_s` ago, without pushing on anything."""
        return speed * (self._lag_s + wait_s + self._braking * np.abs(speed))

    def towards(self, wanted: Floats, last: Ticks) -> Ticks:
        """One largest step from `last` to `wanted`, which is in rad."""
        goal = np.rint(wanted / TICK).clip(*self.range).astype(np.int64)
        return goal.clip(last - self._max_step, last + self._max_step)


@kernel
def _bound(
    wanted: Ticks,
    last: Ticks,
    ends: Ticks,
    pushes: tuple[Floats, Floats, Floats, Floats, Floats, float],
    steps: tuple[Floats, float, int],
) -> tuple[Ticks, Mask]:
    (angle, speed, sag, trail, braking, max_push), (move, allowance, max_step) = pushes, steps
    goal, pushing = np.empty(JOINTS, np.int64), np.empty(JOINTS, np.bool_)
    for j in range(JOINTS):
        reach = ACTION_RANGE + braking[j] * speed[j] ** 2  # the profile brakes for its goal
        low = angle[j] + max(min(sag[j], 0) + min(trail[j], 0) - max_push, -reach)
        high = angle[j] + min(max(sag[j], 0) + max(trail[j], 0) + max_push, reach)
        near = min(max(wanted[j], math.ceil(low / TICK)), math.floor(high / TICK))
        step = int(min(allowance + abs(move[j]) / TICK, max_step))
        in_range = min(max(near, ends[0, j]), ends[1, j])
        goal[j], pushing[j] = min(max(in_range, last[j] - step), last[j] + step), near != wanted[j]
    return goal, pushing

"""The envelope: how far any controller's goal may depart from the plain one.

    lowest of the path ahead − push down  ≤  goal  ≤  highest of the path ahead + push up

The path ahead covers what the target's motion needs. The two pushes are those that move the arm,
empty or with its rated payload, against friction. For a joint that is blocked or that oscillates,
the envelope shrinks toward the plain goal, and it grows back by itself.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from subtick.arm.servo import beyond, clip
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Mask, Records
from subtick.hardware.limits import Limits
from subtick.hardware.load import FRICTION_MARGIN, LoadedJoint, push
from subtick.jit import inline, kernel

LEAD_S = 0.2  # of the path ahead
_MOST_FRICTION = 0.15  # rad of push; the model's friction can grow without bound under load
_FIRM = 0.2  # N·m beyond the plain push that any joint may give, also to feel when it is free
_STILL = 3 * TICK  # rad; a joint that moves less stands
_NEAR = 5 * TICK  # rad from its target, where friction may well leave a laden joint
_PATIENCE_S = 0.7  # for which it may stand off its target; half of that under the utmost push
_QUICK_S = 0.08  # in which the room of a blocked joint shrinks, or that of a freed one doubles
_FEWEST_SWINGS_HZ = 3.0  # a joint that turns round less often does not oscillate
_MEMORY_S = 1.0  # of its turns

Limit = Any
_LIMIT = np.dtype(
    [
        ("stood_at", float),  # rad
        ("stood_s", float),
        ("left_at", float),  # rad, the target when that count began
        ("way", float),  # −1 or 1, in which it was last blocked
        ("blocked", np.int64),
        ("room", float),  # rad beyond the plain goal, that way
        ("given", float),  # rad by which it has given way since
        ("retry_at", float),  # rad, of the target
        ("tries", float),  # at this place
        ("strained_at", float),  # rad
        ("strained_s", float),  # for which it has not moved the way of its push
        ("trailing", float, 2),  # rad, the angle and the target, dragged along with some slack
        ("heading", float, 2),
        ("turns", float),  # recent ones of the joint, that its target did not make
        ("usual", float),  # rad, the mean departure from the plain goal
        ("held", np.int64),  # whether the last goal met the envelope
    ]
)


class Arm(NamedTuple):
    angle: Floats  # (5,) rad
    target: Floats  # (5,) rad, the angle that it should have
    overloaded: Mask  # (5,), which servos say so


class Envelope:
    """All arrays are (5,), in rad."""

    def __init__(self, limits: Limits, angle: Floats) -> None:
        self._payload, self._max_push = float(limits.payload), float(limits.max_push or math.tau)
        self._limits = np.zeros(JOINTS, _LIMIT)
        self._limits["trailing"] = angle[:, None]
        self.contact = self.oscillating = False  # in the last step, on any joint

    @property
    def held(self) -> Mask:
        """Where the last goal was not the one that was wanted."""
        return self._limits["held"] != 0

    def limit(
        self,
        wanted: Floats,
        joints: Records,
        path: Floats,
        arm: Arm,
        dt: float,
    ) -> Floats:
        """The goal to send for the one that is `wanted`.

        Args:
            joints: from `loaded_joints`, in the present pose.
            path: (n, 5), the plain goal now and over the next `LEAD_S`.
        """
        goal = wanted.copy()
        flags = _limit(self._limits, joints, self._payload, self._max_push, path, arm, dt, goal)
        self.contact, self.oscillating = flags
        return goal


@kernel
def _limit(
    limits: Records,
    joints: Records,
    payload: float,
    max_push: float,
    path: Floats,
    arm: Arm,
    dt: float,
    goal: Floats,
) -> tuple[bool, bool]:
    angle, target, overloaded = arm
    contact = oscillating = False
    for j in range(JOINTS):
        limit, joint, plain, wanted = limits[j], joints[j], path[0, j], goal[j] - path[0, j]
        lowest, highest = path[:, j].min() - plain, path[:, j].max() - plain
        down, up = _reach(joint, -1.0, payload), _reach(joint, 1.0, payload)
        departure = min(max(wanted, lowest - down), highest + up)

        calm = _calm(limit, angle[j], target[j], dt)
        limit.usual += (departure - limit.usual) * calm * dt / _MEMORY_S
        departure = limit.usual + calm * (departure - limit.usual)

        bare, laden = push(joint, 0.0, 0.0), push(joint, payload, 0.0)
        firm, utmost = _FIRM / joint.stiffness, not -down < departure < up
        firm *= 1 + (np.sign(target[j] - angle[j]) * bare > firm)  # twice that, to lift the arm
        _feel(limit, firm, angle[j], target[j], departure, utmost, dt)
        excess = max(limit.way * departure - limit.room, 0.0)
        departure = (departure - limit.way * excess) * (not overloaded[j])

        asked = plain + departure - angle[j] - (bare + laden) / 2
        too_much = _strain(limit, angle[j], beyond(asked, max_push + abs(laden - bare) / 2), dt)
        departure -= too_much
        goal[j], limit.held = plain + departure, abs(departure - wanted) > TICK
        contact |= (limit.blocked > 0 and excess > 0) or too_much != 0
        oscillating |= calm < 0.5
    return contact, oscillating


@inline
def _reach(joint: LoadedJoint, way: float, payload: float) -> float:
    """The most push in this `way` that it can take to break the joint free."""
    friction, most = way * FRICTION_MARGIN * (1 + joint.stiction), 0.0
    for mass in (0.0, payload):
        bearing = way * push(joint, mass, 0.0)
        most = max(most, min(way * push(joint, mass, friction), bearing + _MOST_FRICTION))
    return max(most, 2 * _FIRM / joint.stiffness + joint.dead_band)


@inline
def _strain(limit: Limit, angle: float, excess: float, dt: float) -> float:
    """The `excess` over the largest push, if the joint does not move under it."""
    moved = angle - limit.strained_at
    if (np.sign(excess) * moved if excess else abs(moved)) > _STILL:
        limit.strained_at, limit.strained_s = angle, 0.0
    limit.strained_s += dt
    return excess * (limit.strained_s > 2 * _QUICK_S)


@inline
def _calm(limit: Limit, angle: float, target: float, dt: float) -> float:
    """From 1, down toward 0 for a joint that keeps turning round while its target does not."""
    limit.turns *= 1 - dt / _MEMORY_S
    for k, value in enumerate((angle, target)):
        dragged = value + clip(limit.trailing[k] - value, _STILL)
        if abs(dragged - limit.trailing[k]) > 1e-12:
            heading = np.sign(dragged - limit.trailing[k])
            limit.turns += (heading * limit.heading[k] < 0) * (1 - 2 * k)
            limit.trailing[k], limit.heading[k] = dragged, heading
    limit.turns = max(limit.turns, -1.0)
    return 0.5 ** max(limit.turns - _FEWEST_SWINGS_HZ * _MEMORY_S, 0.0)


@inline
def _feel(
    limit: Limit,
    firm: float,
    angle: float,
    target: float,
    departure: float,
    utmost: bool,
    dt: float,
) -> None:
    """Find whether the joint is blocked, and shrink or grow its `room`.

    Short of the `utmost` push, friction may hold it for as long as its target moves away.
    """
    way, moved = np.sign(target - angle), angle - limit.stood_at
    off = abs(target - angle) > _NEAR
    if limit.blocked:
        # What gives way is a load or a spring, and is borne; a wall does not.
        limit.given = max(limit.given, -limit.way * moved - TICK)
        limit.room += (firm + 10 * limit.given - limit.room) * dt / _QUICK_S
        free = limit.way * moved > _STILL or limit.way * (target - angle) < TICK
        retry = limit.way * (target - limit.retry_at) > 0
        limit.blocked, limit.room = not (free or retry), max(limit.room, retry * 1.0)
        return
    limit.room = min(limit.room * 2 ** (dt / _QUICK_S), 1.0)
    if abs(moved) > _STILL:
        limit.stood_at, limit.left_at, limit.stood_s, limit.tries = angle, target, 0.0, 0.0
    if not off or (way * (target - limit.left_at) > _STILL and not utmost):
        limit.left_at, limit.stood_s = target, 0.0
    limit.stood_s += dt * (1 + utmost)
    if limit.stood_s > _PATIENCE_S:
        limit.blocked, limit.way, limit.room = True, way, way * departure
        limit.stood_at, limit.stood_s, limit.given = angle, 0.0, 0.0
        # It may be friction after all. So try again if the target moves on, but ever later.
        limit.retry_at, limit.tries = target + way * _STILL * 6**limit.tries, limit.tries + 1

"""Telling a contact from a load.

A controller that makes up for every error would press into an obstacle with all its strength. So
the bridge lets it make up only for what friction and a payload in the gripper can explain. A joint
that needs more, or that gets no nearer its target however it is pushed, has met something. It then
yields: it is sent about the goal that plain LeRobot would send.
"""

from typing import Any

import numpy as np

from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Mask, Records
from subtick.hardware.load import HEAVIEST, UNSURE, Load, LoadedJoint, breakaway, sag
from subtick.jit import inline, kernel

_SHORT = 0.004  # rad from its target, from which a joint that stands may be blocked
_PROGRESS = 3 * TICK
_SLOW = 0.15  # rad/s; a faster joint pushes against its own inertia too
_UNEXPLAINED_S = 0.13  # under a push that no payload explains
_STUCK_S = 0.45  # without progress under one that a payload would
_STUCK_S_PER_KG = 10.0  # a laden joint takes longer to break free
_NEAR, _BENEFIT_S = 0.0075, 4.0  # so does one this near its target
_FIRMER = 0.3  # N·m that a blocked joint may push beyond plain LeRobot, to feel when it is free
_RELEARN_S = 0.3  # for the observer to forget the contact's torque

Contact = Any
_CONTACT = np.dtype(
    [
        ("way", float),  # −1 or 1 if the joint is blocked that way
        ("unexplained_s", float),
        ("side", float),  # on which its target lies, if that is not near
        ("ground", float),  # rad, the nearest to its target that it has been
        ("stuck_at", float),  # rad
        ("stuck_s", float),
        ("place", float),  # rad, of the last contact
        ("tries", float),  # at that place
        ("retry_at", float),  # rad, of the target
        ("blocked_s", float),
        ("freed_s", float),
    ]
)


class Contacts:
    """Finds the joints that are blocked. All arrays are (5,), in rad."""

    def __init__(self, angle: Floats) -> None:
        self._joints = np.zeros(JOINTS, _CONTACT)
        self._joints["ground"], self.touching = angle, False

    @property
    def blocked(self) -> Mask:
        return self._joints["way"] != 0

    def watch(
        self, arm: tuple[Floats, Floats], target: Floats, goal: Floats, load: Load, dt: float
    ) -> None:
        """Take the `arm`'s angle and speed, its `target`, and the `goal` that it has been under."""
        self.touching = _watch(self._joints, load.joints, load.payload, *arm, target, goal, dt)

    def block(self, way: Floats, angle: Floats, target: Floats) -> None:
        """Take each joint to be blocked in its `way`, unless that is 0."""
        self.touching |= bool(way.any())
        _block_each(self._joints, way, angle, target)

    def give_way(self, goal: Floats, angle: Floats, target: Floats, load: Load) -> None:
        """Change a blocked joint's `goal` to about the plain one, but enough to bear the weight."""
        _give_way(self._joints, load.joints, load.payload, angle, target, goal)


@kernel
def _watch(
    contacts: Records,
    joints: Records,
    payload: float,
    angle: Floats,
    speed: Floats,
    target: Floats,
    goal: Floats,
    dt: float,
) -> bool:
    touching = False
    for j in range(JOINTS):
        c, error, push = contacts[j], target[j] - angle[j], goal[j] - angle[j]
        if _unexplained(c, joints[j], push, error, speed[j], dt):
            _block(c, np.sign(push), angle[j], target[j])
        if _stuck(c, joints[j], payload, angle[j], error, push, dt):
            _block(c, c.side, angle[j], target[j])
        if c.way:
            _release(c, angle[j], target[j], dt)
        touching |= c.way != 0
    return touching


@inline
def _unexplained(
    c: Contact, joint: LoadedJoint, push: float, error: float, speed: float, dt: float
) -> bool:
    """Whether the joint has for a while been held up under more push than any payload needs."""
    way = np.sign(push)
    most = max(breakaway(joint, way, 0.0), breakaway(joint, way, HEAVIEST))
    # On its target, a joint that turns round also pushes against its motion, but only briefly.
    held_up = way * speed < _SLOW and (way * speed > -_SLOW or way * error > _SHORT)
    pressing = way * push > most + _FIRMER / joint.stiffness and way * error > -TICK
    c.unexplained_s = (c.unexplained_s + dt) * (held_up and pressing)
    return c.unexplained_s >= _UNEXPLAINED_S


@inline
def _stuck(
    c: Contact,
    joint: LoadedJoint,
    payload: float,
    angle: float,
    error: float,
    push: float,
    dt: float,
) -> bool:
    """Whether the joint has been pushed for too long without moving a few ticks either way."""
    side = np.sign(error) * (abs(error) > _SHORT)
    still = side * c.side > 0 and abs(angle - c.stuck_at) < _PROGRESS
    lost = side * (c.ground - angle)
    c.ground, c.stuck_at = c.ground if lost > 0 else angle, c.stuck_at if still else angle
    c.side, c.tries = side, c.tries * (abs(angle - c.place) < 2 * _PROGRESS)
    strained = side * (push - error) > 0.7 * _FIRMER / joint.stiffness
    c.stuck_s = (c.stuck_s + dt * strained) * (still and c.way == 0)
    patience = _STUCK_S + _STUCK_S_PER_KG * max(payload - UNSURE, 0.0)
    laden = lost > 1.5 * TICK and side * sag(joint, HEAVIEST) > 0  # no obstacle pulls it down
    return c.stuck_s >= patience + _BENEFIT_S * (abs(error) < _NEAR) and not laden


@inline
def _block(c: Contact, way: float, angle: float, target: float) -> None:
    if way and (c.way == 0 or c.freed_s > 0):
        c.way, c.place, c.blocked_s, c.freed_s = way, angle, 0.0, 0.0
        # It may be friction after all. So try again if the target moves on, but ever later.
        c.retry_at, c.tries = target + way * _SHORT * 6**c.tries, c.tries + 1


@kernel
def _block_each(contacts: Records, way: Floats, angle: Floats, target: Floats) -> None:
    for j in range(JOINTS):
        _block(contacts[j], way[j], angle[j], target[j])


@inline
def _release(c: Contact, angle: float, target: float, dt: float) -> None:
    c.blocked_s += dt
    if c.way * (angle - c.place) < 0:  # it springs back
        c.place = angle
    arrived = c.way * (target - angle) < TICK and c.blocked_s > _RELEARN_S
    freed = arrived or c.way * (angle - c.place) > _PROGRESS or c.freed_s > 0
    c.freed_s += dt * freed
    c.way *= c.freed_s < _RELEARN_S and (freed or c.way * (target - c.retry_at) < 0)


@kernel
def _give_way(
    contacts: Records, joints: Records, payload: float, angle: Floats, target: Floats, goal: Floats
) -> None:
    for j in range(JOINTS):
        way, joint = contacts[j].way, joints[j]
        if way and contacts[j].freed_s > 0:
            goal[j] = target[j] + sag(joint, payload) + (target[j] - angle[j]) / 2
        elif way:
            bearing = way * (angle[j] + sag(joint, max(payload - UNSURE, 0.0)))
            firmest = way * target[j] + _FIRMER / joint.stiffness
            feeling = min(way * angle[j] + breakaway(joint, way, payload), firmest)
            goal[j] = way * max(way * target[j], bearing, feeling)

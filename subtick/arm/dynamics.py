"""Rigid-body dynamics of the five links, by the recursive Newton-Euler algorithm.

    torque = M(q)·q̈ + C(q, q̇) + gravity(q)

The recursion is written out link by link, so that the compiler can fold in the links' constants
and, for gravity alone, drop every term that is zero.
"""

import math

import numpy as np

from subtick.arm.links import GRAVITY, INERTIA, MASS, MOMENT, OFFSET, ROTATION, TIP
from subtick.arm.units import JOINTS
from subtick.arm.vectors import ZERO, Vector, add, cross, row, scale, times, turn
from subtick.arrays import Floats
from subtick.jit import inline, kernel

Five = tuple[float, float, float, float, float]  # one value a joint
Motion = tuple[Vector, Vector, Vector]  # a link's spin, its rate, and its origin's acceleration
Wrench = tuple[Vector, Vector]  # force, and torque about the link's origin

STILL = (0.0, 0.0, 0.0, 0.0, 0.0)
_INVERSE_ROTATION = ROTATION.transpose(0, 2, 1).copy()


@inline
def five(values: Floats) -> Five:
    return values[0], values[1], values[2], values[3], values[4]


@inline
def cos_and_sin(q: Floats) -> tuple[Five, Five]:
    cos = math.cos(q[0]), math.cos(q[1]), math.cos(q[2]), math.cos(q[3]), math.cos(q[4])
    sin = math.sin(q[0]), math.sin(q[1]), math.sin(q[2]), math.sin(q[3]), math.sin(q[4])
    return cos, sin


@inline
def _acceleration_at(place: Vector, motion: Motion) -> Vector:
    spin, spin_rate, acceleration = motion
    return add(acceleration, add(cross(spin_rate, place), cross(spin, cross(spin, place))))


@inline
def _outward(i: int, parent: Motion, cos: float, sin: float, speed: float, accel: float) -> Motion:
    """The motion of link i, from its parent's."""
    spin = turn(cos, -sin, times(_INVERSE_ROTATION, i, parent[0]))
    spin_rate = turn(cos, -sin, times(_INVERSE_ROTATION, i, parent[1]))
    origin = times(_INVERSE_ROTATION, i, _acceleration_at(row(OFFSET, i), parent))
    return (
        add(spin, (0.0, 0.0, speed)),
        add(spin_rate, (spin[1] * speed, -spin[0] * speed, accel)),
        turn(cos, -sin, origin),
    )


@inline
def _inward(
    i: int, motion: Motion, carried: Wrench, cos: float, sin: float
) -> tuple[float, Wrench]:
    """The torque at joint i, and the wrench that link i and all it carries put on its parent."""
    spin, spin_rate, acceleration = motion
    moment = row(MOMENT, i)
    force = _acceleration_at(moment, (spin, spin_rate, scale(MASS[i], acceleration)))
    torque = add(times(INERTIA, i, spin_rate), cross(spin, times(INERTIA, i, spin)))
    torque = add(add(torque, cross(moment, acceleration)), carried[1])
    force = times(ROTATION, i, turn(cos, sin, add(force, carried[0])))
    on_parent = add(times(ROTATION, i, turn(cos, sin, torque)), cross(row(OFFSET, i), force))
    return torque[2], (force, on_parent)


@inline
def link_torques(
    cos: Five, sin: Five, speed: Five, accel: Five, payload: float, gravity: float
) -> Five:
    """The torques in N·m that give the links and `payload` kg this motion; rotors are left out."""
    base = ZERO, ZERO, (0.0, 0.0, gravity)
    link0 = _outward(0, base, cos[0], sin[0], speed[0], accel[0])
    link1 = _outward(1, link0, cos[1], sin[1], speed[1], accel[1])
    link2 = _outward(2, link1, cos[2], sin[2], speed[2], accel[2])
    link3 = _outward(3, link2, cos[3], sin[3], speed[3], accel[3])
    link4 = _outward(4, link3, cos[4], sin[4], speed[4], accel[4])
    force = scale(payload, _acceleration_at(row(TIP, 0), link4))
    torque4, wrench = _inward(4, link4, (force, cross(row(TIP, 0), force)), cos[4], sin[4])
    torque3, wrench = _inward(3, link3, wrench, cos[3], sin[3])
    torque2, wrench = _inward(2, link2, wrench, cos[2], sin[2])
    torque1, wrench = _inward(1, link1, wrench, cos[1], sin[1])
    torque0, wrench = _inward(0, link0, wrench, cos[0], sin[0])
    return torque0, torque1, torque2, torque3, torque4


@inline
def holding_torques(cos: Five, sin: Five, payload: float) -> Five:
    """The torques in N·m that hold the arm still against gravity."""
    return link_torques(cos, sin, STILL, STILL, payload, GRAVITY)


@inline
def mass_row(j: int, cos: Five, sin: Five, payload: float) -> Five:
    """Row j of the links' mass matrix in kg·m², from the diagonal on and zero before it."""
    unit = 1.0 * (j == 0), 1.0 * (j == 1), 1.0 * (j == 2), 1.0 * (j == 3), 1.0 * (j == 4)
    m = link_torques(cos, sin, STILL, unit, payload, 0.0)
    return m[0] * (j <= 0), m[1] * (j <= 1), m[2] * (j <= 2), m[3] * (j <= 3), m[4]


@kernel
def gravity_torque(angle: Floats, payload: Floats) -> Floats:
    """`holding_torques` (n, 5) for angles (n, 5) in rad and payloads (n,) in kg."""
    torque = np.empty_like(angle)
    for pose in range(len(angle)):
        cos, sin = cos_and_sin(angle[pose])
        torques = holding_torques(cos, sin, payload[pose])
        for j in range(JOINTS):
            torque[pose, j] = torques[j]
    return torque


@kernel
def tip_position(angle: Floats) -> Floats:
    """Where the gripper frame is, (n, 3) in m above the base's foot, for angles (n, 5) in rad."""
    tip = np.empty((len(angle), 3))
    for pose in range(len(angle)):
        place = row(TIP, 0)
        for i in range(JOINTS - 1, -1, -1):
            turned = turn(math.cos(angle[pose, i]), math.sin(angle[pose, i]), place)
            place = add(row(OFFSET, i), times(ROTATION, i, turned))
        tip[pose, 0], tip[pose, 1], tip[pose, 2] = place
    return tip

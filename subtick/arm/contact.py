"""Contact at the tip: a flat surface on a spring, which pushes and never pulls."""

from subtick.arm.dynamics import Five
from subtick.arm.links import OFFSET, ROTATION, TIP
from subtick.arm.servo import LANES
from subtick.arm.units import JOINTS
from subtick.arm.vectors import Vector, add, cross, dot, row, times, turn
from subtick.arrays import Block
from subtick.jit import inline

_INVERSE_ROTATION = ROTATION.transpose(0, 2, 1).copy()


@inline
def _into_link(i: int, cos: Five, sin: Five, direction: Vector) -> Vector:
    return turn(cos[i], -sin[i], times(_INVERSE_ROTATION, i, direction))


@inline
def _into_parent(i: int, cos: Five, sin: Five, place: Vector) -> Vector:
    return add(row(OFFSET, i), times(ROTATION, i, turn(cos[i], sin[i], place)))


@inline
def tip_along(cos: Five, sin: Five, direction: Vector) -> tuple[float, Five]:
    """How far the tip lies along a unit `direction` in m, and that distance's slopes in m/rad.

    The slopes are a row of the Jacobian, so they are also the torques of 1 N in that direction.
    """
    way0 = _into_link(0, cos, sin, direction)
    way1 = _into_link(1, cos, sin, way0)
    way2 = _into_link(2, cos, sin, way1)
    way3 = _into_link(3, cos, sin, way2)
    way4 = _into_link(4, cos, sin, way3)
    tip4 = row(TIP, 0)
    tip3 = _into_parent(4, cos, sin, tip4)
    tip2 = _into_parent(3, cos, sin, tip3)
    tip1 = _into_parent(2, cos, sin, tip2)
    tip0 = _into_parent(1, cos, sin, tip1)
    return dot(_into_parent(0, cos, sin, tip0), direction), (
        cross(tip0, way0)[2],
        cross(tip1, way1)[2],
        cross(tip2, way2)[2],
        cross(tip3, way3)[2],
        cross(tip4, way4)[2],
    )


@inline
def press(b: Block) -> None:
    """Keep the surface's torque in `push` up to date. A light link needs that at every substep."""
    for i in range(LANES):
        cos = b.cos[0, i], b.cos[1, i], b.cos[2, i], b.cos[3, i], b.cos[4, i]
        sin = b.sin[0, i], b.sin[1, i], b.sin[2, i], b.sin[3, i], b.sin[4, i]
        normal = b.surface_normal[0, i], b.surface_normal[1, i], b.surface_normal[2, i]
        distance, levers = tip_along(cos, sin, normal)
        force = b.surface_stiffness[i] * max(b.surface_level[i] - distance, 0.0)
        b.contact_force[i] = force
        for j in range(JOINTS):
            b.push[j, i] += force * levers[j] - b.contact_torque[j, i]
            b.contact_torque[j, i] = force * levers[j]

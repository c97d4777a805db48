"""The course: the target's motion in each step ahead, and the torques that it calls for."""

import numpy as np

from subtick.arm.dynamics import cos_and_sin, five, holding_torques, link_torques, mass_row
from subtick.arm.links import GRAVITY
from subtick.arm.servo import clip, friction_limit, gear_load
from subtick.arm.units import JOINTS
from subtick.arrays import Course, CourseStep, Floats, Joint, Joints
from subtick.control.dynamics import discretise
from subtick.jit import inline, kernel

_CREEP = 0.005  # rad/s; below this the target gives friction no clear direction
_SLACK = 0.002  # rad; below this effort the motor is on no clear side of its dead band

# One step of one joint. Torques are in goal units, rad.
COURSE = np.dtype(
    [
        ("target", float),  # rad, at the start of the step
        ("speed", float),  # rad/s
        ("accel", float),  # rad/s²
        ("direction", float),  # −1 to 1, in which friction resists
        ("sticking", float),  # the same, faded with speed as stiction is
        ("sag", float),
        ("payload_sag", float),  # per kg in the gripper
        ("friction", float),
        ("load", float),  # −sag − what the other joints' motion takes
        ("effort", float),  # what the motor must give to stay on the target
    ]
)
ERROR_KINDS = 5


@inline
def side(effort: float) -> float:
    """−1 to 1: the side of the dead band on which the motor gives `effort`."""
    return clip(effort / _SLACK, 1.0)


@inline
def error_shapes(step: CourseStep) -> tuple[float, float, float, float, float]:
    """The w in this step for one unit too much of lag, friction, inertia, band and stiction."""
    return -step.speed, -step.direction, -step.accel, -side(step.effort), -step.sticking


@kernel
def fill_course(joints: Joints, path: Floats, now: int, dt: float, course: Course) -> None:
    """Fill one arm's `course` and inertia from `path` (5, rows) in rad, at row `now`."""
    middle, speed, accel = np.empty((3, JOINTS))
    for j in range(JOINTS):
        middle[j] = path[j, now] + joints[j].zero
    cos, sin = cos_and_sin(middle)
    for j in range(JOINTS):
        joint = joints[j]
        joint.inertia = (joint.rotor_inertia + mass_row(j, cos, sin, 0.0)[j]) / joint.stiffness
        discretise(joint)
    for k in range(-1, course.shape[1] - 1):
        row = now + k
        for j in range(JOINTS):
            step, start, end = course[j, k], path[j, row], path[j, row + 1]
            middle[j], speed[j] = (start + end) / 2 + joints[j].zero, (end - start) / dt
            accel[j] = (path[j, row + 2] - end - start + path[j, row - 1]) / (2 * dt**2)
            step.target, step.speed, step.accel = start, speed[j], accel[j]
        cos, sin = cos_and_sin(middle)
        bare, laden = holding_torques(cos, sin, 0.0), holding_torques(cos, sin, 1.0)
        links = link_torques(cos, sin, five(speed), five(accel), 0.0, GRAVITY)
        for j in range(JOINTS):
            _demand(joints[j], course[j, k], links[j], bare[j], laden[j] - bare[j], dt)


@inline
def _demand(
    joint: Joint, step: CourseStep, links: float, gravity: float, per_kg: float, dt: float
) -> None:
    """Fill in the torques of `step`, given those in N·m that move the links and that hold them."""
    # A step in which the target turns round has friction each way for part of the time.
    step.direction = clip(step.speed / (_CREEP + abs(step.accel) * dt / 2), 1.0)
    links, gravity = links + joint.extra_weight * gravity, gravity * (1 + joint.extra_weight)
    moving = links + joint.rotor_inertia * step.accel
    motor = moving + joint.damping * step.speed
    friction, slip = 0.0, step.speed / joint.stribeck_speed
    step.sticking = step.direction / (1 + slip * slip)
    # Friction grows with the motor's torque, which includes friction.
    for _ in range(4 if joint.load_share else 1):
        load = gear_load(joint.motor_share, motor + friction, gravity)
        friction = friction_limit(joint.dry, joint.load_share, joint.stiction, load, slip)
        friction *= step.direction
    per_nm = 1 / joint.stiffness
    step.sag, step.payload_sag, step.friction = gravity * per_nm, per_kg * per_nm, friction * per_nm
    step.effort = (motor + friction) * per_nm
    step.load = joint.inertia * step.accel - moving * per_nm

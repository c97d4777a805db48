"""`inv`: feedforward through the inverse of the joint model."""

import math

import numpy as np

from subtick.arm.push import push_for
from subtick.arm.servo import clip
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Course, Floats, Joint
from subtick.control.course import side
from subtick.control.dynamics import GAIN, SOFTNESS, USUAL_ACCEL
from subtick.control.model import Known
from subtick.control.observer import Estimate
from subtick.control.planner import Planner
from subtick.jit import inline, kernel


class Inverse(Planner):
    """target + lag · speed + a · acceleration + sag + friction − w, where the goal will act."""

    def plan(self, estimate: Estimate) -> Floats:
        return _inverse_goals(self.model.known, estimate.w)


@inline
def _trail(speed: float, softness: float, dt: float) -> float:
    """How far on average the setpoint trails goals that move on by `speed` · dt each step."""
    per_accel, fast = softness**2 / USUAL_ACCEL, abs(speed)
    if 4 * fast * per_accel <= dt:  # it gets there, and stands, within the step
        return speed * math.sqrt(fast * dt * per_accel)
    braking = (fast - dt / (4 * per_accel)) ** 2 * per_accel / 2
    return math.copysign(braking + fast * dt / 2, speed)


@inline
def inverse(joint: Joint, course: Course, state: Floats, w: Floats, n: int, dt: float) -> float:
    """The goal to send n steps from now, for a joint that is on its target by then."""
    target = effort = speed = direction = 0.0
    for k, share in (
        (n + joint.dead_steps, 1 - joint.split),
        (n + joint.dead_steps + 1, joint.split),
    ):
        target += share * (course[k].target + course[k].speed * dt / 2)
        effort += share * (course[k].effort - w[max(k, 0)]) / state[GAIN]
        speed, direction = speed + share * course[k].speed, direction + share * course[k].direction
    reading = target - joint.hysteresis * TICK * (1 + direction) / 2
    error = push_for(effort, 1.0, joint.kick, abs(side(effort)) * joint.dead_zone * TICK)
    error += clip(effort / (joint.kick + 1e-9), 1.0) * min(joint.kick, TICK / 2)
    return reading + error + _trail(speed, state[SOFTNESS], dt)


@kernel
def _inverse_goals(known: Known, w: Floats) -> Floats:
    goal = np.empty(known.joints.shape)
    for arm in range(len(goal)):
        for j in range(JOINTS):
            joint, course, state = known.joints[arm, j], known.course[arm, j], known.state[arm, j]
            goal[arm, j] = inverse(joint, course, state, w[arm, j], 0, known.dt)
    return goal

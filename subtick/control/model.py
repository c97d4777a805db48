"""What observers and planners share: the constants, the goals sent, and the course ahead."""

from typing import Any, NamedTuple

import numpy as np

from subtick.arm.parameters import (
    PARAMETERS,
    dead_band,
    duty_torque,
    max_accel,
    resolution,
    stiffness,
)
from subtick.arm.servo import LANES
from subtick.arm.timing import HORIZON_S, MAX_SUBSTEP_S, whole_steps
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Course, CourseStep, Floats, Joints, Mask, Records
from subtick.control.course import COURSE, fill_course
from subtick.control.dynamics import (
    BACKLASH,
    JOINT,
    PAST,
    PROBES,
    STATE_SIZE,
    W,
    advance,
    begin,
    new_rollouts,
    rest,
)
from subtick.control.reference import EARLIER_TARGETS, Reference
from subtick.jit import inline, kernel

PROBED = np.flatnonzero(PROBES)  # the states that `predict` takes slopes by
MOVED = int((PROBED < BACKLASH).sum())  # the first of them, whose slopes are taken


class Known(NamedTuple):
    """A `JointModel` as kernels take it. `rollouts` is their scratch."""

    joints: Joints
    course: Course
    state: Floats
    dt: float
    rollouts: Records


class JointModel:
    """What a controller knows of a batch of arms. Planners only read it.

    Attributes:
        horizon: the number of goals in a plan.
        steps: the number of steps that an estimate's `w` covers: the horizon and the dead time.
        joints: (arms, 5) `JOINT` records.
        course: (arms, 5, steps + 1) `COURSE` records: the steps ahead, and last the one just past.
        state: (arms, 5, STATE_SIZE), as the controller's observer believes it to be now.
        overruled: (arms, 5) rad, the last goal as it was sent minus the controller's own.
        reference: the stage that makes a path to follow out of the actions.
    """

    def __init__(self, constants: Records, arms: int, dt: float) -> None:
        self.arms, self.dt = arms, dt
        self.constants = servos = np.broadcast_to(constants, (arms, JOINTS)).copy()
        self.horizon = whole_steps(HORIZON_S, dt)
        self.steps = self.horizon + whole_steps(servos["dead_time"].max(), dt) + 1
        self.course = Course(np.zeros((arms, JOINTS, self.steps + 1), COURSE))
        self.state = np.zeros((arms, JOINTS, STATE_SIZE))
        self.reference = Reference(servos["dead_time"], self.steps + 2, dt)
        self.overruled = np.zeros((arms, JOINTS))
        self.rollouts = new_rollouts()

        self.joints = joints = Joints(np.zeros((arms, JOINTS), JOINT))
        joints[list(PARAMETERS)] = servos
        for derive in (stiffness, dead_band, max_accel, resolution):
            joints[derive.__name__] = derive(servos)
        joints["lag"] = servos["damping"] / joints["stiffness"]
        joints["strength"] = servos["max_torque"] / joints["stiffness"]
        joints["kick"] = duty_torque(servos["kp"], servos["startup_force"]) / joints["stiffness"]
        joints["substeps"] = whole_steps(dt, MAX_SUBSTEP_S)
        joints["h"] = dt / joints["substeps"]
        joints["dead_steps"], joints["split"] = np.divmod(servos["dead_time"] / dt, 1)

    @property
    def known(self) -> Known:
        return Known(self.joints, self.course, self.state, self.dt, self.rollouts)

    def start(self, fresh: Mask, reading: Floats, target: Floats) -> None:
        """Take the `fresh` arms to have rested at `reading` (arms, 5), with the target standing."""
        self.reference.start(fresh, target)
        _start(self.joints, fresh, reading, self.dt, self.state)

    def remember(self, goal: Floats) -> None:
        """Record the goal (arms, 5) in rad that was sent in the last step."""
        _remember(self.joints, goal)

    def follow(self, target: Floats) -> None:
        """Move on one step, to the preview `target` (arms, n, 5) in rad."""
        _follow(self.known, self.reference.follow(target))

    def predict(self, state: Floats, slopes: Floats) -> None:
        """Carry `state` through the step that has just ended, under the goals that were sent.

        `slopes` (arms, 5, MOVED, len(PROBED)) gets the derivatives of the result.
        """
        _predict(self.known, state, slopes)

    def linear_step(self) -> Floats:
        """One step of a joint without friction or firmware: (angle, speed) by (angle, speed, w).

        The shape is (arms, 5, 2, 3). It is the model at its smoothest, for fixed gains and for
        gradients.
        """
        lag, inertia, h = (self.joints[name][..., None] for name in ("lag", "inertia", "h"))
        angle, speed, w = np.eye(3)
        for _ in range(self.joints["substeps"][0, 0]):
            speed = speed + h / (inertia + h * lag) * (w - angle - lag * speed)
            angle = angle + h * speed
        return np.stack([angle, speed], axis=2)


@kernel
def _start(joints: Joints, fresh: Mask, reading: Floats, dt: float, state: Floats) -> None:
    path = np.empty((JOINTS, 5))
    course: Any = np.empty((JOINTS, 2), COURSE)
    for arm in np.flatnonzero(fresh):
        for j in range(JOINTS):
            path[j] = reading[arm, j] + joints[arm, j].hysteresis * TICK / 2
        fill_course(joints[arm], path, 2, dt, course)
        for j in range(JOINTS):
            joints[arm, j].sent[:] = rest(joints[arm, j], course[j, 0], path[j, 0], state[arm, j])


@kernel
def _remember(joints: Joints, goal: Floats) -> None:
    for arm in range(len(joints)):
        for j in range(JOINTS):
            sent = joints[arm, j].sent
            for age in range(joints[arm, j].dead_steps + 1, 0, -1):
                sent[age] = sent[age - 1]
            sent[0] = goal[arm, j]


@kernel
def _follow(known: Known, path: Floats) -> None:
    for arm in range(len(path)):
        fill_course(known.joints[arm], path[arm], EARLIER_TARGETS, known.dt, known.course[arm])


@inline
def _probe(state: int, past: CourseStep) -> float:
    """Probe motion the way that the target goes: that is the side of each corner that matters."""
    return -PROBES[state] if past.speed < 0 and not BACKLASH <= state < W else PROBES[state]


@kernel
def _predict(known: Known, state: Floats, slopes: Floats) -> None:
    r = known.rollouts[0]
    for arm in range(len(state)):
        joints, course = known.joints[arm], known.course[arm]
        for first in range(0, len(PROBED), LANES - 1):  # lane 0 has no probe
            probed = PROBED[first : first + LANES - 1]
            begin(r, joints, state[arm])
            for j in range(JOINTS):
                for n, s in enumerate(probed):
                    r.x[j, s, 1 + n] += _probe(s, course[j, PAST])
            advance(r, joints, course, PAST)
            for j in range(JOINTS):
                for n, s in enumerate(probed):
                    per_probe = 1 / _probe(s, course[j, PAST])
                    for m in range(MOVED):
                        moved = r.x[j, PROBED[m], 1 + n] - r.x[j, PROBED[m], 0]
                        slopes[arm, j, m, first + n] = moved * per_probe
        for j in range(JOINTS):
            for s in range(STATE_SIZE):
                state[arm, j, s] = r.x[j, s, 0]

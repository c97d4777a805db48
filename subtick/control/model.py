"""The model of each joint that observers and planners share.

    a·q̈ + lag·q̇ = deadband(goal(t − dead time) − q) − sag − friction + w

Torques are in goal units: divided by kp, so in rad. Sag and friction are taken along the target,
and so is the small torque of the other joints' motion, which the code counts with them.
"""

from typing import Any

import numpy as np

from subtick.arm.constants import CONSTANTS, MAX_DEAD_TIME_S
from subtick.arm.dynamics import cos_and_sin, mass_row
from subtick.arm.plant import MAX_SUBSTEP_S
from subtick.arm.servo import MAX_TORQUE, beyond, clip
from subtick.arm.timing import HORIZON_S, MAX_RATE_HZ, whole_steps
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask, Records
from subtick.control.course import COURSE, fill_course
from subtick.control.reference import EARLIER_TARGETS, complete_preview
from subtick.jit import inline, kernel

PAST = -1  # the index in `course` of the step that has just ended
_TYPICAL_CHANGE = 0.006  # rad

JOINT = np.dtype(
    [
        *CONSTANTS.descr,
        ("lag", float),  # s
        ("inertia", float),  # s², the a of the equation, at the present target
        ("strength", float),  # rad, the most that the motor gives
        ("extra_load", float),  # rad, in the last step, if the planner has a finer model to lend
        ("delay", np.int64),  # the dead time is delay + split steps
        ("split", float),
        # How far into a step the older and the newer of its two goals act on average, s.
        ("when", float, 2),
        # (angle, speed) after a step = transition @ (angle, speed, older input, newer input)
        ("transition", float, (2, 4)),
        ("sent", float, round(MAX_DEAD_TIME_S * MAX_RATE_HZ) + 2),  # rad, goals, newest first
    ]
)


def _lateness(constants: Records) -> Floats:
    """The dead time in s, plus half of what an acceleration limit takes for a change of goal."""
    ramp = np.sqrt(_TYPICAL_CHANGE / constants["max_accel"]).round(4)
    return np.minimum(constants["dead_time"] + ramp, MAX_DEAD_TIME_S)


class JointModel:
    """What a controller knows of a batch of arms: their constants, goals and targets.

    Attributes:
        horizon: the number of goals in a plan.
        steps: the number of steps that an estimate's `w` covers: the horizon and the dead time.
        joints: (arms, 5) `JOINT` records.
        course: (arms, 5, steps + 1) `COURSE` records: the steps ahead, and last the one just past.
    """

    def __init__(self, constants: Records, arms: int, dt: float) -> None:
        self.arms, self.dt = arms, dt
        self.constants = np.broadcast_to(constants, (arms, JOINTS)).copy()
        self.horizon = whole_steps(HORIZON_S, dt)
        self.steps = self.horizon + whole_steps(_lateness(self.constants).max(), dt) + 1
        self.joints = np.zeros((arms, JOINTS), JOINT)
        self.course = np.zeros((arms, JOINTS, self.steps + 1), COURSE)
        self._path = np.zeros((arms, JOINTS, EARLIER_TARGETS + self.steps + 2))
        self._substeps = whole_steps(dt, MAX_SUBSTEP_S)

    def start(self, fresh: Mask, angle: Floats, target: Floats) -> None:
        """Take the `fresh` arms to have rested at `angle` (arms, 5), with the target standing."""
        joints = np.zeros((fresh.sum(), JOINTS), JOINT)
        joints[list(CONSTANTS.names or ())] = self.constants[fresh]
        joints["dead_time"] = _lateness(joints)
        joints["lag"] = joints["damping"] / joints["kp"]
        joints["strength"] = MAX_TORQUE / joints["kp"]
        joints["delay"], joints["split"] = np.divmod(joints["dead_time"] / self.dt, 1)
        joints["when"] = self.dt / 2 * (joints["split"][..., None] + [0, 1])
        at_rest = np.zeros((*joints.shape, 2), COURSE)
        fill_course(joints, np.repeat(angle[fresh][..., None], 5, axis=-1), 2, self.dt, at_rest)
        sag = at_rest["sag"][..., 0]
        joints["sent"] = (angle[fresh] + sag + joints["band"] * np.tanh(sag * 1e3))[..., None]
        self.joints[fresh] = joints
        self._path[fresh] = target[fresh, 0, :, None]

    def remember(self, goal: Floats) -> None:
        """Record the goal (arms, 5) in rad that was sent in the last step."""
        _remember(self.joints, goal)

    def follow(self, target: Floats) -> None:
        """Move on one step, to the preview `target` (arms, n, 5) in rad."""
        complete_preview(target, self.dt, self._path)
        _discretise(self.joints, target, self.dt, self._substeps)
        fill_course(self.joints, self._path, EARLIER_TARGETS, self.dt, self.course)


@inline
def motor_effort(joint: Any, gap: float) -> float:
    return clip(beyond(gap, joint.band), joint.strength)


@inline
def advance(
    joint: Any, angle: float, speed: float, older: float, newer: float, load: float
) -> tuple[float, float]:
    """Angle and speed after a step in which goal `older` gives way to `newer`.

    `load` is w − sag − friction. The step is exact for a linear servo; the dead band and the
    torque limit shift each input by what they take at that input's mean angle.
    """
    early, late = angle + speed * joint.when[0], angle + speed * joint.when[1]
    first = early + motor_effort(joint, older - early) + load
    second = late + motor_effort(joint, newer - late) + load
    t = joint.transition
    return (
        t[0, 0] * angle + t[0, 1] * speed + t[0, 2] * first + t[0, 3] * second,
        t[1, 0] * angle + t[1, 1] * speed + t[1, 2] * first + t[1, 3] * second,
    )


@inline
def slopes(
    joint: Any, row: int, angle: float, speed: float, older: float, newer: float
) -> tuple[float, float, float, float]:
    """Derivatives of result `row` of `advance` by angle, speed, `older` and `newer`."""
    t, early, late = joint.transition, joint.when[0], joint.when[1]
    first = t[row, 2] * _motor_responds(joint, older - angle - speed * early)
    second = t[row, 3] * _motor_responds(joint, newer - angle - speed * late)
    idle_first, idle_second = t[row, 2] - first, t[row, 3] - second
    by_speed = t[row, 1] + idle_first * early + idle_second * late
    return t[row, 0] + idle_first + idle_second, by_speed, first, second


@inline
def _motor_responds(joint: Any, gap: float) -> bool:
    return joint.band <= abs(gap) < joint.band + joint.strength


@inline
def predict(joint: Any, past: Any, angle: float, speed: float, w: float) -> tuple[float, float]:
    """`advance` through the step that has just ended, under the goals that were sent."""
    older, newer = joint.sent[joint.delay + 1], joint.sent[joint.delay]
    return advance(joint, angle, speed, older, newer, w + past.load)


@kernel
def _remember(joints: Records, goal: Floats) -> None:
    for arm in range(len(joints)):
        for j in range(JOINTS):
            sent = joints[arm, j].sent
            for age in range(joints[arm, j].delay + 1, 0, -1):
                sent[age] = sent[age - 1]
            sent[0] = goal[arm, j]


@kernel
def _discretise(joints: Records, target: Floats, dt: float, substeps: int) -> None:
    """Fill `inertia` and `transition`, by the same Euler substeps that the constants are for."""
    h = dt / substeps
    for arm in range(len(joints)):
        cos, sin = cos_and_sin(target[arm, 0])
        for j in range(JOINTS):
            joint = joints[arm, j]
            joint.inertia = (joint.rotor_inertia + mass_row(j, cos, sin, 0.0)[j]) / joint.kp
            gain = h / (joint.inertia + h * joint.lag)
            for column in range(4):
                angle, speed = 1.0 * (column == 0), 1.0 * (column == 1)
                for substep in range(substeps):
                    arrived = min(max(substep + 1 - joint.split * substeps, 0.0), 1.0)
                    drive = (column == 2) * (1 - arrived) + (column == 3) * arrived
                    speed += gain * (drive - angle - joint.lag * speed)
                    angle += h * speed
                joint.transition[0, column], joint.transition[1, column] = angle, speed

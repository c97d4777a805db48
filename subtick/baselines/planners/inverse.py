"""`inv`: feedforward through the inverse of the joint model."""

from typing import Any

import numpy as np

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Records
from subtick.control.observer import Estimate
from subtick.control.planner import Planner
from subtick.jit import inline, kernel


class Inverse(Planner):
    """target + lag · speed + a · acceleration + sag + friction − w, where the goal will act."""

    def plan(self, estimate: Estimate) -> Floats:
        return _inverse_goals(self.model.joints, self.model.course, estimate.w, self.model.dt)


@inline
def inverse(joint: Any, course: Records, w: Floats, k: int, dt: float) -> tuple[float, float]:
    """The mean target, and the effort that it takes, while the goal sent k steps from now acts."""
    target = effort = 0.0
    for i, share in ((k + joint.delay, 1 - joint.split), (k + joint.delay + 1, joint.split)):
        target += share * (course[i].target + course[i].speed * dt / 2)
        effort += share * (course[i].effort - w[max(i, 0)])
    return target, effort


@kernel
def _inverse_goals(joints: Records, course: Records, w: Floats, dt: float) -> Floats:
    goal = np.empty(joints.shape)
    for arm in range(len(joints)):
        for j in range(JOINTS):
            target, effort = inverse(joints[arm, j], course[arm, j], w[arm, j], 0, dt)
            goal[arm, j] = target + effort
    return goal

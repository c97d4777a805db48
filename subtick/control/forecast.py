"""The model's forecast of the angle 100 ms ahead: the test of an estimate as a whole."""

from collections import deque

import numpy as np

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Records
from subtick.control.model import JointModel, advance
from subtick.control.observer import Estimate
from subtick.jit import kernel

FORECAST_S = 0.1


class Forecaster:
    """Makes each step's forecast once the goals that it depends on have been sent."""

    def __init__(self, dt: float, ahead_s: float = FORECAST_S) -> None:
        self.lead = max(round(ahead_s / dt), 1)  # steps
        self._outlooks: deque[tuple[Records, Floats, Floats, Floats]] = deque(maxlen=self.lead)
        self._goals: deque[Floats] = deque(maxlen=self.lead)

    def add(self, model: JointModel, estimate: Estimate, goal: Floats) -> Floats:
        """Take this step's estimate and goal; returns what was forecast for the end of the step.

        That is (arms, 5) in rad, from the estimate `lead` steps before, or NaN until there is one.
        """
        load = model.course["load"][..., : self.lead] + estimate.w[..., : self.lead]
        joints = model.joints.view(np.uint8).copy().view(model.joints.dtype)  # bytes copy fastest
        self._outlooks.append((joints, estimate.angle.copy(), estimate.speed.copy(), load))
        self._goals.append(goal)
        if len(self._goals) < self.lead:
            return np.full(goal.shape, np.nan)
        return _forecast(*self._outlooks[0], np.array(self._goals))


@kernel
def _forecast(joints: Records, angle: Floats, speed: Floats, load: Floats, goals: Floats) -> Floats:
    """The angle (arms, 5) after `goals` (n, arms, 5), the first sent at the time of the estimate.

    `joints` is the model at that time, and `load` (arms, 5, n) is its load plus w. All in rad.
    """
    reached = np.empty(angle.shape)
    for arm in range(len(joints)):
        for j in range(JOINTS):
            joint, q, v = joints[arm, j], angle[arm, j], speed[arm, j]
            older = joint.sent[joint.delay]
            for k in range(len(goals)):
                sent_at = k - joint.delay
                newer = goals[sent_at, arm, j] if sent_at >= 0 else joint.sent[-1 - sent_at]
                q, v = advance(joint, q, v, older, newer, load[arm, j, k])
                older = newer
            reached[arm, j] = q
    return reached

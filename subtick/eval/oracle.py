"""The oracle: an observer that the benchmark hands the truth. A yardstick, not a bound."""

import numpy as np

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask, Records
from subtick.control.model import advance
from subtick.control.observer import Estimate, Observer
from subtick.jit import kernel


class Oracle(Observer):
    """The true angle and speed, and the torque that the model missed in the last step.

    It foresees nothing, so an observer that does can beat it.
    """

    def reveal(self, angle: Floats, speed: Floats, w: Floats) -> None:
        self.angle[:], self.speed[:], self.w[:] = angle, speed, w[..., None]

    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        return Estimate(self.angle, self.speed, self.w)


@kernel
def missing_torque(
    joints: Records, course: Records, goal: Floats, angle: Floats, speed: Floats, reached: Floats
) -> Floats:
    """The w (arms, 5) that takes the model from the true `angle` and `speed` to `reached`.

    `goal` is the one just sent, in rad.
    """
    w = np.empty(angle.shape)
    for arm in range(len(joints)):
        for j in range(JOINTS):
            joint = joints[arm, j]
            older = joint.sent[joint.delay]
            newer = joint.sent[joint.delay - 1] if joint.delay else goal[arm, j]
            q, _ = advance(
                joint, angle[arm, j], speed[arm, j], older, newer, course[arm, j, 0].load
            )
            w[arm, j] = (reached[arm, j] - q) / (joint.transition[0, 2] + joint.transition[0, 3])
    return w

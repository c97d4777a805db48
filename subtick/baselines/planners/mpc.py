"""`mpc`: model-predictive control, with a free goal at each of seven knots of the horizon.

The plan starts from the best of the last one shifted and some level offsets. One Gauss-Newton step
follows, on finite differences through the joint model.
"""

import numpy as np

from subtick.arm.servo import LANES
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask, Records
from subtick.baselines.planners.search import Search, descend, pose, search_coarsely
from subtick.control.model import JointModel
from subtick.control.settings import Values
from subtick.jit import kernel


class Mpc(Search):
    def __init__(self, model: JointModel, settings: Values | None = None) -> None:
        super().__init__(model, settings)
        steps = self.steps
        self.basis = _knots(steps - int(model.joints["dead_steps"].max()), steps)
        self._offsets = np.zeros((model.arms, JOINTS, steps))  # of the last plan, shifted

    def reset(self, fresh: Mask) -> None:
        super().reset(fresh)
        self._offsets[fresh] = 0

    def search(self, w: Floats) -> Floats:
        return _plan(*self._known(), w, self._offsets, self.basis)


def _knots(goals: int, steps: int) -> Floats:
    """Hat functions (steps, knots): one for each of the first goals, and ever wider after that."""
    count = min(goals, LANES - 1)
    knots = np.arange(count) + (goals - count) * np.linspace(0, 1, count) ** 3
    return np.stack([np.interp(range(steps), knots.round(), hat) for hat in np.eye(count)], axis=1)


@kernel
def _plan(
    problem: Records,
    rollouts: Records,
    joints: Records,
    course: Records,
    state: Floats,
    gentleness: Floats,
    w: Floats,
    offsets: Floats,
    basis: Floats,
) -> Floats:
    p, goal = problem[0], np.empty(joints.shape)
    for n in range(len(joints)):
        arm = joints[n], course[n], state[n], w[n]
        pose(p, arm, gentleness[n])
        search_coarsely(p, rollouts[0], arm, offsets[n])
        descend(p, rollouts[0], arm, offsets[n], basis)
        for j in range(JOINTS):
            goal[n, j] = p.base[j, 0] + offsets[n, j, 0]
            for k in range(p.steps - 1):
                offsets[n, j, k] = offsets[n, j, k + 1]
    return goal

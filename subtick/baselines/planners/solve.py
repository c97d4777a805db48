"""`solve`: simulate level offsets of whole ticks from the inverse plan, and take the best."""

import numpy as np

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Records
from subtick.baselines.planners.search import Search, pose, search_nearby
from subtick.jit import kernel

_STRIDES = (16.0, 4.0, 1.0)  # ticks, from coarse to fine


class Solve(Search):
    def search(self, w: Floats) -> Floats:
        return _plan(*self._known(), w)


@kernel
def _plan(
    problem: Records,
    rollouts: Records,
    joints: Records,
    course: Records,
    state: Floats,
    gentleness: Floats,
    w: Floats,
) -> Floats:
    p, goal = problem[0], np.empty(joints.shape)
    offsets = np.empty((JOINTS, p.steps))
    for n in range(len(joints)):
        arm, offsets[:] = (joints[n], course[n], state[n], w[n]), 0
        pose(p, arm, gentleness[n])
        for stride in _STRIDES:
            search_nearby(p, rollouts[0], arm, offsets, stride)
        goal[n] = p.base[:, 0] + offsets[:, 0]
    return goal

"""`mpc`: model-predictive control, with a free goal at each of seven knots of the horizon.

The plan starts from the best of the last one shifted and some level offsets. One Gauss-Newton step
follows, on finite differences through the joint model.
"""

import numpy as np

from subtick.arm.servo import LANES
from subtick.arrays import Floats
from subtick.baselines.planners.search import SearchingPlanner
from subtick.control.model import JointModel
from subtick.control.settings import Values


class Mpc(SearchingPlanner):
    starts_warm = True

    def __init__(self, model: JointModel, settings: Values | None = None) -> None:
        super().__init__(model, settings)
        self.basis = _knots(self.steps - int(model.joints["dead_steps"].max()), self.steps)


def _knots(goals: int, steps: int) -> Floats:
    """Hat functions (steps, knots): one for each of the first goals, and ever wider after that."""
    count = min(goals, LANES - 1)
    knots = np.arange(count) + (goals - count) * np.linspace(0, 1, count) ** 3
    return np.stack([np.interp(range(steps), knots.round(), hat) for hat in np.eye(count)], axis=1)

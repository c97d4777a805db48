"""`direct`: what LeRobot does."""

from subtick.arrays import Floats
from subtick.control.observer import Estimate
from subtick.control.planner import Planner


class Direct(Planner):
    """The target itself, as LeRobot sends it."""

    def plan(self, estimate: Estimate) -> Floats:
        return self.model.reference.action

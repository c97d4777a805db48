"""What a planner is, and the three simplest ones."""

from abc import ABC, abstractmethod
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from subtick.arm.ticks import JOINTS, Floats, Mask, Records
from subtick.baselines.model import JointModel
from subtick.baselines.observer import Estimate
from subtick.baselines.settings import NoSettings, Range, Values, fill
from subtick.jit import inline, kernel

_FAR_OFF = 0.05  # rad of error; this is a step or a blocked joint, and may only unwind an integral


class Planner(ABC):
    """Turns an `Estimate` into a goal, for a batch of arms."""

    Settings: ClassVar[Any] = NoSettings  # a NamedTuple of floats

    def __init__(self, model: JointModel, settings: Values | None = None) -> None:
        self.model, self.settings = model, fill(self.Settings, settings)

    def reset(self, fresh: Mask) -> None:  # noqa: B027 - a planner need not have a memory
        """Forget the past of the `fresh` arms, (arms,)."""

    @abstractmethod
    def plan(self, estimate: Estimate) -> Floats:
        """The goal to send now, (arms, 5) in rad. The controller rounds and limits it."""


class Direct(Planner):
    """The target itself, as LeRobot sends it."""

    def plan(self, estimate: Estimate) -> Floats:
        return self.model.course["target"][..., 0]


class Inverse(Planner):
    """target + lag · speed + a · acceleration + sag + friction − w, where the goal will act."""

    def plan(self, estimate: Estimate) -> Floats:
        return _inverse_goals(self.model.joints, self.model.course, estimate.w, self.model.dt)


class PiSettings(NamedTuple):
    proportional: Annotated[float, Range(0.02, 3)] = 0.2
    integral: Annotated[float, Range(0.2, 30)] = 2.0  # 1/s
    limit_rad: float = 0.1  # of each of the two terms


class Pi(Inverse):
    """`Inverse`, plus limited proportional and integral feedback on the estimated error."""

    Settings = PiSettings

    def __init__(self, model: JointModel, settings: Values | None = None) -> None:
        super().__init__(model, settings)
        self._integral = np.zeros((model.arms, JOINTS))

    def reset(self, fresh: Mask) -> None:
        self._integral[fresh] = 0

    def plan(self, estimate: Estimate) -> Floats:
        proportional, integral, limit = self.settings
        error = self.model.course["target"][..., 0] - estimate.angle
        integrate(self._integral, error, integral * self.model.dt, limit)
        return super().plan(estimate) + (proportional * error).clip(-limit, limit) + self._integral


def integrate(integral: Floats, error: Floats, gain: float, limit: float) -> None:
    """Add `gain` · `error` to `integral` in place, without winding it up."""
    integral += gain * error * ((np.abs(error) < _FAR_OFF) | (error * integral < 0))
    integral.clip(-limit, limit, out=integral)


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

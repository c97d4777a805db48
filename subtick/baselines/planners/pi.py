"""`pi`: feedforward, plus proportional and integral feedback."""

from typing import Annotated, NamedTuple

import numpy as np

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask
from subtick.baselines.planners.inverse import Inverse
from subtick.control.model import JointModel
from subtick.control.observer import Estimate
from subtick.control.settings import Range, Values

_FAR_OFF = 0.05  # rad of error; this is a step or a blocked joint, and may only unwind an integral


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

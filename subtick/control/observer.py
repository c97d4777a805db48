"""What an observer is."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask
from subtick.control.model import JointModel
from subtick.control.settings import NoSettings, Values, fill


class Estimate(NamedTuple):
    angle: Floats  # (arms, 5) rad
    speed: Floats  # (arms, 5) rad/s
    # The torque that the model misses in each step ahead, (arms, 5, model.steps), or (arms, 5) to
    # hold it level. In goal units, rad; positive pushes toward larger angles.
    w: Floats


class Observer(ABC):
    """Turns readings into an `Estimate`, for a batch of arms."""

    Settings: ClassVar[Any] = NoSettings  # a NamedTuple of floats

    def __init__(self, model: JointModel, settings: Values | None = None) -> None:
        self.model, self.settings = model, fill(self.Settings, settings)
        self.angle, self.speed = np.zeros((2, model.arms, JOINTS))
        self.w = np.zeros((model.arms, JOINTS, model.steps))
        self.innovation = np.zeros((model.arms, JOINTS))  # rad, reading minus prediction

    def reset(self, fresh: Mask, reading: Floats) -> None:
        """Start the `fresh` arms (arms,) at rest at `reading` (arms, 5) in rad."""
        self.angle[fresh], self.speed[fresh], self.w[fresh] = reading[fresh], 0, 0

    @abstractmethod
    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        """Take one step. Where `seen` (arms, 5) is false, `reading` is old: predict only."""

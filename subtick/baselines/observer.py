"""What an observer is, and the three simplest ones."""

from abc import ABC, abstractmethod
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from subtick.arm.servo import clip
from subtick.arm.ticks import JOINTS, Floats, Mask, Records
from subtick.baselines.model import PAST, JointModel, predict
from subtick.baselines.settings import NoSettings, Range, Values, fill
from subtick.jit import kernel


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


class Raw(Observer):
    """The reading, and its backward difference."""

    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        dt = self.model.dt
        self.innovation = (reading - self.angle - self.speed * dt) * seen
        self.speed += self.innovation / dt
        self.angle = np.where(seen, reading, self.angle + self.speed * dt)
        return Estimate(self.angle, self.speed, self.w)


class AlphaBetaSettings(NamedTuple):
    alpha: Annotated[float, Range(0.1, 0.95)] = 0.4  # share of the innovation that moves the angle


class AlphaBeta(Observer):
    """Predicts angle and speed with the model, then moves a fixed share toward the reading."""

    Settings: ClassVar[Any] = AlphaBetaSettings

    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        return self._blend(reading, seen, 0.0)

    def _blend(self, reading: Floats, seen: Mask, w_share: float) -> Estimate:
        model, estimate = self.model, Estimate(self.angle, self.speed, self.w)
        gains = self.settings.alpha, w_share
        _blend(
            model.joints, model.course, model.dt, *gains, reading, seen, *estimate, self.innovation
        )
        return estimate


class WHatSettings(NamedTuple):
    alpha: Annotated[float, Range(0.1, 0.95)] = 0.4
    memory_s: Annotated[float, Range(0.05, 2)] = 0.3


class WHat(AlphaBeta):
    """`AlphaBeta`, plus a ŵ that moves dt / `memory_s` of the way to the unexplained error."""

    Settings = WHatSettings

    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        return self._blend(reading, seen, self.model.dt / self.settings.memory_s)


@kernel
def _blend(
    joints: Records,
    course: Records,
    dt: float,
    alpha: float,
    w_share: float,
    reading: Floats,
    seen: Mask,
    angle: Floats,
    speed: Floats,
    w: Floats,
    innovation: Floats,
) -> None:
    beta = alpha**2 / (2 - alpha)  # Benedict and Bordner's match for alpha
    for arm in range(len(joints)):
        for j in range(JOINTS):
            joint, w_hat = joints[arm, j], w[arm, j, 0]
            q, v = predict(joint, course[arm, j, PAST], angle[arm, j], speed[arm, j], w_hat)
            miss = innovation[arm, j] = (reading[arm, j] - q) * seen[arm, j]
            angle[arm, j], speed[arm, j] = q + alpha * miss, v + beta * miss / dt
            # The steady torque that would leave this innovation behind, step after step.
            unexplained = miss * (1 + alpha * joint.lag / dt + beta * joint.inertia / dt**2)
            w[arm, j] = clip(w_hat + w_share * unexplained, joint.strength)

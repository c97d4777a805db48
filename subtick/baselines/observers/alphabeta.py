"""`alphabeta` and `w_hat`: filters with fixed gains."""

from typing import Annotated, Any, ClassVar, NamedTuple

from subtick.arm.servo import clip
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask, Records
from subtick.control.model import PAST, predict
from subtick.control.observer import Estimate, Observer
from subtick.control.settings import Range
from subtick.jit import kernel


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

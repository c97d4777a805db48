"""`alphabeta`, `w_hat` and `eso`: the model's prediction, plus fixed shares of the innovation."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from subtick.arm.servo import clip
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask
from subtick.control.dynamics import ANGLE, SPEED, W
from subtick.control.model import Known
from subtick.control.observer import Estimate, Observer, Step
from subtick.control.settings import Range
from subtick.jit import kernel


class FixedGain(Observer):
    @abstractmethod
    def gains(self) -> Floats:
        """On the angle, the speed and w: (3,), or (arms, 5, 3)."""

    def reset(self, fresh: Mask, reading: Floats) -> None:
        if fresh.all():
            self._gains = np.empty((self.model.arms, JOINTS, 3))
        self._gains[fresh] = np.broadcast_to(self.gains(), self._gains.shape)[fresh]

    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        return self.in_kernel(_blend, reading, seen, self._gains)


class AlphaBetaSettings(NamedTuple):
    alpha: Annotated[float, Range(0.1, 0.95)] = 0.4  # share of the innovation that moves the angle


class AlphaBeta(FixedGain):
    """Angle and speed, and no disturbance."""

    Settings: ClassVar[Any] = AlphaBetaSettings

    def gains(self) -> Floats:
        alpha = self.settings.alpha
        beta = alpha**2 / (2 - alpha)  # Benedict and Bordner's match for alpha
        return np.array([alpha, beta / self.model.dt, 0])


class WHatSettings(NamedTuple):
    alpha: Annotated[float, Range(0.1, 0.95)] = 0.4
    memory_s: Annotated[float, Range(0.05, 2)] = 0.3


class WHat(AlphaBeta):
    """`AlphaBeta`, plus a ŵ that moves dt / `memory_s` of the way to the unexplained error."""

    Settings = WHatSettings

    def gains(self) -> Floats:
        joints, dt = self.model.joints, self.model.dt
        gains = np.tile(super().gains(), (*joints.shape, 1))
        # The steady torque that would leave a unit innovation behind, step after step.
        unexplained = 1 + (gains[..., 0] * joints["lag"] + gains[..., 1] * joints["inertia"]) / dt
        gains[..., 2] = unexplained * dt / self.settings.memory_s
        return gains


class EsoSettings(NamedTuple):
    bandwidth: Annotated[float, Range(3, 150)] = 25.0  # rad/s
    spread: Annotated[float, Range(1, 10)] = 1.0  # of the poles; 1 is Gao's, with all in one place


class Eso(FixedGain):
    """The extended state observer of ADRC (Han, 2009), set by its bandwidth (Gao, 2003).

    It is the model-assisted kind: the extended state is only what the joint model misses.
    """

    Settings = EsoSettings

    def gains(self) -> Floats:
        """Ackermann's formula, for an observer that corrects after it predicts."""
        moving = self.model.linear_step()
        step = np.concatenate([moving, np.broadcast_to([0, 0, 1], moving[:, :, :1].shape)], axis=2)
        rates = self.settings.bandwidth * self.settings.spread ** np.array([-1, 0, 1])
        first, second, third = (step - np.exp(-rate * self.model.dt) * np.eye(3) for rate in rates)
        seen = np.stack([np.linalg.matrix_power(step, n)[..., 0, :] for n in (1, 2, 3)], axis=2)
        return (first @ second @ third @ np.linalg.inv(seen))[..., 2]


@kernel
def _blend(known: Known, step: Step, gains: Floats) -> None:
    angle, speed, w = step.estimate
    for arm in range(len(gains)):
        for j in range(JOINTS):
            x, gain = step.state[arm, j], gains[arm, j]
            miss = step.innovation[arm, j] = (step.reading[arm, j] - x[ANGLE]) * step.seen[arm, j]
            angle[arm, j], speed[arm, j] = x[ANGLE] + gain[0] * miss, x[SPEED] + gain[1] * miss
            w[arm, j] = clip(x[W] + gain[2] * miss, known.joints[arm, j].strength)

"""What an observer is."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Joints, Mask, Records
from subtick.control.dynamics import ANGLE, HYSTERESIS, SPEED, W
from subtick.control.model import MOVED, PROBED, JointModel
from subtick.control.settings import NoSettings, Values, fill
from subtick.errors import InputError, NotFiniteError
from subtick.jit import kernel

# What the last reading says of one joint.
EVIDENCE = np.dtype(
    [
        ("reading", float),  # rad, as it came
        ("low", float),  # rad; the angle lies between these two
        ("high", float),
    ]
)


class Estimate(NamedTuple):
    """What an observer believes of a batch of arms.

    Attributes:
        angle: (arms, 5) rad.
        speed: (arms, 5) rad/s.
        w: the torque that the model misses in each step ahead, (arms, 5, model.steps), or
            (arms, 5) to hold it level. It is divided by the stiffness, so it is in rad. Positive
            pushes toward larger angles.
    """

    angle: Floats
    speed: Floats
    w: Floats


class Step(NamedTuple):
    """An observer's step as kernels take it. Each is named as in `Observer`.

    They read the first four, may correct `state`, and fill the `estimate` and the `innovation`.
    """

    reading: Floats
    seen: Mask
    evidence: Records
    slopes: Floats
    state: Floats
    estimate: Estimate
    innovation: Floats


class Observer(ABC):
    """Turns readings into an `Estimate`, for a batch of arms. Subclass it and write `observe`.

    Attributes:
        model: the `JointModel` that it shares with the planner.
        angle, speed, w: arrays shaped as in an `Estimate`, to use as it likes.
        state: the model's whole state, (arms, 5, STATE_SIZE). On entering `observe` it is the
            prediction from the last estimate. An observer may correct its hidden parts.
        slopes: the derivatives of that prediction; see `JointModel.predict`.
    """

    Settings: ClassVar[Any] = NoSettings  # a NamedTuple of floats

    def __init__(self, model: JointModel, settings: Values | None = None) -> None:
        self.model, self.settings = model, fill(self.Settings, settings)
        each = model.arms, JOINTS
        self.angle, self.speed = np.zeros((2, *each))
        self.w = np.zeros((*each, model.steps))
        self.innovation = np.zeros(each)  # rad, reading minus prediction
        self.state = np.zeros_like(model.state)
        self.slopes = np.zeros((*each, MOVED, len(PROBED)))
        self.evidence = np.zeros(each, EVIDENCE)
        self.seen = np.zeros(each, bool)  # whether the last step had a reading
        self._reading = np.zeros(each)

    def reset(self, fresh: Mask, reading: Floats) -> None:
        """Start the `fresh` arms (arms,) at rest at `reading` (arms, 5) in rad."""
        self.angle[fresh], self.speed[fresh], self.w[fresh] = reading[fresh], 0, 0

    @abstractmethod
    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        """Take one step. `reading` (arms, 5) is in rad, with the encoder's hysteresis made up.

        Where `seen` (arms, 5) is false, it is an old one: predict only.
        """

    @property
    def extras(self) -> dict[str, Floats]:
        """What else it has to show of the last step, each (arms, 5), for a `Trace` to record."""
        return {}

    def start(self, fresh: Mask, reading: Floats) -> None:
        """The controller's way into `reset`, once the model has started the `fresh` arms."""
        self.state[fresh], self.evidence["reading"][fresh] = self.model.state[fresh], reading[fresh]
        self.reset(fresh, self.state[..., ANGLE].copy())

    def update(self, reading: Floats, seen: Mask) -> Estimate:
        """The controller's way into `observe`: predict, observe, and keep the estimate."""
        model, self.seen = self.model, seen
        model.predict(self.state, self.slopes)
        _weigh(model.joints, reading, seen, self.state, self.evidence, self._reading)
        return self.keep(self.observe(self._reading, seen))

    def in_kernel(
        self, step: Callable[..., None], reading: Floats, seen: Mask, *own: Any
    ) -> Estimate:
        """`observe` by a kernel, `step(model.known, Step(…), *own)`."""
        estimate = Estimate(self.angle, self.speed, self.w)
        told = reading, seen, self.evidence, self.slopes
        step(self.model.known, Step(*told, self.state, estimate, self.innovation), *own)
        return estimate

    def keep(self, estimate: Estimate) -> Estimate:
        """Check an estimate, since kernels do not, and make it the start of the next prediction."""
        angle, speed, w = estimate
        each, steps = self.angle.shape, self.model.steps
        if not (angle is self.angle and speed is self.speed and w is self.w):
            angle, speed, w = (np.ascontiguousarray(part, np.float64) for part in estimate)
        if w.shape == each:
            w = np.repeat(w[..., None], steps, axis=-1)
        if (angle.shape, speed.shape, w.shape) != (each, each, (*each, steps)):
            raise InputError(
                f"expected an estimate of shapes {each}, {each} and {(*each, steps)}, "
                f"got {angle.shape}, {speed.shape} and {w.shape}"
            )
        if not _keep(angle, speed, w, self.state):
            raise NotFiniteError("the observer's estimate holds a NaN or an infinity")
        return Estimate(angle, speed, w)


@kernel
def _weigh(
    joints: Joints, reading: Floats, seen: Mask, state: Floats, evidence: Records, made_up: Floats
) -> None:
    """A reading that has just changed shows on which side of its hysteresis the angle is."""
    for arm in range(len(joints)):
        for j in range(JOINTS):
            if not seen[arm, j]:
                continue
            joint, known, x = joints[arm, j], evidence[arm, j], state[arm, j]
            now, least, most = reading[arm, j], 0.0, joint.hysteresis * TICK
            if now != known.reading:
                x[HYSTERESIS] = least = most = most * (now > known.reading)
            known.reading, half = now, joint.resolution / 2
            known.low, known.high = now - half + least, now + half + most
            made_up[arm, j] = now + x[HYSTERESIS]


@kernel
def _keep(angle: Floats, speed: Floats, w: Floats, state: Floats) -> bool:
    if not math.isfinite(angle.sum() + speed.sum() + w.sum()):
        return False
    for arm in range(len(state)):
        for j in range(JOINTS):
            x = state[arm, j]
            x[ANGLE], x[SPEED], x[W] = angle[arm, j], speed[arm, j], w[arm, j, 0]
    return True

"""`pi`: feedforward, plus proportional and integral feedback."""

from typing import Annotated, NamedTuple

import numpy as np

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask
from subtick.baselines.planners.gate import HoldGate
from subtick.baselines.planners.inverse import Inverse
from subtick.baselines.planners.ringing import RingingGuard
from subtick.control.model import JointModel
from subtick.control.observer import Estimate
from subtick.control.settings import Range, Values

_FAR_OFF = 0.05  # rad of error; this is a step or a blocked joint, and may only unwind an integral
_UNWINDING_S = 0.06
# `inv` cannot brake, and on a rough path the actions may stop at any moment.
_ROUGH_CAUTION = 0.35  # share of the lead that is left out there
_ROUGH_SPEED = 0.3  # rad/s, from which the lag that this leaves is not integrated


class PiSettings(NamedTuple):
    proportional: Annotated[float, Range(0.02, 3)] = 0.2
    integral: Annotated[float, Range(0.2, 30)] = 2.0  # 1/s
    limit_rad: Annotated[float, Range(0.1, 0.3)] = 0.1  # of each of the two terms
    rough_easing: Annotated[float, Range(0, 1)] = 0.7  # of feedback, given up on a rough path
    worthwhile_ticks: Annotated[float, Range(0.8, 3)] = 1.5  # of error, for a move on a hold
    swing_rad: Annotated[float, Range(0.01, 0.15)] = 0.035  # see `RingingGuard`
    swing_gain: Annotated[float, Range(0.3, 10)] = 3.0
    ringing_turns: Annotated[float, Range(1.2, 10)] = 4.5


class Pi(Inverse):
    """`Inverse`, plus limited proportional and integral feedback on the estimated error."""

    Settings = PiSettings

    def __init__(self, model: JointModel, settings: Values | None = None) -> None:
        super().__init__(model, settings)
        s = self.settings
        self.gate = HoldGate(model, s.worthwhile_ticks)
        self.ringing = RingingGuard(model, s)
        self._integral = np.zeros((model.arms, JOINTS))

    def reset(self, fresh: Mask) -> None:
        self.gate.reset(fresh)
        self.ringing.reset(fresh)
        self._integral[fresh] = 0

    def plan(self, estimate: Estimate) -> Floats:
        s, error = self.settings, self.model.course["target"][..., 0] - estimate.angle
        now, rough = self.model.course[..., 0], self.model.reference.rough
        self.ringing.watch()
        error *= (1 - s.rough_easing) ** self.ringing.caution
        trailing = rough * np.minimum(np.abs(now["speed"]) / _ROUGH_SPEED, 1)
        counted = error * (1 - trailing) * ~self.gate.parked
        integrate(self._integral, counted, s.integral, s.limit_rad, self.model)
        w = estimate.w - self._integral[..., None]
        holding = now["target"] + now["sag"] - w[..., 0]
        lead = (super().plan(estimate._replace(w=w)) - holding) * (1 - _ROUGH_CAUTION * rough)
        lead += (s.proportional * error).clip(-s.limit_rad, s.limit_rad)
        if self.model.reference.running_out:
            ahead = self.model.course["target"][..., :-1] - now["target"][..., None]
            lead = lead.clip(ahead.min(axis=-1), ahead.max(axis=-1))
        return self.gate.apply(holding + lead, w, self.ringing.swings)


def integrate(
    integral: Floats, error: Floats, gain: float | Floats, limit: float, model: JointModel
) -> None:
    """Add a step's `gain` · `error` to `integral` in place, without winding it up.

    Where something else overruled the last goal against the integral, that unwinds it.
    """
    integral += gain * model.dt * error * ((np.abs(error) < _FAR_OFF) | (error * integral < 0))
    unwound = integral + model.overruled * model.dt / _UNWINDING_S
    np.clip(
        unwound,
        np.minimum(integral, 0).clip(min=-limit),
        np.maximum(integral, 0).clip(max=limit),
        out=integral,
    )

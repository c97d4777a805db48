"""`fitted`: the one-step inverse of the joint model, as in Cornier's series.

    cost = |q₁ − r|² + (Δt/2)² |v₁ − ṙ|²

q₁ and v₁ are taken one whole step after the dead time. An integral of the error adds to the load.
"""

from typing import Annotated, NamedTuple

import numpy as np

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask
from subtick.baselines.planners.pi import integrate
from subtick.baselines.planners.search import SearchingPlanner
from subtick.control.model import JointModel
from subtick.control.observer import Estimate
from subtick.control.settings import Range, Values

_ON_TIME = 0.1  # of a step; a fit's trace of dead time must not move q₁ a whole step on
_INTEGRAL_LIMIT = 0.1  # rad
_WAITING = 30  # times slower, for the integral: a gentle plan answers late, and would hunt with it


class FittedSettings(NamedTuple):
    """The defaults are Cornier's controller, with a hold gate. See also `SearchSettings`."""

    integral: Annotated[float, Range(0.05, 30)] = 3.0  # 1/s
    look_s: Annotated[float, Range(0.03, 0.12)] = 1 / 30  # Δt; under that, the inverse chatters
    smoothness: Annotated[float, Range(1e-4, 1)] = 0.0
    closeness: Annotated[float, Range(1e-5, 1)] = 1e-5
    damping: Annotated[float, Range(0.01, 3)] = 0.25
    rough_smoothness: Annotated[float, Range(0.01, 10)] = 0.6
    rough_damping: Annotated[float, Range(0.01, 10)] = 1.0
    band_lead: Annotated[float, Range(0, 1)] = 0.7
    worthwhile_ticks: Annotated[float, Range(0.1, 1.5)] = 1.0
    probe_rad: Annotated[float, Range(0.001, 0.02)] = 0.003
    swing_rad: Annotated[float, Range(0.01, 0.15)] = 0.035  # see `RingingGuard`
    swing_gain: Annotated[float, Range(0.3, 10)] = 1.5
    ringing_turns: Annotated[float, Range(1.2, 10)] = 4.5


class Fitted(SearchingPlanner):
    Settings = FittedSettings
    strides = (1,)

    def __init__(self, model: JointModel, settings: Values | None = None) -> None:
        super().__init__(model, settings)
        # Arms share their weights, so a joint's dead time is taken as the longest among them.
        waits = (model.joints["dead_steps"] + (model.joints["split"] > _ON_TIME)).max(axis=0)
        scored = waits + max(round(self.settings.look_s / model.dt), 1) - 1
        p = self._problem
        p["steps"] = self.steps = scored.max() + 1
        p["on_angle"] = np.arange(p["on_angle"].shape[-1]) == scored[:, None]
        self.basis = np.ones((self.steps, 1))
        self._integral = np.zeros((model.arms, JOINTS))

    def reset(self, fresh: Mask) -> None:
        super().reset(fresh)
        self._integral[fresh] = self.ringing.caution[fresh] = 0

    def plan(self, estimate: Estimate) -> Floats:
        error = (self.model.course["target"][..., 0] - estimate.angle) * ~self.gate.parked
        gain = self.settings.integral / (1 + _WAITING * self.ringing.caution)
        integrate(self._integral, error, gain, _INTEGRAL_LIMIT, self.model)
        return super().plan(estimate._replace(w=estimate.w - self._integral[..., None]))

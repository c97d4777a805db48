"""The oracle: a controller that is handed some of the truth, and observes the rest."""

from collections.abc import Collection

import numpy as np

from subtick.arrays import Floats, Mask
from subtick.control import dynamics as x
from subtick.control.controller import Controller
from subtick.control.observer import Estimate, Observer
from subtick.controllers import TRUTHS
from subtick.envs.simulation import Simulation
from subtick.eval.truth import true_state

# Friction and the firmware are left to the observer, whose w is made to go with its view of them.
_MOTION = [x.ANGLE, x.SPEED, x.SLACK, x.SLACK_SPEED]


class Oracle(Controller):
    """`controller`, told some of `TRUTHS` by the simulation that it watches.

    It knows nothing of what is still to come, such as a payload or a late goal.
    """

    def __init__(self, controller: Controller, truths: Collection[str] = TRUTHS) -> None:
        super().__init__(*controller._makers, controller.constants, controller.dt)
        self.truths = set(truths)

    def watch(self, sim: Simulation) -> None:
        """Start afresh, on the arms of `sim`."""
        self.reset()
        self.sim = sim
        if "constants" in self.truths:
            self.constants = sim.episodes.servos

    def _build(self, arms: int) -> None:
        super()._build(arms)
        self.observer = _Informed(self.observer, self.sim, self.truths)
        self.model.state = self.observer.state


def with_truths(controller: Controller, truths: Collection[str]) -> Controller:
    return Oracle(controller, truths) if truths else controller


class _Informed(Observer):
    """The `inner` observer's estimate, with the truth in place of some parts."""

    def __init__(self, inner: Observer, sim: Simulation, truths: set[str]) -> None:
        super().__init__(inner.model)
        self.inner, self.sim, self.truths = inner, sim, truths

    @property
    def extras(self) -> dict[str, Floats]:
        return self.inner.extras

    def start(self, fresh: Mask, reading: Floats) -> None:
        self.inner.start(fresh, reading)

    def update(self, reading: Floats, seen: Mask) -> Estimate:
        if "load" in self.truths:
            self._tell_load()
        return self.keep(self.observe(reading, seen))

    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        if "constants" in self.truths:
            self.inner.state[..., x.FRICTION_SCALE] = 1 + self.sim.plant.get("rough_spot")
        state, w = self.state, self.inner.update(reading, seen).w
        state[:] = self.inner.state
        if self.truths == set(TRUTHS):
            state[:], w = true_state(self.sim, self.model), np.zeros_like(w)
        elif "state" in self.truths:
            self._tell_motion()
        return Estimate(state[..., x.ANGLE], state[..., x.SPEED], w)

    def _tell_load(self) -> None:
        """Put the payload and the push into the course, so that no w is needed for them."""
        course, sim = self.model.course, self.sim
        sag = sim.payload[:, None, None] * course["payload_sag"]
        load = (sim.plant.get("push") / self.model.joints["stiffness"])[..., None] - sag
        course["sag"] += sag
        course["load"] += load
        course["effort"] -= load

    def _tell_motion(self) -> None:
        """The rotor goes as far across the estimated gap as it is across the true one."""
        true = true_state(self.sim, self.model)
        slack, gap = true[..., x.SLACK], true[..., x.BACKLASH] + 1e-12
        across = np.clip(slack / gap, -1, 1)
        stiffer = self.sim.plant.get("gear_stiffness") / self.model.joints["gear_stiffness"]
        slack[:] = across * self.state[..., x.BACKLASH] + (slack - across * gap) * stiffer
        self.state[..., _MOTION] = true[..., _MOTION]

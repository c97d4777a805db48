"""The teacher: `mpc` with an arm's true constants, its true state and its true load."""

import numpy as np

from subtick.arm.units import TICK
from subtick.arrays import Floats
from subtick.baselines.planners.mpc import Mpc
from subtick.control.model import JointModel
from subtick.control.settings import Values
from subtick.envs.simulation import Simulation
from subtick.eval.oracle import true_state


class Teacher:
    """Follows a simulation, and says what it would have sent. Only the loss sees that."""

    def __init__(self, sim: Simulation, settings: Values) -> None:
        episodes, everyone = sim.episodes, np.ones(len(sim.episodes), bool)
        self.sim, self.model = sim, JointModel(episodes.servos, len(episodes), episodes.dt)
        self.planner = Mpc(self.model, settings)
        self.model.start(everyone, sim.angle.copy(), sim.preview())

    def advise(self) -> Floats:
        """The goal (arms, 5) in rad."""
        sim, model = self.sim, self.model
        model.remember(sim.goal * TICK)
        model.follow(sim.preview())
        model.state[:] = true_state(sim, model)
        payload = sim.plant.blocks["payload"].ravel()[: model.arms, None, None]
        sag = payload * model.course["payload_sag"]
        model.course["load"] -= sag
        model.course["effort"] += sag
        w = sim.plant.get("push") / model.joints["stiffness"]
        self.planner.ringing.watch()
        return self.planner.search(w[..., None].repeat(model.steps, axis=-1))

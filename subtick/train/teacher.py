"""The teacher: `mpc+oracle`, whose plans are asked for and never sent."""

from functools import partial
from typing import cast

from subtick.arm.units import TICK
from subtick.arrays import Floats
from subtick.baselines.observers.raw import Raw
from subtick.baselines.planners.mpc import Mpc
from subtick.control.controller import Controller
from subtick.control.settings import Values
from subtick.envs.simulation import Simulation
from subtick.eval.oracle import Oracle


class Teacher(Oracle):
    def __init__(self, sim: Simulation, settings: Values) -> None:
        told = sim.episodes.nominal, sim.episodes.dt
        super().__init__(Controller(partial(Mpc, settings=settings), Raw, *told))
        self.watch(sim)

    def advise(self) -> Floats:
        """The goal (arms, 5) in rad that it would plan now, even in a hold."""
        sim = self.sim
        w = self.observe(sim.reading, sim.preview(), sim.goal * TICK).w
        planner = cast(Mpc, self.planner)
        planner.ringing.watch()
        return planner.search(w)

"""Running a controller or a policy through episodes, and recording what happened."""

import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Ticks
from subtick.control.controller import Controller
from subtick.control.forecast import Forecaster
from subtick.envs.episodes import Episodes
from subtick.envs.simulation import Simulation
from subtick.eval.oracle import Oracle
from subtick.eval.trace import Trace
from subtick.eval.truth import missing_torque, true_state

MAX_EPISODES = 20_000  # of one suite and seed
_AS_THEY_ARE = ("target", "angle", "estimate", "w", "true_w")  # in a trace


class Stepper(Protocol):
    """What a rollout needs of a `Controller`, and what a policy is wrapped to give."""

    def reset(self) -> None: ...
    def step(self, reading: Floats, target: Floats, applied: Ticks, /) -> Ticks: ...


@dataclass(frozen=True)
class Rollout:
    """Arrays are (steps, episodes, 5). Row k is the moment at which goal k was chosen.

    `target`, `angle` and `reading` have one more row, for the end of the last step.
    """

    episodes: Episodes
    target: Floats  # rad
    angle: Floats  # rad, true
    reading: Floats  # ticks
    goal: Floats  # ticks
    torque: Floats  # N·m, of the motor at the end of the step
    force: Floats  # (steps, episodes) N, of a hand on the tip
    estimate: Floats  # rad, the observer's angle
    forecast: Floats  # rad, of the angle at the end of the step, from the estimate 100 ms before
    w: Floats  # rad, the observer's missing torque for the coming step
    true_w: Floats  # rad, what the model did miss in it
    extras: dict[str, Floats]  # the controller's
    seconds: float  # spent in the controller

    @property
    def error(self) -> Floats:
        """True angle minus target at the end of each scored step, in rad."""
        return (self.angle - self.target)[self.episodes.unscored + 1 :]

    def trace(self) -> Trace:
        steps = self.episodes.steps
        over = np.arange(steps) >= self.episodes.lengths[:, None]

        def turned(rows: Floats) -> Floats:
            return np.where(over[..., None], np.nan, rows[:steps].transpose(1, 0, 2))

        return Trace(
            time=self.episodes.time[0, :steps],
            reading=turned(self.reading * TICK),
            goal=turned(self.goal * TICK),
            extras={name: turned(rows) for name, rows in self.extras.items()},
            **{name: turned(getattr(self, name)) for name in _AS_THEY_ARE},
        )


def run_episodes(
    controller: Stepper, episodes: Episodes, engine: str = "mujoco", observe: bool = True
) -> Rollout:
    """Run every episode at once. Without `observe`, only the angle of the estimate is kept."""
    sim, steps, rows = Simulation(episodes, engine), episodes.steps, episodes.rows
    angle, reading = np.empty((2, steps + 1, len(episodes), JOINTS))
    goal, estimate, w, true_w, ahead = np.full((5, steps, len(episodes), JOINTS), np.nan)
    seconds, torque, force = np.empty(steps), np.empty_like(goal), np.empty(goal.shape[:2])
    extras: dict[str, Floats] = defaultdict(lambda: np.empty_like(goal))

    controller.reset()
    if isinstance(controller, Oracle):
        controller.watch(sim)
    angle[0], reading[0] = sim.angle, sim.reading
    for k in range(steps):
        preview, started = sim.preview(rows), time.perf_counter()
        wanted = controller.step(sim.reading, preview, sim.goal)
        seconds[k] = time.perf_counter() - started
        if not isinstance(controller, Controller):
            sim.step(wanted)
        elif not observe:
            estimate[k] = controller.estimate.angle
            sim.step(wanted)
        else:
            model, believed = controller.model, controller.estimate
            if k == 0:
                forecaster, truth = Forecaster(model), true_state(sim, model)
            estimate[k], w[k] = believed.angle, believed.w[..., 0]
            for name, values in controller.extras.items():
                extras[name][k] = values
            sim.step(wanted)
            sent = sim.goal * TICK
            ahead[k] = forecaster.add(believed.w, sent)[-1]
            true_w[k] = missing_torque(model, truth, sent, sim.angle.copy())
            truth = true_state(sim, model)
        angle[k + 1], reading[k + 1], goal[k] = sim.angle, sim.reading, sim.goal
        torque[k], force[k] = sim.plant.get("motor"), sim.contact_force

    target = episodes.targets[:, : steps + 1].transpose(1, 0, 2)
    # The median leaves out compiling, and the moments when the machine was busy.
    spent = float(np.median(seconds)) * steps
    measured = target, angle, reading, goal, torque, force
    return Rollout(episodes, *measured, estimate, ahead, w, true_w, dict(extras), spent)

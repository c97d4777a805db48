"""Running a controller or a policy through episodes, and recording what happened."""

import time
from dataclasses import dataclass, fields
from typing import Protocol, Self

import numpy as np

from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Ticks
from subtick.control.controller import Controller
from subtick.control.dynamics import W
from subtick.control.forecast import Forecaster
from subtick.envs.episodes import Episodes
from subtick.envs.simulation import Simulation
from subtick.eval.oracle import Oracle, missing_torque, true_state

MAX_EPISODES = 20_000  # of one suite and seed


class Stepper(Protocol):
    """What a rollout needs of a `Controller`, and what a policy is wrapped to give."""

    def reset(self) -> None: ...
    def step(self, reading: Floats, target: Floats, applied: Ticks, /) -> Ticks: ...


@dataclass(frozen=True)
class Trace:
    """What happened at the start of each step, in rad.

    Arrays are (episodes, steps, 5). `trace[n]` is episode n alone, with arrays (steps, 5). What a
    policy without an observer cannot give is NaN, and so are the steps after a recorded path's end.

    Attributes:
        time: (steps,) s from the start of the path, which is negative in the lead-in.
        target: the path.
        angle: the true angle.
        reading: the encoder's.
        goal: as the servo got it.
        estimate: the observer's angle.
        w: the observer's missing torque for the coming step, over the stiffness.
        true_w: what the model did miss in that step.
    """

    time: Floats
    target: Floats
    angle: Floats
    reading: Floats
    goal: Floats
    estimate: Floats
    w: Floats
    true_w: Floats

    def __getitem__(self, episode: int) -> Self:
        steps = int(np.isfinite(self.angle[episode, :, 0]).sum())
        parts = (getattr(self, field.name)[episode, :steps].copy() for field in fields(self)[1:])
        return type(self)(self.time[:steps], *parts)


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
    seconds: float  # spent in the controller

    @property
    def error(self) -> Floats:
        """True angle minus target at the end of each scored step, in rad."""
        return (self.angle - self.target)[self.episodes.lead_in + 1 :]

    def trace(self) -> Trace:
        steps = self.episodes.steps
        over = np.arange(steps) >= self.episodes.lengths[:, None]
        parts = self.target, self.angle, self.reading * TICK, self.goal * TICK, self.estimate
        turned = (each[:steps].transpose(1, 0, 2) for each in (*parts, self.w, self.true_w))
        traces = (np.where(over[..., None], np.nan, each) for each in turned)
        return Trace(self.episodes.time[0, :steps], *traces)


def run_episodes(
    controller: Stepper, episodes: Episodes, engine: str = "mujoco", observe: bool = True
) -> Rollout:
    """Run every episode at once. Without `observe`, forecasts and the true w are left as NaN."""
    sim, steps, rows = Simulation(episodes, engine), episodes.steps, episodes.rows
    angle, reading = np.empty((2, steps + 1, len(episodes), JOINTS))
    goal, estimate, w, true_w, ahead = np.full((5, steps, len(episodes), JOINTS), np.nan)
    seconds, torque, force = np.empty(steps), np.empty_like(goal), np.empty(goal.shape[:2])

    controller.reset()
    angle[0], reading[0] = sim.angle, sim.reading
    for k in range(steps):
        preview, started = sim.preview(rows), time.perf_counter()
        wanted = controller.step(sim.reading, preview, sim.goal)
        seconds[k] = time.perf_counter() - started
        if not isinstance(controller, Controller):
            sim.step(wanted)
        elif not (observe or isinstance(controller.observer, Oracle)):
            estimate[k] = controller.estimate.angle
            sim.step(wanted)
        else:
            model, believed = controller.model, controller.estimate
            if k == 0:
                forecaster, truth = Forecaster(model), true_state(sim, model)
            estimate[k], w[k] = believed.angle, believed.w[..., 0]
            sim.step(wanted)
            sent = sim.goal * TICK
            ahead[k] = forecaster.add(believed.w, sent)[-1]
            true_w[k] = missing_torque(model, truth, sent, sim.angle.copy())
            truth = true_state(sim, model)
            if isinstance(controller.observer, Oracle):
                truth[..., W] = true_w[k]
                controller.observer.truth = truth
        angle[k + 1], reading[k + 1], goal[k] = sim.angle, sim.reading, sim.goal
        torque[k], force[k] = sim.plant.get("motor"), sim.contact_force

    target = episodes.targets[:, : steps + 1].transpose(1, 0, 2)
    # The median leaves out compiling, and the moments when the machine was busy.
    spent = float(np.median(seconds)) * steps
    measured = target, angle, reading, goal, torque, force
    return Rollout(episodes, *measured, estimate, ahead, w, true_w, spent)

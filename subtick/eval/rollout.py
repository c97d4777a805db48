"""Running a controller through episodes, and recording what happened."""

import time
from dataclasses import dataclass

import numpy as np

from subtick.arm.timing import preview_rows
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Ticks
from subtick.control.controller import Controller
from subtick.control.forecast import Forecaster
from subtick.envs.episodes import Episodes
from subtick.envs.simulation import Simulation
from subtick.eval.oracle import Oracle, missing_torque

MAX_EPISODES = 20_000  # of one suite and seed


@dataclass(frozen=True)
class Trace:
    """One episode, for plots. Arrays are (steps, 5) in rad, at the start of each step."""

    time: Floats  # (steps,) s from the start of the path
    target: Floats
    angle: Floats  # true
    reading: Floats
    goal: Floats
    estimate: Floats
    w: Floats
    true_w: Floats


@dataclass(frozen=True)
class Rollout:
    """Arrays are (steps, episodes, 5). Row k is the moment at which goal k was chosen.

    `target`, `angle` and `reading` have one more row, for the end of the last step.
    """

    episodes: Episodes
    target: Floats  # rad
    angle: Floats  # rad, true
    reading: Ticks
    goal: Ticks
    estimate: Floats  # rad, the observer's angle
    forecast: Floats  # rad, of the angle at the end of the step, from the estimate 100 ms before
    w: Floats  # rad, the observer's missing torque for the coming step
    true_w: Floats  # rad, what the model did miss in it
    seconds: float  # spent in the controller

    @property
    def error(self) -> Floats:
        """True angle minus target at the end of each scored step, in rad."""
        return (self.angle - self.target)[self.episodes.lead_in + 1 :]

    def trace(self, episode: int) -> Trace:
        rows = np.s_[: self.episodes.lengths[episode], episode]
        target, angle, *observed = (
            each[rows].copy()
            for each in (self.target, self.angle, self.estimate, self.w, self.true_w)
        )
        time = self.episodes.time[episode, : len(target)]
        reading, goal = self.reading[rows] * TICK, self.goal[rows] * TICK
        return Trace(time, target, angle, reading, goal, *observed)


def run_episodes(
    controller: Controller,
    episodes: Episodes,
    engine: str = "mujoco",
    preview_s: float | None = None,
) -> Rollout:
    """Run every episode at once. The controller sees `preview_s` ahead, or all it can use."""
    sim, dt, steps = Simulation(episodes, engine), episodes.dt, episodes.steps
    rows = preview_rows(dt, episodes.nominal["dead_time"].max())
    if preview_s is not None:
        rows = min(rows, 1 + int(preview_s / dt + 1e-9))
    shape = len(episodes), JOINTS
    angle, reading = np.empty((steps + 1, *shape)), np.empty((steps + 1, *shape), np.int64)
    goal, seconds = np.empty((steps, *shape), np.int64), np.empty(steps)
    estimate, w, true_w, ahead = np.full((4, steps, *shape), np.nan)
    forecaster = Forecaster(dt)

    controller.reset()
    angle[0], reading[0] = sim.angle, sim.reading
    for k in range(steps):
        preview, speed = sim.preview(rows), sim.speed.copy()
        started = time.perf_counter()
        wanted = controller.step(sim.reading, preview, sim.goal)
        seconds[k] = time.perf_counter() - started
        sim.step(wanted)

        model, sent = controller.model, sim.goal * TICK
        angle[k + 1], reading[k + 1], goal[k] = sim.angle, sim.reading, sim.goal
        estimate[k], w[k] = controller.estimate.angle, controller.estimate.w[..., 0]
        ahead[k] = forecaster.add(model, controller.estimate, sent)
        true_w[k] = missing_torque(model.joints, model.course, sent, angle[k], speed, sim.angle)
        if isinstance(controller.observer, Oracle):
            controller.observer.reveal(sim.angle, sim.speed, true_w[k])

    target = episodes.targets[:, : steps + 1].transpose(1, 0, 2)
    # The median leaves out compiling, and the moments when the machine was busy.
    spent = float(np.median(seconds)) * steps
    return Rollout(episodes, target, angle, reading, goal, estimate, ahead, w, true_w, spent)

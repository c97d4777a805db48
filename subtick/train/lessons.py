"""Closed-loop lessons: run the real planner and plant, and give the loss a linear backward pass.

Every quantity in the loss is its true value plus `slope · (outputs − outputs.detach())`: the
second term is zero, but carries the gradient.
"""

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from subtick.arm.ticks import GOAL_REACH, MRAD, TICK, Floats
from subtick.baselines.controller import Controller
from subtick.baselines.forecast import Forecaster
from subtick.baselines.mpc import Mpc
from subtick.envs.episodes import Episodes
from subtick.envs.simulation import Simulation
from subtick.learned.observer import LearnedObserver
from subtick.learned.outputs import pull_back
from subtick.train.config import Config
from subtick.train.sensitivity import angle_slopes, forecast_slopes, goal_slopes

_DROPPED_READS = 0.004  # share of steps


class Lesson(NamedTuple):
    """One window of steps: its loss, and what to log of it."""

    loss: Tensor
    arm_steps: int
    figures: dict[str, float]


class Tape:
    """A window's network outputs, with the slopes by them of a few quantities."""

    def __init__(self, controller: Controller, slopes: list[Floats]) -> None:
        """Each of `slopes` is (arms, 5, 2 + steps), by the estimate's angle, speed and w."""
        self.observer = cast(LearnedObserver, controller.observer)
        self._slopes = np.stack(slopes, axis=2) / MRAD
        self._outputs: list[Tensor] = []
        self._pulled: list[np.ndarray] = []

    def record(self) -> None:
        observer, outputs = self.observer, self.observer.outputs
        self._outputs.append(outputs)
        course, values = observer.model.course, outputs.detach().numpy()
        self._pulled.append(pull_back(course, observer.knots, values, self._slopes))

    def cut(self) -> tuple[Tensor, ...]:
        """End the window. Returns each quantity's carrier of gradient, (steps, arms, 5) in mrad."""
        outputs, pulled = torch.stack(self._outputs), torch.from_numpy(np.array(self._pulled))
        self._outputs, self._pulled = [], []
        self.observer.change_state(Tensor.detach)
        return (pulled * (outputs - outputs.detach())[..., None, :]).sum(-1).unbind(-1)


def in_mrad(rows: list[Floats]) -> Tensor:
    return torch.from_numpy((np.array(rows) / MRAD).astype(np.float32))


def soft_rms(errors: Tensor, floor: float) -> Tensor:
    """The mean over arms of each one's RMS in (steps, arms, 5), so that no hard arm rules."""
    return (errors.square().mean(dim=(0, 2)) + floor**2).sqrt().mean()


def forecast_loss(errors: Tensor, carrier: Tensor, lead: int) -> Tensor:
    """`errors` come `lead` − 1 steps after the estimates that `carrier` belongs to."""
    return soft_rms(errors[lead - 1 :] + carrier[: len(carrier) - lead + 1], 0.3)


def closed_loop_lessons(
    controller: Controller,
    episodes: Episodes,
    config: Config,
    window: int,
    rows: int,
    rng: np.random.Generator,
) -> Iterator[Lesson]:
    """Fly `episodes` to their end, `window` steps a lesson, with `rows` of preview."""
    sim, forecaster = Simulation(episodes), Forecaster(episodes.dt)
    wanted = controller.step(sim.reading, sim.preview(rows))
    model, planner = controller.model, cast(Mpc, controller.planner)
    by_angle = np.broadcast_to(np.eye(2 + model.steps)[0], (*sim.angle.shape, 2 + model.steps))
    by_goal = goal_slopes(model, planner.settings._asdict())
    tape = Tape(controller, [by_goal, by_angle, forecast_slopes(model)])
    response = torch.from_numpy(angle_slopes(model, window).astype(np.float32))

    for start in range(0, episodes.steps - window + 1, window):
        error, offset, misjudged, misforecast, free = [], [], [], [], []
        for k in range(start, start + window):
            if k:
                reading = None if rng.random() < _DROPPED_READS else sim.reading
                wanted = controller.step(reading, sim.preview(rows), sim.goal)
            tape.record()
            misjudged.append(controller.estimate.angle - sim.angle)
            free.append(~planner.gate.overrode & (np.abs(wanted - sim.reading) < GOAL_REACH))
            sim.step(wanted)
            sent = sim.goal * TICK
            error.append(sim.angle - episodes.targets[:, k + 1])
            offset.append(sent - episodes.targets[:, k])
            misforecast.append(forecaster.add(model, controller.estimate, sent) - sim.angle)

        goal, angle, forecast = tape.cut()
        # Where the gate or a limit overrode the goal, the network had no say in it.
        goal = goal * torch.from_numpy(np.array(free))
        errors = in_mrad(error) + torch.einsum("ajts,saj->taj", response, goal)
        # Errors in the lead-in are not scored; the estimate is taught there all the same.
        scored = torch.arange(start, start + window)[:, None, None] >= episodes.lead_in - 2
        terms = {
            "tracking": soft_rms(errors * scored, 0.2),
            "jitter": soft_rms((in_mrad(offset) + goal).diff(dim=0), 3.0),
            "angle": soft_rms(in_mrad(misjudged) + angle, 0.1),
            "forecast": forecast_loss(in_mrad(misforecast), forecast, forecaster.lead),
        }
        loss = terms["tracking"] + config.jitter_weight * terms["jitter"]
        loss = loss + config.angle_weight * terms["angle"]
        loss = loss + config.forecast_weight * terms["forecast"]
        figures = {f"loss/{name}": term.item() for name, term in terms.items()}
        yield Lesson(loss, window * len(episodes), figures)

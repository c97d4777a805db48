"""Lessons: a window of steps with the real planner and plant, or of a log, and its loss.

Most of the loss asks the network to be a good observer: to know the angle, and to make the model
forecast it. Closed-loop data keeps that true of the goals that its own estimates lead to. The
tracking error gives a much noisier gradient, so it has less weight, and none on holds, where a
stuck joint does not answer as the linear slopes promise.
"""

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from subtick.arm.units import GOAL_REACH, TICK
from subtick.arrays import Ticks
from subtick.baselines.planners.mpc import Mpc
from subtick.control.controller import Controller
from subtick.control.forecast import FORECAST_S, Forecaster
from subtick.envs.episodes import Episodes
from subtick.envs.simulation import Simulation
from subtick.sysid.replay_batch import ReplayBatch
from subtick.train.config import Config
from subtick.train.sensitivity import LinearLoop, forecast_slopes
from subtick.train.surrogate import SurrogateGradient, in_mrad

_AHEAD_S = (FORECAST_S / 3, FORECAST_S * 2 / 3, FORECAST_S)
_DROPPED_READS = 0.004  # share of steps
_MOVING = 0.02  # rad/s of the target, from which the tracking error has its full gradient


class WindowLoss(NamedTuple):
    loss: Tensor
    arm_steps: int
    figures: dict[str, float]  # for TensorBoard


def _soft_rms(errors: Tensor, floor: float) -> Tensor:
    """The mean over arms of each one's RMS in (steps, arms, 5), in which no hard arm rules.

    It is quadratic below `floor`, and logarithmic far above it.
    """
    each, knee = (errors.square().mean(dim=(0, 2)) + floor**2).sqrt(), 10 * floor
    return knee * (each / knee).log1p().mean()


def _forecast_loss(
    misses: list, carriers: Tensor, forecasters: list[Forecaster], counts: Tensor | None = None
) -> Tensor:
    """A miss (steps, forecasters, arms, 5) shows `lead` − 1 steps after the estimate it is from."""
    losses = []
    for miss, carrier, each in zip(in_mrad(misses).unbind(1), carriers, forecasters, strict=True):
        late = each.lead - 1
        errors = miss[late:] + carrier[: len(carrier) - late]
        losses.append(_soft_rms(errors if counts is None else errors * counts[late:], 0.3))
    return torch.stack(losses).mean()


def closed_loop_losses(
    controller: Controller,
    episodes: Episodes,
    config: Config,
    window: int,
    rows: int,
    rng: np.random.Generator,
) -> Iterator[WindowLoss]:
    """Fly `episodes` to their end, `window` steps a lesson, with `rows` of preview."""
    sim, forecasters = Simulation(episodes), [Forecaster(episodes.dt, s) for s in _AHEAD_S]
    wanted = controller.step(sim.reading, sim.preview(rows))
    model, planner = controller.model, cast(Mpc, controller.planner)
    loop = LinearLoop(model, planner.settings._asdict())
    leads = [0, *(each.lead for each in forecasters)]
    surrogate = SurrogateGradient(
        controller, [loop.goal_slopes(), *(forecast_slopes(model, n) for n in leads)]
    )
    responses = torch.from_numpy(loop.responses(window).astype(np.float32))
    targets = episodes.targets.transpose(1, 0, 2)
    moving = torch.from_numpy(np.abs(np.diff(targets, axis=0)) / episodes.dt / _MOVING).float()

    for start in range(0, episodes.steps - window + 1, window):
        error, offset, misjudged, misses, free = [], [], [], [], []
        for k in range(start, start + window):
            if k:
                reading = None if rng.random() < _DROPPED_READS else sim.reading
                wanted = controller.step(reading, sim.preview(rows), sim.goal)
            surrogate.record()
            misjudged.append(controller.estimate.angle - sim.angle)
            free.append(~planner.gate.overrode & (np.abs(wanted - sim.reading) < GOAL_REACH))
            sim.step(wanted)
            sent = sim.goal * TICK
            error.append(sim.angle - targets[k + 1])
            offset.append(sent - targets[k])
            misses.append(
                [f.add(model, controller.estimate, sent) - sim.angle for f in forecasters]
            )

        carriers = surrogate.cut()
        # Where the gate or a limit overrode the goal, the network had no say in it.
        nudge = carriers[0] * torch.from_numpy(np.array(free))
        angle, goal = torch.einsum("rajts,saj->rtaj", responses, nudge)
        angle = angle * moving[start : start + window].clamp(max=1)
        terms = {
            "tracking": _soft_rms(in_mrad(error) + angle, 0.2),
            "jitter": _soft_rms((in_mrad(offset) + goal).diff(dim=0), 3.0),
            "angle": _soft_rms(in_mrad(misjudged) + carriers[1], 0.1),
            "forecast": _forecast_loss(misses, carriers[2:], forecasters),
        }
        loss = torch.stack(
            [getattr(config, f"{name}_weight") * terms[name] for name in terms]
        ).sum()
        figures = {f"loss/{name}": term.item() for name, term in terms.items()}
        yield WindowLoss(loss, window * len(episodes), figures)


def log_losses(
    controller: Controller,
    batch: ReplayBatch,
    starts: Ticks,
    config: Config,
    window: int,
    windows: int,
) -> Iterator[WindowLoss]:
    """Follow a log from each of the rows `starts`. It has no truth, so readings are forecast."""
    forecasters, misses, counts = [Forecaster(batch.dt, s) for s in _AHEAD_S], [], []
    for k, rows in enumerate(batch.play(controller, starts, window * windows)):
        model, estimate = controller.model, controller.estimate
        if k == 0:
            surrogate = SurrogateGradient(
                controller, [forecast_slopes(model, each.lead) for each in forecasters]
            )
        surrogate.record()
        reading, measured = batch.after(rows)
        misses.append([f.add(model, estimate, batch.goal[rows]) - reading for f in forecasters])
        counts.append(measured[:, None])
        if len(misses) == window:
            loss = _forecast_loss(
                misses, surrogate.cut(), forecasters, torch.from_numpy(np.array(counts))
            )
            misses, counts = [], []
            if k >= window:  # the first window starts in mid-motion, as if at rest
                figures = {"loss/log_forecast": loss.item()}
                yield WindowLoss(config.forecast_weight * loss, window * len(rows), figures)

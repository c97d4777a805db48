"""The loss of one window of steps: with the real planner and plant in the loop, or along a log.

The loss asks the network to be a good observer: to know the angle and the hidden constants, and to
make the model forecast the angle. It also asks that the planner then send what the teacher would.
The tracking error gives a much noisier gradient, so it has less weight, and none on holds, where a
stuck joint does not answer as the linear slopes promise.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from subtick.arm.units import GOAL_REACH, TICK
from subtick.arrays import Records, Ticks
from subtick.baselines.planners.mpc import Mpc
from subtick.control.controller import Controller
from subtick.control.forecast import FORECAST_S, Forecaster, lead_steps
from subtick.envs.episodes import Episodes
from subtick.envs.simulation import Simulation
from subtick.errors import InputError
from subtick.eval.truth import true_state
from subtick.learned.outputs import HIDDEN_OUTPUTS, HIDDEN_STATES, HIDDEN_UNITS
from subtick.plugins import import_function
from subtick.sysid.replay_batch import ReplayBatch
from subtick.train.config import Config
from subtick.train.sensitivity import LinearLoop, forecast_slopes
from subtick.train.surrogate import SurrogateGradient, as_tensor
from subtick.train.teacher import Teacher

_AHEAD_S = (FORECAST_S / 3, FORECAST_S * 2 / 3, FORECAST_S)
DROPPED_READS = 0.004  # share of steps
_MOVING = 0.02  # rad/s of the target, from which the tracking error has its full gradient


@dataclass(frozen=True)
class Window:
    """What a loss of your own sees. Tensors are (steps, arms, 5); angles are in mrad.

    Attributes:
        estimate_error: the estimated angle minus the true one. It has a gradient, if the network is
            an observer.
        tracking_error: the true angle minus the target, after each step. It has a gradient, that
            of a stand-in for the arm.
        outputs: each of the network's outputs by name, your `extra_outputs` among them.
        angle: the true angle.
        speed: the true speed, in mrad/s.
        target: the target.
        reading: the encoder's reading.
        servos: the true parameters, as a structured array (arms, 5): `servos["backlash"]`.
    """

    estimate_error: Tensor
    tracking_error: Tensor
    outputs: dict[str, Tensor]
    angle: Tensor
    speed: Tensor
    target: Tensor
    reading: Tensor
    servos: Records


class WindowLoss(NamedTuple):
    loss: Tensor
    arm_steps: int
    figures: dict[str, float]  # for TensorBoard


def soft_rms(errors: Tensor, floor: float) -> Tensor:
    """The mean over arms of each one's RMS in (steps, arms, 5), in which no hard arm rules.

    It is quadratic below `floor`, and logarithmic far above it.
    """
    each, knee = (errors.square().mean(dim=(0, 2)) + floor**2).sqrt(), 10 * floor
    return knee * (each / knee).log1p().mean()


def forecast_loss(misses: Tensor, slopes: Iterable[Tensor], delays: list[int]) -> Tensor:
    """Each of the n `misses` (steps, n, arms, 5) shows its delay in steps after its estimate."""
    losses = []
    for miss, slope, delay in zip(misses.unbind(1), slopes, delays, strict=True):
        errors = miss[delay:]
        losses.append(soft_rms(errors.nan_to_num() + slope[: len(errors)] * ~errors.isnan(), 0.3))
    return torch.stack(losses).mean()


def closed_loop_losses(
    controller: Controller,
    episodes: Episodes,
    config: Config,
    window: int,
    rng: np.random.Generator,
) -> Iterator[WindowLoss]:
    """Run `episodes` to their end, with a loss for each `window` steps."""
    sim, leads = Simulation(episodes), [lead_steps(episodes.dt, ahead) for ahead in _AHEAD_S]
    wanted, delays = controller.step(sim.reading, sim.preview()), [lead - 1 for lead in leads]
    model, planner = controller.model, cast(Mpc, controller.planner)
    loop, forecaster = LinearLoop(model, planner.settings._asdict()), Forecaster(model)
    slopes = [loop.goal_slopes(), *(forecast_slopes(model, lead) for lead in (0, *leads))]
    surrogate, responses = (
        SurrogateGradient(controller, slopes),
        as_tensor(loop.responses(window), 1),
    )
    teacher = Teacher(sim, planner.settings._asdict())
    targets = episodes.targets.transpose(1, 0, 2)
    moving = as_tensor(np.abs(np.diff(targets, axis=0)) / episodes.dt, _MOVING).clamp(max=1)
    # Noisy or missing actions, not the observer, would rule the tracking error.
    moving *= episodes.preview_s is None and not episodes.world["chunk_s"].any()

    for start in range(0, episodes.steps - window + 1, window):
        rows, steps = defaultdict(list), slice(start, start + window)
        for k in range(start, start + window):
            if k:
                reading = None if rng.random() < DROPPED_READS else sim.reading
                wanted = controller.step(reading, sim.preview(), sim.goal)
            surrogate.record()
            advised, truth = teacher.advise(), true_state(sim, model)
            rows["angle"].append(sim.angle.copy())
            rows["speed"].append(sim.speed.copy())
            rows["reading"].append(sim.reading * TICK)
            rows["misjudged"].append(controller.estimate.angle - sim.angle)
            rows["hidden"].append((model.state - truth)[..., HIDDEN_STATES])
            rows["free"].append(~planner.gate.parked & (np.abs(wanted - sim.reading) < GOAL_REACH))
            rows["advice"].append(wanted * TICK - advised)
            sim.step(wanted)
            rows["error"].append(sim.angle - targets[k + 1])
            rows["offset"].append(sim.goal * TICK - targets[k])
            forecasts = forecaster.add(controller.estimate.w, sim.goal * TICK)
            rows["misses"].append(forecasts[delays] - sim.angle)

        (to_goal, to_angle, *to_forecasts), corrections, outputs = surrogate.cut()
        # Where the gate or a limit overrode the goal, the network had no say in it.
        free = as_tensor(rows["free"], 1)
        nudge = to_goal * free
        angle, goal = torch.einsum("rajts,saj->rtaj", responses, nudge) * moving[steps]
        tracking = as_tensor(rows["error"]) + angle
        misjudged = as_tensor(rows["misjudged"]) + to_angle
        terms = {
            "advice": soft_rms((as_tensor(rows["advice"]) * free + nudge) / 3, 0.5),
            "tracking": soft_rms(tracking, 0.2),
            "jitter": soft_rms((as_tensor(rows["offset"]) + goal).diff(dim=0), 3.0),
            "angle": soft_rms(misjudged, 0.1),
            "forecast": forecast_loss(as_tensor(rows["misses"]), to_forecasts, delays),
            "hidden": _hidden_loss(as_tensor(rows["hidden"] / HIDDEN_UNITS, 1), corrections),
        }
        loss = sum(getattr(config, f"{name}_weight") * term for name, term in terms.items())
        if config.loss:
            true = {name: as_tensor(rows[name]) for name in ("angle", "speed", "reading")}
            true["target"] = as_tensor(targets[steps])
            seen = Window(misjudged, tracking, outputs, servos=episodes.servos, **true)
            terms["own"] = own_loss(config.loss, seen)
            loss += terms["own"]
        figures = {f"loss/{name}": term.item() for name, term in terms.items()}
        yield WindowLoss(cast(Tensor, loss), window * len(episodes), figures)


def _hidden_loss(errors: Tensor, corrections: dict[str, Tensor]) -> Tensor:
    """Of the hidden states' `errors` (steps, arms, 5, n), each in the unit of its output."""
    named = zip(HIDDEN_OUTPUTS, errors.unbind(-1), strict=True)
    terms = [
        soft_rms(error + corrections[name], 0.3) for name, error in named if name in corrections
    ]
    return torch.stack(terms).mean() if terms else torch.zeros(())


def own_loss(name: str, window: Window) -> Tensor:
    term = import_function(name)(window)
    if not isinstance(term, Tensor) or term.ndim or not term.requires_grad:
        raise InputError(
            f"{name}(window) must return one number as a tensor, made from the window's "
            "estimate_error, tracking_error or outputs"
        )
    return term


def log_losses(
    controller: Controller,
    log: ReplayBatch,
    starts: Ticks,
    config: Config,
    window: int,
    windows: int,
) -> Iterator[WindowLoss]:
    """Follow a log from each of the rows `starts`. It has no truth, so readings are forecast."""
    leads, misses = [lead_steps(log.dt, ahead) for ahead in _AHEAD_S], []
    for k, rows in enumerate(log.play(controller, starts, window * windows)):
        model = controller.model
        if k == 0:
            surrogate = SurrogateGradient(controller, [forecast_slopes(model, n) for n in leads])
        surrogate.record()
        misses.append(log.misses(controller, rows)[np.subtract(leads, 1)])
        if len(misses) == window:
            loss = forecast_loss(as_tensor(misses), surrogate.cut().quantities, [0] * len(leads))
            misses = []
            if k >= window:  # the first window starts in mid-motion, as if at rest
                figures = {"loss/log_forecast": loss.item()}
                yield WindowLoss(config.forecast_weight * loss, window * len(rows), figures)

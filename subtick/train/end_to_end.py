"""The loss of one window of steps in which a network steers the arm by itself.

Each quantity is its true value plus a zero that carries the gradient. Those zeros go from the
joint's state to the features, through the network to the goal, and by `JointSlopes` to the next
state.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, minimum_filter1d
from torch import Tensor, nn

from subtick.arm.parameters import max_accel, stiffness
from subtick.arm.units import GOAL_REACH, MRAD, TICK
from subtick.arrays import Floats, Mask
from subtick.control.controller import Controller
from subtick.control.dynamics import USUAL_ACCEL
from subtick.envs.episodes import Episodes
from subtick.envs.simulation import Simulation
from subtick.learned.planner import OUTPUTS, SIDE_OUTPUTS, SLOPES, NetworkPlanner
from subtick.learned.planner_features import FEATURES
from subtick.train.config import Config
from subtick.train.joint_slopes import STATES, JointSlopes, TrueSteps
from subtick.train.losses import DROPPED_READS, Window, WindowLoss, own_loss
from subtick.train.surrogate import as_tensor

_GOAL_NOISE = 0.0008  # rad, on every other arm, so that the model sees what other goals would do
_STEEPEST = 5.0  # times the slope of a large error's loss in one step of 1/30 s
_FLOOR = 8.0  # mrad², below which a joint's loss is about quadratic
_SHORT_PREVIEW_S = 0.07
_OVERSHOOT_FREE = 6.0  # mrad
_RATED_PUSH = 0.4  # kg: the weight of 250 g, and the friction that it adds


class _Zeros:
    """The zeros that carry the gradient of a batch's state and past goals, (arms, 5, n)."""

    def __init__(
        self, planner: NetworkPlanner, true: TrueSteps, model: JointSlopes, window: int
    ) -> None:
        self._planner, self._true, self._model = planner, true, model
        goals = [f"goal_{age}" for age in range(1, max(true.dead_steps.max() + 2, 4))]
        names = [*STATES, "angle_1", "angle_2", *goals]
        self.zeros = torch.zeros(*true.dead_steps.shape, len(names))

        taken = [FEATURES.get(name) for name in planner.runner.feature_names]
        self._to_features = torch.tensor(
            [[f.slopes.get(name, 0) / f.unit if f else 0.0 for f in taken] for name in names]
        )
        self._steering = torch.tensor([names.index(name) for name in SLOPES[len(OUTPUTS) :]])
        self._slopes = [SLOPES.index(n) for n in (*planner.runner.given, *SLOPES[len(OUTPUTS) :])]
        # Once a goal is put before them, the one of age n is at `first_goal` + n.
        self._first_goal = names.index("goal_1")
        acting = self._first_goal + true.dead_steps[..., None] + [0, 1]
        states = np.broadcast_to(np.arange(len(STATES)), (*acting.shape[:2], len(STATES)))
        self._carried = torch.from_numpy(np.dstack([states, acting]))
        # The most slope that the loss may have by each, so that no unstable joint rules an update.
        per_rad = (
            _STEEPEST / MRAD / (true.dead_steps.size * window * 30 * float(true.sim.episodes.dt))
        )
        self._steepest = torch.tensor([per_rad / (30 if "speed" in name else 1) for name in names])

    def features(self, values: Tensor) -> Tensor:
        return torch.addcmul(values, self.zeros @ self._to_features, _asinh_slope(values))

    def goal(self, free: Mask) -> Tensor:
        """Of the goal that the planner has just chosen, where that was `free` to be sent."""
        outputs = self._planner.runner.outputs[..., : len(self._planner.runner.given)]
        zeros = torch.cat([outputs - outputs.detach(), self.zeros[..., self._steering]], dim=-1)
        slopes = self._planner.slopes[..., self._slopes] * free[..., None]
        return (zeros * torch.from_numpy(slopes)).sum(dim=-1, keepdim=True)

    def step(self, goal: Tensor, inputs: Tensor) -> Tensor:
        """Go through a step of the plant; returns the zero of the angle at its end."""
        state, angles, goals = self.zeros.split([len(STATES), 2, self._goal_count], dim=-1)
        carried = torch.cat([state, angles, goal, goals], dim=-1).gather(-1, self._carried)
        inputs = torch.addcmul(inputs, carried @ self._true.input_slopes, _asinh_slope(inputs))
        results = self._model(inputs)
        slopes = self._true.units / _asinh_slope(results.detach().clamp(-4, 4))
        after = torch.addcmul(
            carried @ self._true.origin_slopes, results - results.detach(), slopes
        )
        self.zeros = torch.cat([after, state[..., :1], angles[..., :1], goal, goals[..., :-1]], -1)
        self.zeros.register_hook(partial(torch.clamp, min=-self._steepest, max=self._steepest))
        return after[..., 0]

    @property
    def _goal_count(self) -> int:
        return self.zeros.shape[-1] - self._first_goal


def _asinh_slope(values: Tensor) -> Tensor:
    return torch.from_numpy(1 / np.cosh(values.numpy()))


def end_to_end_losses(
    slopes: JointSlopes,
    controller: Controller,
    episodes: Episodes,
    config: Config,
    window: int,
    rng: np.random.Generator,
) -> Iterator[WindowLoss]:
    """Run `episodes` to their end, with a loss for each `window` steps."""
    sim, path = Simulation(episodes), _Path(episodes)
    wanted = controller.step(sim.reading, sim.preview())
    model, planner = controller.model, cast(NetworkPlanner, controller.planner)
    link_inertia = model.joints["inertia"] * model.joints["stiffness"]
    true = TrueSteps(sim, link_inertia - model.joints["rotor_inertia"])
    # The policy's loss must not teach the model, so a twin carries the gradient.
    twin = JointSlopes().requires_grad_(False)
    zeros = _Zeros(planner, true, twin, window)
    planner.runner.gradient = zeros.features
    noise = _GOAL_NOISE * (np.arange(len(episodes)) % 2)[:, None]

    for start in range(0, episodes.steps - window + 1, window):
        twin.load_state_dict(slopes.state_dict())
        rows: dict[str, list[NDArray[Any]]] = defaultdict(list)
        kept: dict[str, list[Tensor]] = defaultdict(list)
        steps = slice(start, start + window)
        first_goal = sim.goal * TICK
        for k in range(start, start + window):
            if k:
                reading = None if rng.random() < DROPPED_READS else sim.reading
                wanted = controller.step(reading, sim.preview(), sim.goal)
            goal = zeros.goal(np.abs(wanted - sim.reading) < GOAL_REACH)
            now = model.course[..., 0]
            rows["state"].append(true.state)
            rows["payload"].append(true.payload)
            rows["reading"].append(sim.reading * TICK)
            rows["estimate"].append(controller.estimate.angle.copy())
            rows["rough"].append(model.reference.rough.copy())
            rows["sag"].append(np.stack([now["sag"], now["payload_sag"]]))
            reach = (sim.reading + np.reshape([-GOAL_REACH, GOAL_REACH], (2, 1, 1))) * TICK
            rows["goal"].append(controller.wanted.clip(*reach))
            shaken = noise * (path.calm_s[k] == 0) * rng.standard_normal(wanted.shape)
            sim.step(np.rint((rows["goal"][-1] + shaken) / TICK).astype(np.int64))
            rows["sent"].append(sim.goal * TICK)
            rows["angle"].append(sim.angle.copy())
            rows["pressed"].append(sim.contact_force[:, None] > 0)
            inputs, results = true.follow()
            kept["angle"].append(zeros.step(goal, inputs))
            kept["goal"].append(goal)
            kept["outputs"].append(planner.runner.outputs)
            if k % 2:
                kept["inputs"].append(inputs)
                kept["results"].append(results)
        zeros.zeros = zeros.zeros.detach()
        planner.runner.detach()

        seen = {name: np.array(each) for name, each in rows.items()}
        seen["sent"] = np.concatenate([first_goal[None], seen["sent"][:-1]])
        angle, goal, outputs = (torch.stack(kept[name]) for name in ("angle", "goal", "outputs"))
        named = dict(zip(planner.runner.output_names, outputs.unbind(-1), strict=True))
        error = as_tensor(seen["angle"] - path.target[1:][steps]) + angle / MRAD
        terms = _terms(config, episodes, path, steps, seen, error, goal[..., 0] / MRAD)
        terms["hidden"] = _side_loss(episodes, seen, named)
        loss = sum(getattr(config, f"{name}_weight") * term for name, term in terms.items())
        if config.loss:
            now, speed = seen["state"][..., 0], seen["state"][..., 1]
            true_values = {"angle": now, "speed": speed, "reading": seen["reading"]}
            known = {name: as_tensor(each) for name, each in true_values.items()}
            known["target"], misjudged = as_tensor(path.target[steps]), seen["estimate"] - now
            whole = Window(as_tensor(misjudged), error, named, servos=episodes.servos, **known)
            terms["own"] = own_loss(config.loss, whole)
            loss += terms["own"]
        terms["slopes"] = slopes.loss(torch.stack(kept["inputs"]), torch.stack(kept["results"]))
        figures = {f"loss/{name}": term.item() for name, term in terms.items()}
        yield WindowLoss(loss + terms["slopes"], window * len(episodes), figures)


class _Path:
    """What the loss needs of the true targets. Each array is (steps, arms, 5) or broadcasts."""

    def __init__(self, episodes: Episodes) -> None:
        dt, time, world = episodes.dt, episodes.time.T, episodes.world
        target = self.target = episodes.targets.transpose(1, 0, 2)
        before, after = round(0.6 / dt), round(0.25 / dt)
        span = {"size": before + after + 1, "axis": 0, "origin": (before - after) // 2}
        self.lowest = minimum_filter1d(target, **span)
        self.highest = maximum_filter1d(target, **span)

        def lately(start: Floats, end: Floats) -> Mask:
            return (start <= time) & (time < end + 0.4)

        busy = (self.highest > self.lowest).any(axis=2) | (time < 0)
        for moment in world["pick_up"], world["put_down"]:
            busy |= lately(moment, moment + 0.2) & (world["payload"] > 0)
        for kind in "push", "press":
            busy |= lately(world[f"{kind}_from"], world[f"{kind}_until"])
        step = np.arange(len(target))[:, None]
        self.calm_s = (step - np.maximum.accumulate(step * busy))[..., None] * dt


def _terms(
    config: Config,
    episodes: Episodes,
    path: _Path,
    steps: slice,
    seen: dict[str, Floats],
    error: Tensor,
    goal: Tensor,
) -> dict[str, Tensor]:
    """From the `error` in mrad at the end of each step, and the zeros of the `goal`."""
    dt, target, ends = episodes.dt, path.target[steps], path.target[1:][steps]
    free, rough = 1 - as_tensor(seen["pressed"], 1), as_tensor(seen["rough"], 1)
    offset = as_tensor(seen["goal"] - target) + goal
    span = max(round(1 / (30 * dt)), 1)  # steps in 1/30 s, over which the score takes acceleration
    jitter = config.jitter_weight * offset.diff(dim=0).square().mean(dim=0) / (30 * dt)
    if episodes.rows * dt < _SHORT_PREVIEW_S:
        # This has an exact gradient. That of acceleration is too noisy to bear as much weight.
        lurch = (offset[span:] - offset[:-span]) / (30 * span * dt)
        jitter = jitter + config.forecast_jitter_weight * lurch.square().mean(dim=0)

    def accel(angle: Tensor) -> Tensor:
        return (angle[2 * span :] - 2 * angle[span:-span] + angle[: -2 * span]) / (span * dt) ** 2

    planned = accel(as_tensor(ends - ends[0], 1))
    shake = accel(error * MRAD) + planned - planned.clamp(-10, 10) * (1 - rough[span:-span])
    cost = config.accel_weight + config.rough_accel_weight * rough[span:-span] ** 2
    shake = (cost * shake.square()).mean(dim=0)

    # Under a hand, the error counts for nothing, and a push beyond a payload's counts instead.
    sag, per_kg = as_tensor(seen["sag"]).unbind(1)
    push = ((offset - sag).abs() - _RATED_PUSH * per_kg.abs() - 30).relu()
    squares = torch.lerp(push, error, free).square().mean(dim=0)
    squares = squares + jitter + shake

    above = error - as_tensor(path.highest[1:][steps] - ends)
    below = as_tensor(path.lowest[1:][steps] - ends) - error
    overshoot = (torch.maximum(above, below) - _OVERSHOOT_FREE).relu() * free

    calm_s = as_tensor(path.calm_s[steps], 1)
    move = as_tensor(seen["goal"] - seen["sent"]) + goal - _delayed(goal)
    fidget = ((move.square() + 0.25).sqrt() - 0.5).log1p() * (calm_s / 2).clamp(max=1) ** 2
    # A joint that is parked on the push that freed it heats its motor for nothing.
    angle = _delayed(error - error.detach())
    motor = as_tensor(seen["goal"] - seen["state"][..., 0]) + goal - angle
    weight = sag + per_kg * as_tensor(seen["payload"], 1)[..., None]
    strain = (motor.abs() - 0.6 * weight.abs()) * as_tensor(stiffness(episodes.servos), 1e3)
    strain = (strain - 0.3).relu() * (calm_s > 0)
    return {
        "tracking": (squares + _FLOOR).sqrt().mean(),
        "overshoot": overshoot.mean(),
        "hold": (fidget + 0.4 * strain).mean(),
    }


def _delayed(zeros: Tensor) -> Tensor:
    """Those of a step earlier. Before the window, they have no gradient."""
    return torch.cat([0 * zeros[:1], zeros[:-1]])


def _side_loss(episodes: Episodes, seen: dict[str, Floats], outputs: dict[str, Tensor]) -> Tensor:
    servos, nominal = episodes.servos, episodes.nominal
    state = dict(zip(STATES, np.moveaxis(seen["state"], -1, 0), strict=True))
    truths = np.broadcast_arrays(
        (state["angle"] - seen["estimate"]) / MRAD,
        state["slack"] / 0.004,
        state["friction"] / 0.01,
        seen["payload"][..., None] / 0.1,
        4 * np.log(stiffness(servos) / stiffness(nominal)),
        (servos["backlash"] - nominal["backlash"]) / 0.004,
        2 * np.sqrt(USUAL_ACCEL / max_accel(servos)),
        4 * (servos["load_share"] - nominal["load_share"]),
    )
    given = torch.stack([outputs[name] for name in SIDE_OUTPUTS])
    return nn.functional.smooth_l1_loss(given, as_tensor(list(truths), 1))

"""`VecEnv` wrappers that put a controller between a policy and the arm.

Their observations and actions have a row for each joint, and `EachJoint` makes each row an env.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, Self, cast

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn
from torch import nn

from subtick.arm.constants import as_records
from subtick.arm.timing import period
from subtick.arm.units import JOINTS, MRAD, TICK, to_ticks
from subtick.arrays import Floats, Mask, Records
from subtick.baselines import OBSERVERS
from subtick.control.controller import Controller
from subtick.control.model import JointModel
from subtick.control.observer import Estimate, Observer
from subtick.control.policy import ControllerPolicy, to_action
from subtick.control.settings import Values
from subtick.controllers import Recipe, make_controller
from subtick.envs.task import Observation
from subtick.errors import InputError, NotFiniteError, look_up
from subtick.learned.actor import ACTION_LIMIT, ACTIONS, spread_actions
from subtick.learned.design import Design
from subtick.learned.features import FEATURES
from subtick.learned.observer import LearnedObserver
from subtick.learned.outputs import OUTPUTS
from subtick.learned.runner import Rows


class _Replayable(VecEnvWrapper):
    """A wrapper whose two halves `evaluate` can also run around a model, without the env."""

    def for_arms(self, nominal: Records, dt: float) -> Self:
        """A copy, for arms with these nominal constants."""
        twin = object.__new__(type(self))  # SB3's wrappers cannot go through copy.copy
        vars(twin).update(vars(self))
        return twin

    def restart(self) -> None:
        """Episodes begin."""


class _Assisted(_Replayable):
    """Runs a controller beside the env, and restarts it with the episodes."""

    observation_space: spaces.Box
    action_space: spaces.Box
    aim: Floats  # (arms, 5) rad, the target at the end of the last step

    def __init__(
        self, venv: VecEnv, controller: Controller, features: int, actions: int, limit: float
    ) -> None:
        self.controller = controller
        observations = spaces.Box(-np.inf, np.inf, (JOINTS, features))
        super().__init__(venv, observations, spaces.Box(-limit, limit, (JOINTS, actions)))

    @abstractmethod
    def _look(self, observation: Observation) -> Rows:
        """Show the env's observation to the controller; returns the policy's."""

    @abstractmethod
    def _goal(self, actions: Rows) -> Floats:
        """The goal (arms, 5) in rad that the policy's actions lead to."""

    def for_arms(self, nominal: Records, dt: float) -> Self:
        twin = super().for_arms(nominal, dt)
        twin.controller = self.controller.remade(nominal, dt)
        return twin

    def restart(self) -> None:
        self.controller.reset()

    def observation(self, observation: Any) -> Rows:
        self._target = observation["target"]
        return self._look(observation)

    def action(self, actions: Rows) -> NDArray[np.float32]:
        space, actions = self.action_space, np.asarray(actions, np.float32)
        if actions.shape != (shape := (len(self._target), *space.shape)):
            raise InputError(f"expected actions of shape {shape}, got {actions.shape}")
        if not np.isfinite(actions).all():
            raise NotFiniteError("the action holds a NaN or an infinity")
        goal = self._goal(actions.clip(space.low, space.high))
        self.aim = self.controller.model.course["target"][..., 1].copy()
        return to_action(to_ticks(goal), self._target)

    def reset(self) -> Rows:
        self.restart()
        return self.observation(self.venv.reset())

    def step_async(self, actions: Rows) -> None:
        self.venv.step_async(self.action(actions))

    def step_wait(self) -> VecEnvStepReturn:
        observation, rewards, dones, infos = self.venv.step_wait()
        if dones.any():  # and so all: episodes are of one length
            ends = [info["terminal_observation"] for info in infos]
            last = self._look({name: np.stack([end[name] for end in ends]) for name in ends[0]})
            for info, rows in zip(infos, last, strict=True):
                info["terminal_observation"] = rows
            self.restart()
        return self.observation(observation), rewards, dones, infos


class ResidualAction(_Assisted):
    """An action of ±1 moves the goal of the named controller by ±`ticks`.

    A joint's observation is, each through asinh: its reading, its estimated angle and the goal,
    less the target; its estimated speed less the target's; the target's speed and acceleration; w.
    """

    _UNITS = np.array([TICK, TICK, 0.02, 0.02, 0.2, 1.0, 0.005])

    def __init__(self, venv: VecEnv, controller: str = "mpca", ticks: float = 4) -> None:
        task, self.ticks = venv.get_attr("task")[0], ticks
        made = make_controller(controller, task.constants, task.rate_hz)
        super().__init__(venv, made, len(self._UNITS), actions=1, limit=1)

    def _look(self, observation: Observation) -> Rows:
        reading = observation["reading"]
        self._base = ControllerPolicy(self.controller).goal(observation) * TICK
        (angle, speed, w), now = self.controller.estimate, self.controller.model.course[..., 0]
        offsets = [each - now["target"] for each in (reading, angle, self._base)]
        rows = np.stack([*offsets, speed - now["speed"], now["speed"], now["accel"], w[..., 0]], -1)
        return np.arcsinh(rows / self._UNITS).astype(np.float32)

    def _goal(self, actions: Rows) -> Floats:
        return self._base + actions[..., 0] * self.ticks * TICK


class ObserverAction(_Assisted):
    """The policy stands where a learned observer has its network, and `planner` does the rest.

    It sees `FEATURES`, and gives those `OUTPUTS` that `actions` names: corrections to the estimate
    of `filter`. With `alphabeta`, which has no w of its own, they are the whole disturbance.
    """

    def __init__(
        self,
        venv: VecEnv,
        planner: str = "mpc",
        filter: str = "alphabeta",
        actions: Sequence[str] = ACTIONS,
        design: Design | None = None,
    ) -> None:
        """A `design` brings its own settings and features, in place of today's."""
        task = venv.get_attr("task")[0]
        nominal, dt = as_records(task.constants), period(task.rate_hz)
        recipe = Recipe.of(f"{planner}+{filter}", observer=look_up(OBSERVERS, filter, "filter"))
        settings = (
            (design.planner_settings, design.filter_settings)
            if design
            else recipe.settings(nominal, dt)
        )
        features = design.features if design else FEATURES
        like = OBSERVERS[filter], settings[1], features, bool(design and design.smooth_model)
        make_observer = partial(_PausedObserver.around, *like)
        make_planner = partial(recipe.planner, settings=settings[0])
        controller = Controller(make_planner, make_observer, nominal, dt)
        self._spread = spread_actions(actions, len(OUTPUTS)).numpy()
        super().__init__(venv, controller, len(features), len(actions), ACTION_LIMIT)

    def _look(self, observation: Observation) -> Rows:
        reading = observation["reading"] / TICK
        self.controller.observe(reading.round(6), observation["target"], observation["goal"])
        return cast(_PausedObserver, self.controller.observer).features

    def _goal(self, actions: Rows) -> Floats:
        observer = cast(_PausedObserver, self.controller.observer)
        return self.controller.planner.plan(observer.keep(observer.apply(actions @ self._spread)))


class _PausedObserver(LearnedObserver):
    """Stops where it would call its network; `apply` goes on from there."""

    @classmethod
    def around(
        cls,
        inner: type[Observer],
        settings: Values,
        features: Sequence[str],
        smooth: bool,
        model: JointModel,
    ) -> Self:
        return cls(model, nn.Identity(), inner(model, settings), features, smooth_model=smooth)

    def keep(self, estimate: Estimate) -> Estimate:
        """Only what `apply` gives is kept: until then, the state must stay the prediction."""
        return super().keep(estimate) if estimate.angle is self.angle else estimate

    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        self.features = self.look(reading, seen)
        return Estimate(self.inner.angle, self.inner.speed, self.inner.w)


class EachJoint(_Replayable):
    """Each joint of a wrapped env as an env of its own, in the order arm by arm.

    Its reward is (1 − √(e² + 1)) / 10 of its own error e in mrad, so returns are of order one. One
    policy then learns from five times the samples, and no joint is blamed for another's error.
    """

    venv: _Assisted
    error: Floats  # (arms, 5) mrad, after the last step

    def __init__(self, venv: _Assisted) -> None:
        if not isinstance(venv, _Assisted):
            raise InputError(
                "EachJoint needs an env with a row for each joint; write "
                "EachJoint(ResidualAction(env)) or EachJoint(ObserverAction(env))"
            )
        rows = venv.observation_space, venv.action_space
        super().__init__(venv, *(spaces.Box(space.low[0], space.high[0]) for space in rows))
        self.num_envs *= JOINTS

    def reset(self) -> np.ndarray:
        return self.observation(self.venv.reset())

    def observation(self, rows: Rows) -> Rows:
        return rows.reshape(-1, rows.shape[-1])

    def action(self, actions: Rows) -> Rows:
        return actions.reshape(-1, JOINTS, actions.shape[-1])

    def step_async(self, actions: np.ndarray) -> None:
        self.venv.step_async(self.action(actions))

    def step_wait(self) -> VecEnvStepReturn:
        observation, _, dones, arm_infos = self.venv.step_wait()
        self.error = (np.array([info["true_angle"] for info in arm_infos]) - self.venv.aim) / MRAD
        rewards = (1 - np.hypot(self.error, 1, dtype=np.float32).ravel()) / 10
        if dones.any():
            ends = (row for info in arm_infos for row in info["terminal_observation"])
            infos = [{"terminal_observation": row, "TimeLimit.truncated": True} for row in ends]
        else:
            infos = [{} for _ in range(self.num_envs)]
        return self.observation(cast(Rows, observation)), rewards, dones.repeat(JOINTS), infos

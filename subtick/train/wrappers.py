"""`VecEnv` wrappers that put a controller between a policy and the arm.

Their observations and actions have a row for each joint, and `EachJoint` makes each row an env.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn
from torch import nn

from subtick.arm.constants import as_records
from subtick.arm.timing import period
from subtick.arm.units import JOINTS, MRAD, TICK, to_ticks
from subtick.arrays import Floats, Mask
from subtick.baselines.tuning import shipped_settings
from subtick.control.controller import Controller
from subtick.control.observer import Estimate
from subtick.control.policy import to_action
from subtick.control.settings import Values
from subtick.controllers import find_planner, make_controller
from subtick.envs.task import Observation
from subtick.errors import InputError, NotFiniteError, look_up
from subtick.learned.actor import ACTION_LIMIT, ACTIONS, spread_actions
from subtick.learned.design import FILTERS
from subtick.learned.features import FEATURES
from subtick.learned.observer import LearnedObserver

Rows = NDArray[np.float32]  # (arms, 5, n)


class _Assisted(VecEnvWrapper):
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

    def reset(self) -> Rows:
        self.controller.reset()
        self._observation = cast(Observation, self.venv.reset())
        return self._look(self._observation)

    def step_async(self, actions: Rows) -> None:
        space, actions = self.action_space, np.asarray(actions, np.float32)
        if actions.shape != (shape := (self.num_envs, *space.shape)):
            raise InputError(f"expected actions of shape {shape}, got {actions.shape}")
        if not np.isfinite(actions).all():
            raise NotFiniteError("the action holds a NaN or an infinity")
        goal, target = self._goal(actions.clip(space.low, space.high)), self._observation["target"]
        self.aim = target[:, 1]
        self.venv.step_async(to_action(to_ticks(goal), target))

    def step_wait(self) -> VecEnvStepReturn:
        observation, rewards, dones, infos = self.venv.step_wait()
        if dones.any():  # and so all: episodes are of one length
            ends = [info["terminal_observation"] for info in infos]
            last = self._look({name: np.stack([end[name] for end in ends]) for name in ends[0]})
            for info, rows in zip(infos, last, strict=True):
                info["terminal_observation"] = rows
            self.controller.reset()
        self._observation = cast(Observation, observation)
        return self._look(self._observation), rewards, dones, infos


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
        reading, sent = observation["reading"], to_ticks(observation["goal"])
        self._base = self.controller.step(to_ticks(reading), observation["target"], sent) * TICK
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
        settings: tuple[Values, Values] | None = None,
    ) -> None:
        """`settings` of the planner and of the filter take the place of the shipped ones."""
        task, inner = venv.get_attr("task")[0], look_up(FILTERS, filter, "filter")
        settings = settings or shipped_settings(planner, filter, task.constants, task.rate_hz)
        controller = Controller(
            partial(find_planner(planner), settings=settings[0]),
            lambda model: _PausedObserver(model, nn.Identity(), inner(model, settings[1])),
            as_records(task.constants),
            period(task.rate_hz),
        )
        self._spread = spread_actions(actions).numpy()
        super().__init__(venv, controller, len(FEATURES), len(actions), ACTION_LIMIT)

    def _look(self, observation: Observation) -> Rows:
        reading = to_ticks(observation["reading"])
        self.controller.observe(reading, observation["target"], observation["goal"])
        return cast(_PausedObserver, self.controller.observer).features

    def _goal(self, actions: Rows) -> Floats:
        estimate = cast(_PausedObserver, self.controller.observer).apply(actions @ self._spread)
        return self.controller.planner.plan(estimate)


class _PausedObserver(LearnedObserver):
    """Stops where it would call its network; `apply` goes on from there."""

    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        self.features = self.look(reading, seen)
        return Estimate(self.inner.angle, self.inner.speed, self.inner.w)


class EachJoint(VecEnvWrapper):
    """Each joint of a wrapped env as an env of its own, in the order arm by arm.

    Its reward is (1 − √(e² + 1)) / 10 of its own error e in mrad, so returns are of order one. One
    policy then learns from five times the samples, and no joint is blamed for another's error.
    """

    venv: _Assisted
    error: Floats  # (arms, 5) mrad, after the last step

    def __init__(self, venv: _Assisted) -> None:
        rows = venv.observation_space, venv.action_space
        super().__init__(venv, *(spaces.Box(space.low[0], space.high[0]) for space in rows))
        self.num_envs *= JOINTS

    def reset(self) -> np.ndarray:
        return self.venv.reset().reshape(self.num_envs, -1)

    def step_async(self, actions: np.ndarray) -> None:
        self.venv.step_async(actions.reshape(self.venv.num_envs, JOINTS, -1))

    def step_wait(self) -> VecEnvStepReturn:
        observation, _, dones, arm_infos = self.venv.step_wait()
        self.error = (np.array([info["true_angle"] for info in arm_infos]) - self.venv.aim) / MRAD
        rewards = (1 - np.hypot(self.error, 1, dtype=np.float32).ravel()) / 10
        if dones.any():
            ends = (row for info in arm_infos for row in info["terminal_observation"])
            infos = [{"terminal_observation": row, "TimeLimit.truncated": True} for row in ends]
        else:
            infos = [{} for _ in range(self.num_envs)]
        rows = np.reshape(cast(Rows, observation), (self.num_envs, -1))
        return rows, rewards, dones.repeat(JOINTS), infos

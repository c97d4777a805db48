"""Policies in the benchmark: they get the env's observations, and their actions become goals."""

import copy
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from gymnasium.wrappers import TransformAction, TransformObservation

from subtick.arm.units import ACTION_RANGE, JOINTS, TICK, to_ticks
from subtick.arrays import Floats, Records, Ticks
from subtick.errors import InputError

Observation = dict[str, Floats]

# Wrappers that change neither observations nor actions.
_IDLE = {
    *("Monitor", "OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "RecordEpisodeStatistics"),
    *("NormalizeReward", "RecordVideo", "VecMonitor", "VecCheckNan", "VecVideoRecorder"),
}


class PolicyStepper:
    """A policy with a controller's `step`."""

    def __init__(self, label: str) -> None:
        self.label = label

    def reset(self) -> None:
        raise NotImplementedError

    def act(self, observation: Observation) -> Any:
        """Actions (arms, 5) for the vector env's observation."""
        raise NotImplementedError

    def step(self, reading: Floats, target: Floats, applied: Ticks) -> Ticks:
        observation = {"reading": reading * TICK, "target": target, "goal": applied * TICK}
        action = np.asarray(self.act(observation), float)
        if action.shape != reading.shape or not np.isfinite(action).all():
            raise InputError(
                f"{self.label} must give a finite action of shape {(JOINTS,)} for the observation "
                f"of one arm; got shape {action.shape[1:]}"
            )
        return to_ticks(target[:, 0] + action.clip(-1, 1) * ACTION_RANGE)


class FunctionPolicy(PolicyStepper):
    """`policy(observation)` as the single env would call it. Each arm has a copy of its own."""

    def __init__(self, label: str, policy: Callable[[Observation], Any]) -> None:
        super().__init__(label)
        self.policy = policy
        # A function may keep state where no copy can reach it, so it meets one episode at a time.
        self.one_at_a_time = copy.deepcopy(policy) is policy

    def reset(self) -> None:
        self._copies: list[Any] = []

    def act(self, observation: Observation) -> Any:
        if not self._copies:
            self._copies = [copy.deepcopy(self.policy) for _ in observation["reading"]]
            for each in self._copies:
                getattr(each, "reset", lambda: None)()
        rows = (
            {name: part[arm] for name, part in observation.items()}
            for arm in range(len(self._copies))
        )
        return [policy(row) for policy, row in zip(self._copies, rows, strict=True)]


class Sb3Policy(PolicyStepper):
    """An SB3 model, behind the wrappers that it was trained in."""

    def __init__(self, label: str, model: Any, nominal: Records, dt: float) -> None:
        super().__init__(label)
        self.model = model
        self._wrappers: list[Any] = []  # innermost first
        env: Any = model.get_env() if hasattr(model, "get_env") else None
        while hasattr(env, "venv"):
            self._wrappers[:0] = self._replay_vector(env, nominal, dt)
            env = env.venv
        space = (env or model).observation_space
        if hasattr(env, "envs"):
            self._wrappers[:0] = self._replay_single(env.envs[0])
            space = env.envs[0].unwrapped.observation_space
        elif hasattr(env, "remotes"):  # wrappers in other processes show only their names
            names = re.findall(r"<(\w+)", env.env_method("__str__", indices=0)[0])
            for name in set(takewhile(lambda name: name != "TrackEnv", names)) - _IDLE:
                raise self._refusal(f"{name} in a SubprocVecEnv")
        if "target" not in getattr(space, "spaces", ()):
            raise InputError(
                f"{label} does not take the env's observations. If it was trained inside subtick's "
                "wrappers, give it that env again, as in PPO.load(path, env=env)"
            )
        self._rows = space["target"].shape[0]

    def _replay_vector(self, wrapper: Any, nominal: Records, dt: float) -> list[Any]:
        """What stands in for one of SB3's wrappers. They hand unknown attributes on inward."""
        kind = type(wrapper)
        if hasattr(kind, "for_arms"):
            return [wrapper.for_arms(nominal, dt)]
        if hasattr(kind, "normalize_obs"):
            return [_Replay(observation=wrapper.normalize_obs)]
        if kind.__name__ == "VecFrameStack":
            return [_FrameStack(wrapper)]
        if kind.__name__ in _IDLE:
            return []
        raise self._refusal(kind.__name__)

    def _replay_single(self, env: Any) -> list[Any]:
        """What stands in for Gymnasium's wrappers. Only those without a memory can be run."""
        if not isinstance(env, gymnasium.Wrapper):
            return []
        inner = self._replay_single(env.env)
        if isinstance(env, TransformAction):
            return [
                *inner,
                _Replay(action=lambda actions: np.array(list(map(env.action, actions)))),
            ]
        if isinstance(env, TransformObservation):
            return [*inner, _Replay(observation=partial(_for_each_arm, env))]
        if isinstance(env, gymnasium.RewardWrapper) or type(env).__name__ in _IDLE:
            return inner
        raise self._refusal(type(env).__name__)

    def _refusal(self, wrapper: str) -> InputError:
        return InputError(
            f"{self.label} was trained inside {wrapper}, which evaluate cannot run; give it a "
            "policy(observation) that does that wrapper's work around the model"
        )

    def reset(self) -> None:
        self._state, self._starting = None, True
        for wrapper in self._wrappers:
            wrapper.restart()

    def act(self, observation: Observation) -> Any:
        rows = np.minimum(np.arange(self._rows), observation["target"].shape[1] - 1)
        seen: Any = observation | {"target": observation["target"][:, rows]}
        for wrapper in self._wrappers:
            seen = wrapper.observation(seen)
        starts = np.full(_arms(seen), self._starting)
        action, self._state = self.model.predict(seen, self._state, starts, deterministic=True)
        self._starting = False
        for wrapper in reversed(self._wrappers):
            action = wrapper.action(action)
        return action


@dataclass
class _Replay:
    """A wrapper without a memory."""

    observation: Callable[[Any], Any] = lambda seen: seen
    action: Callable[[Any], Any] = lambda action: action

    def restart(self) -> None:
        pass


def _for_each_arm(wrapper: Any, seen: Any) -> Any:
    inner, space = batch_space(wrapper.env.observation_space), wrapper.observation_space
    rows = [wrapper.observation(row) for row in iterate(inner, seen)]
    room: Any = create_empty_array(space, len(rows))
    return concatenate(space, rows, room)


class _FrameStack:
    def __init__(self, wrapper: Any) -> None:
        self._theirs = wrapper.stacked_obs

    def restart(self) -> None:
        self._stack: Any = None

    def observation(self, seen: Any) -> Any:
        arms, theirs = _arms(seen), self._theirs
        if self._stack:
            return self._stack.update(seen, np.zeros(arms, bool), [{}] * arms)[0]
        parts = getattr(theirs, "sub_stacked_observations", {"": theirs})
        order = {key: "first" if part.channels_first else "last" for key, part in parts.items()}
        space = theirs.observation_space
        self._stack = type(theirs)(arms, theirs.n_stack, space, order.get("", order))
        return self._stack.reset(seen)

    def action(self, action: Any) -> Any:
        return action


def _arms(seen: Any) -> int:
    return len(next(iter(seen.values())) if isinstance(seen, dict) else seen)

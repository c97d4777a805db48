"""Policies in the benchmark: they get the env's observations, and their actions become goals."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from subtick.arm.units import ACTION_RANGE, JOINTS, TICK, to_ticks
from subtick.arrays import Floats, Records, Ticks
from subtick.errors import InputError

Observation = dict[str, Floats]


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
            if hasattr(type(env), "for_arms"):
                self._wrappers.insert(0, env.for_arms(nominal, dt))
            elif hasattr(type(env), "normalize_obs"):
                self._wrappers.insert(0, _Normalised(env))
            env = env.venv
        space = (env or model).observation_space
        if "target" not in getattr(space, "spaces", ()):
            raise InputError(
                f"{label} does not take the env's observations. If it was trained inside subtick's "
                "wrappers, give it that env again, as in PPO.load(path, env=env)"
            )
        self._rows = space["target"].shape[0]

    def reset(self) -> None:
        self._state, self._starting = None, True
        for wrapper in self._wrappers:
            wrapper.restart()

    def act(self, observation: Observation) -> Any:
        rows = np.minimum(np.arange(self._rows), observation["target"].shape[1] - 1)
        seen: Any = observation | {"target": observation["target"][:, rows]}
        for wrapper in self._wrappers:
            seen = wrapper.observation(seen)
        starts = np.full(len(seen["reading"] if isinstance(seen, dict) else seen), self._starting)
        action, self._state = self.model.predict(seen, self._state, starts, deterministic=True)
        self._starting = False
        for wrapper in reversed(self._wrappers):
            action = wrapper.action(action)
        return action


class _Normalised:
    def __init__(self, env: Any) -> None:
        self.observation = env.normalize_obs

    def restart(self) -> None:
        pass

    def action(self, action: Any) -> Any:
        return action

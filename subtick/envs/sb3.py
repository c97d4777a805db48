"""`SO101Track-v0` as a native Stable-Baselines3 `VecEnv`."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from subtick.envs.gym import fresh_seed
from subtick.envs.task import Observation, Task, View
from subtick.errors import InputError


class TrackVecEnv(VecEnv):
    """Many arms in one process, on the fast engine by default. The settings are those of `Task`.

    All episodes end in the same step, by a time-out, and that step returns the next ones' first
    observations. As SB3 needs to bootstrap, its infos hold the last ones.
    """

    render_mode = None

    def __init__(self, num_envs: int, engine: str = "fast", **settings: Any) -> None:
        self.task = Task(num_envs, engine=engine, **settings)
        self.num_envs = num_envs
        super().__init__(num_envs, self.task.observation_space, self.task.action_space)

    def reset(self) -> Observation:
        # SB3 offers seed + i to env i, so neighbouring seeds would share all their arms but one.
        seed, arms = self._seeds[0], np.arange(self.num_envs)
        if seed is not None or not self.task.started:
            self.task.seed(arms, fresh_seed(np.random.default_rng()) if seed is None else seed)
        self._reset_seeds()
        self.task.next_episode(arms)
        view = self.task.view()
        self.reset_infos = _infos(view)
        return view.observation

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        self.task.step(self._actions)
        view = self.task.view()
        observation, infos = view.observation, _infos(view)
        if view.over.any():
            for arm, info in enumerate(infos):
                info["terminal_observation"] = {
                    name: observation[name][arm] for name in observation
                }
                info["TimeLimit.truncated"] = True
            observation = self.reset()
        return observation, view.reward.astype(np.float32), view.over, infos

    def close(self) -> None:
        pass

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise InputError(f"the arms share one task, so none has a {attr_name!r} of its own to set")

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        raise InputError(f"the arms share one task, so none has a {method_name!r} of its own")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


def _infos(view: View) -> list[dict[str, Any]]:
    return [
        {"true_angle": angle, "scored": scored, "TimeLimit.truncated": False}
        for angle, scored in zip(view.true_angle, view.scored.tolist(), strict=True)
    ]

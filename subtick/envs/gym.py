"""`SO101Track-v0` as a Gymnasium env and as a native vector env."""

from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask
from subtick.envs.render import Camera, Frame
from subtick.envs.task import Observation, Task
from subtick.errors import InputError, look_up, require_within

Info = dict[str, Any]

_MOST_FRAMES = 1024  # of one render(), at 0.6 MB each


def fresh_seed(generator: np.random.Generator) -> int:
    return int(generator.integers(2**63))


class _Rendering:
    """`render_mode="rgb_array"`: the true arm, with its target as a ghost."""

    task: Task
    metadata: Info
    render_mode: str | None

    def _set_render_mode(self, render_mode: str | None) -> None:
        if render_mode is not None:
            look_up(dict.fromkeys(self.metadata["render_modes"]), render_mode, "render mode")
            require_within("the number of arms to render", self.task.arms, 1, _MOST_FRAMES)
        self.render_mode = render_mode
        self.metadata = self.metadata | {"render_fps": self.task.rate_hz}

    @cached_property
    def _camera(self) -> Camera:
        return Camera()

    def _frames(self) -> tuple[Frame, ...]:
        if not self.task.started:
            raise InputError("call reset() before render()")
        sim = self.task.sim
        return tuple(map(self._camera.draw, sim.angle, sim.preview(1)[:, 0]))


class TrackEnv(_Rendering, gymnasium.Env[Any, Any]):
    """One arm that should follow a target. The settings are those of `Task`."""

    metadata: Info = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        self.task = Task(1, **settings)
        self.observation_space = self.task.observation_space
        self.action_space = self.task.action_space
        self._set_render_mode(render_mode)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        if seed is None and self.task.started:
            self.task.next_episode(np.arange(1))
        else:
            self.task.start(fresh_seed(self.np_random) if seed is None else seed)
        return self._observe()

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, Info]:
        action = np.asarray(action)
        if action.shape != (JOINTS,):
            raise InputError(f"expected an action of shape {(JOINTS,)}, got {action.shape}")
        reward = self.task.step(action[None])
        observation, info = self._observe()
        return observation, reward.item(), False, self.task.over.item(), info

    def render(self) -> Any:
        return self._frames()[0] if self.render_mode else None

    def _observe(self) -> tuple[Observation, Info]:
        observation = {name: batch[0] for name, batch in self.task.observe().items()}
        info = {"true_angle": self.task.sim.angle[0].copy(), "scored": self.task.scored.item()}
        return observation, info


class TrackVectorEnv(_Rendering, VectorEnv):
    """Many arms in one process. The step after an episode's last is a reset, and is not scored."""

    metadata: Info = TrackEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, num_envs: int = 1, render_mode: str | None = None, **settings: Any) -> None:
        self.task = Task(num_envs, **settings)
        self.num_envs = num_envs
        self.single_observation_space = self.task.observation_space
        self.single_action_space = self.task.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._set_render_mode(render_mode)

    def reset(
        self, *, seed: int | list[int] | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        super().reset(seed=seed if isinstance(seed, int) else None)
        if seed is None and self.task.started:
            mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
            self.task.next_episode(np.flatnonzero(mask))
        else:
            self.task.start(fresh_seed(self.np_random) if seed is None else seed)
        return self.task.observe(), self._info()

    def step(self, actions: ArrayLike) -> tuple[Observation, Floats, Mask, Mask, Info]:
        reward = self.task.step(actions)
        ended = np.flatnonzero(self.task.sim.steps_done > self.task.sim.episodes.steps)
        if len(ended):
            self.task.next_episode(ended)
            reward[ended] = 0
        terminated = np.zeros(self.num_envs, bool)
        return self.task.observe(), reward, terminated, self.task.over, self._info()

    def render(self) -> Any:
        return self._frames() if self.render_mode else None

    def _info(self) -> Info:
        info = {"true_angle": self.task.sim.angle.copy(), "scored": self.task.scored}
        return info | {f"_{name}": np.ones(self.num_envs, bool) for name in info}

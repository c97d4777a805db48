"""`SO101Track-v0` as a Gymnasium env and as a native vector env."""

import inspect
from collections.abc import Sequence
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
from subtick.envs.task import Observation, Task, View
from subtick.errors import InputError, look_up, require_within

Info = dict[str, Any]

_MOST_FRAMES = 1024  # of one render(), at 0.6 MB each


def fresh_seed(generator: np.random.Generator) -> int:
    return int(generator.integers(2**63))


def _check_options(options: Info | None, *known: str) -> None:
    if unknown := sorted(set(options or ()) - set(known)):
        raise InputError(
            f"reset() takes {' and '.join(known) or 'no options'}, and got {unknown}; "
            "the suite, the rate and the like are arguments of make()"
        )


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
        # gymnasium.make keeps this argument for a wrapper, which can only make an episode shorter.
        caller = inspect.stack(0)[1].frame
        if (
            caller.f_code is gymnasium.make.__code__
            and (caller.f_locals["max_episode_steps"] or 0) > 0
        ):
            settings["max_episode_steps"] = caller.f_locals["max_episode_steps"]
        self.task = Task(1, **settings)
        self.observation_space = self.task.observation_space
        self.action_space = self.task.action_space
        self._set_render_mode(render_mode)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        _check_options(options)
        super().reset(seed=seed)
        if seed is not None or not self.task.started:
            self.task.seed(np.arange(1), fresh_seed(self.np_random) if seed is None else seed)
        self.task.next_episode(np.arange(1))
        return self._report()[::4]

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, Info]:
        action = np.asarray(action)
        if action.shape != (JOINTS,):
            raise InputError(f"expected an action of shape {(JOINTS,)}, got {action.shape}")
        self.task.step(action[None])
        return self._report()

    def render(self) -> Any:
        return self._frames()[0] if self.render_mode else None

    def _report(self) -> tuple[Observation, float, bool, bool, Info]:
        reading, target, goal, angle, reward, scored, over = self.task.view()
        observation = {"reading": reading[0], "target": target[0], "goal": goal[0]}
        info = {"true_angle": angle[0], "scored": scored.item()}
        return observation, reward.item(), False, over.item(), info


class TrackVectorEnv(_Rendering, VectorEnv):
    """Many arms in one process. By default, the step after an episode's last is its reset."""

    metadata: Info = TrackEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        modes = {mode.value: mode for mode in AutoresetMode}
        name = str(getattr(autoreset_mode, "value", autoreset_mode))
        self._mode = look_up(modes, name, "autoreset_mode")
        self.metadata = self.metadata | {"autoreset_mode": self._mode}
        self.task = Task(num_envs, **settings)
        self.num_envs = num_envs
        self.single_observation_space = self.task.observation_space
        self.single_action_space = self.task.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._set_render_mode(render_mode)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        """`seed` is one for all arms, or one each. `options` may hold a `reset_mask`."""
        _check_options(options, "reset_mask")
        task = self.task
        mask = np.asarray((options or {}).get("reset_mask", [True] * self.num_envs))
        if mask.shape != (self.num_envs,) or mask.dtype != bool or not (task.started or mask.all()):
            raise InputError(
                f"reset_mask must be {self.num_envs} booleans, and all true at the first reset"
            )
        if np.shape(seed) not in ((), mask.shape):  # type: ignore[arg-type]
            raise InputError(f"expected one seed or {self.num_envs}, got {np.size(seed)}")  # type: ignore[arg-type]
        super().reset(seed=seed if isinstance(seed, int) else None)
        arms, seeds = np.flatnonzero(mask), np.asarray(seed, object)
        if not task.started:
            task.seed(arms, fresh_seed(self.np_random))
        if seeds.ndim and len(given := [arm for arm in arms if seeds[arm] is not None]):
            task.seed(np.array(given), seeds[given])
        elif not seeds.ndim and seed is not None:
            task.seed(arms, seeds)
        task.next_episode(arms)
        view = self._last = task.view()
        return view.observation, self._info(view)

    def step(self, actions: ArrayLike) -> tuple[Observation, Floats, Mask, Mask, Info]:
        task = self.task
        task.step(actions)
        late = self._mode is AutoresetMode.NEXT_STEP and self._last.over.any()
        if late:
            task.next_episode(np.flatnonzero(self._last.over))
        view = task.view()
        if late:
            view.reward[self._last.over] = 0
        self._last, info = view._replace(over=view.over.copy()), self._info(view)
        if self._mode is AutoresetMode.SAME_STEP and view.over.any():
            final = np.full(self.num_envs, None, object)
            for arm in (ended := np.flatnonzero(view.over)):
                final[arm] = {name: part[arm] for name, part in view.observation.items()}
            task.next_episode(ended)
            self._last = task.view()
            info = self._info(self._last) | {"final_obs": final, "final_info": info}
            info |= {"_final_obs": view.over.copy(), "_final_info": view.over.copy()}
        return self._last.observation, view.reward, np.zeros_like(view.over), view.over, info

    def render(self) -> Any:
        return self._frames() if self.render_mode else None

    def _info(self, view: View) -> Info:
        everyone = np.ones(self.num_envs, bool)
        info = {"true_angle": view.true_angle, "scored": view.scored}
        return info | {"_true_angle": everyone, "_scored": everyone}

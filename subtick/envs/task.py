"""The tracking task for a batch of arms, which the single, vector and SB3 envs all wrap."""

import math

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from subtick.arm.constants import ConstantsSource, as_records, load_constants
from subtick.arm.plant import Indices
from subtick.arm.timing import period, preview_rows
from subtick.arm.units import ACTION_RANGE, JOINTS, MAX_ARMS, MRAD, TICK
from subtick.arrays import Floats, Mask, Ticks
from subtick.envs.draws import SPLITS, Draws
from subtick.envs.engines import ENGINES
from subtick.envs.episodes import Episodes
from subtick.envs.simulation import Simulation
from subtick.envs.suites import get_suite
from subtick.errors import InputError, look_up, require_within
from subtick.jit import kernel

Observation = dict[str, Floats]

_FARTHEST = 100.0  # rad; there are no joint stops, so a persistent policy can turn a joint this far


class Task:
    """Turns actions into goals, and a simulation into observations and rewards."""

    sim: Simulation

    def __init__(
        self,
        arms: int,
        suite: str = "load",
        rate_hz: float = 30,
        engine: str = "mujoco",
        constants: ConstantsSource | None = None,
        split: str = "train",
    ) -> None:
        require_within("the number of arms", arms, 1, MAX_ARMS)
        look_up(ENGINES, engine, "engine")
        look_up(SPLITS, split, "split")
        self.arms, self.rate_hz, self.engine, self.split = arms, rate_hz, engine, split
        self.suite = get_suite(suite)
        self.constants = load_constants(constants or self.suite.constants)
        self.rows = preview_rows(period(rate_hz), as_records(self.constants)["dead_time"].max())
        shapes = {"reading": (JOINTS,), "target": (self.rows, JOINTS), "goal": (JOINTS,)}
        self.observation_space = spaces.Dict(
            {name: spaces.Box(-_FARTHEST, _FARTHEST, shapes[name], np.float64) for name in shapes}
        )
        self.action_space = spaces.Box(-1, 1, (JOINTS,), np.float32)
        self.started = False

    def start(self, seed: ArrayLike) -> None:
        """Begin every arm's first episode. With a seed for each, they run as single envs would."""
        if np.shape(seed) not in ((), (self.arms,)):
            raise InputError(f"expected one seed or {self.arms}, got {np.size(seed)}")
        self._seed = np.broadcast_to(seed, self.arms)
        self._stream = np.arange(self.arms) * (np.ndim(seed) == 0)
        self._episode = np.zeros(self.arms, np.int64)
        if self.started:
            self.sim.restart(np.arange(self.arms), self._draw(np.arange(self.arms)))
        else:
            self.sim = Simulation(self._draw(np.arange(self.arms)), self.engine)
        self.started = True

    def next_episode(self, arms: Indices) -> None:
        self._episode[arms] += 1
        self.sim.restart(arms, self._draw(arms))

    def _draw(self, arms: Indices) -> Episodes:
        draws = Draws.of(self.split, self._seed[arms], self._stream[arms], self._episode[arms])
        return self.suite.draw(draws, self.rate_hz, self.constants)

    def step(self, action: ArrayLike) -> Floats:
        """Take `action` (arms, 5); returns the reward (arms,), −√(mean e² + 1) with e in mrad."""
        if not self.started:
            raise InputError("call reset() before step()")
        sim, action = self.sim, np.ascontiguousarray(action, np.float64)
        if action.shape != (self.arms, JOINTS):
            raise InputError(f"expected actions of shape {(self.arms, JOINTS)}, got {action.shape}")
        goal = np.empty_like(sim.goal)
        if not _to_goal(action, sim.episodes.targets, sim.steps_done, goal):
            raise InputError("the action holds a NaN or an infinity; it must be finite")
        sim.step(goal)
        return _reward(sim.angle, sim.episodes.targets, sim.steps_done)

    def observe(self) -> Observation:
        sim = self.sim
        return {
            "reading": sim.reading * TICK,
            "target": sim.preview(self.rows),
            "goal": sim.goal * TICK,
        }

    @property
    def scored(self) -> Mask:
        return self.sim.steps_done > self.sim.episodes.lead_in

    @property
    def over(self) -> Mask:
        return self.sim.steps_done >= self.sim.episodes.steps


@kernel
def _to_goal(action: Floats, targets: Floats, steps_done: Ticks, goal: Ticks) -> bool:
    """Fill `goal`; false if an action is not finite."""
    for arm in range(len(action)):
        row = min(steps_done[arm], targets.shape[1] - 1)
        for j in range(JOINTS):
            if not math.isfinite(action[arm, j]):
                return False
            offset = min(max(action[arm, j], -1.0), 1.0) * ACTION_RANGE
            goal[arm, j] = np.rint((targets[arm, row, j] + offset) / TICK)
    return True


@kernel
def _reward(angle: Floats, targets: Floats, steps_done: Ticks) -> Floats:
    reward = np.empty(len(angle))
    for arm in range(len(angle)):
        row, squares = min(steps_done[arm], targets.shape[1] - 1), 0.0
        for j in range(JOINTS):
            squares += ((angle[arm, j] - targets[arm, row, j]) / MRAD) ** 2
        reward[arm] = -math.sqrt(squares / JOINTS + 1)
    return reward

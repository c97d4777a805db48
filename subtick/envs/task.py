"""The tracking task for a batch of arms, which the single, vector and SB3 envs all wrap."""

import math
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from subtick.arm.constants import ConstantsSource, load_constants
from subtick.arm.timing import period
from subtick.arm.units import ACTION_RANGE, JOINTS, MAX_ARMS, MRAD, TICK
from subtick.arrays import Floats, Indices, Mask, Records, Ticks
from subtick.envs.actions import fill_actions
from subtick.envs.draws import SPLITS, Draws, check_seed
from subtick.envs.engines import ENGINES
from subtick.envs.episodes import LEAD_IN_S, Episodes
from subtick.envs.simulation import Simulation
from subtick.envs.suites import SuiteSource, get_suite
from subtick.errors import InputError, look_up, require_within
from subtick.jit import kernel

Observation = dict[str, Floats]

_FARTHEST = 100.0  # rad; there are no joint stops, so a persistent policy can turn a joint this far
_MOST_ARM_STEPS = 60_000_000  # of all arms' episodes together, which are drawn whole


class View(NamedTuple):
    """The arms as they are now. Each array is new, and has the arms as its first axis."""

    reading: Floats  # rad
    target: Floats  # rad
    goal: Floats  # rad
    true_angle: Floats  # rad
    reward: Floats  # −√(mean e² + 1), with e in mrad
    scored: Mask
    over: Mask

    @property
    def observation(self) -> Observation:
        return {"reading": self.reading, "target": self.target, "goal": self.goal}


class Task:
    """Turns actions into goals, and a simulation into observations and rewards."""

    sim: Simulation

    def __init__(
        self,
        arms: int,
        suite: SuiteSource = "load",
        rate_hz: float = 30,
        engine: str = "mujoco",
        constants: ConstantsSource | None = None,
        split: str = "train",
        max_episode_steps: int | None = None,
    ) -> None:
        require_within("the number of arms", arms, 1, MAX_ARMS)
        look_up(ENGINES, engine, "engine")
        look_up(SPLITS, split, "split")
        self.arms, self.rate_hz, self.engine, self.split = arms, rate_hz, engine, split
        self.suite, dt = get_suite(suite), period(rate_hz)
        self.constants = load_constants(self.suite.nominal(constants))
        self._lead_in = round(LEAD_IN_S / dt)
        usual_steps = self._lead_in + round(self.suite.path_s / dt)
        self.steps = usual_steps if max_episode_steps is None else max_episode_steps
        require_within("max_episode_steps", self.steps, 1, min(_MOST_ARM_STEPS // arms, 1_000_000))
        self.rows = self.suite.draw(Draws.of(split, 0, 0), rate_hz, self.constants).rows
        shapes = {"reading": (JOINTS,), "target": (self.rows, JOINTS), "goal": (JOINTS,)}
        self.observation_space = spaces.Dict(
            {name: spaces.Box(-_FARTHEST, _FARTHEST, shapes[name], np.float64) for name in shapes}
        )
        self.action_space = spaces.Box(-1, 1, (JOINTS,), np.float32)
        self._seed, self._stream, self._episode = np.zeros((3, arms), np.int64)
        self._present, self._goal = np.zeros((arms, JOINTS)), np.zeros((arms, JOINTS), np.int64)
        self.started = False

    def seed(self, arms: Indices, seed: ArrayLike) -> None:
        """Restart the episodes of `arms`. With a seed each, they match single envs."""
        check_seed(seed)
        self._seed[arms], self._stream[arms] = seed, arms * (np.ndim(seed) == 0)
        self._episode[arms] = -1

    def next_episode(self, arms: Indices) -> None:
        """The first call must be for all arms."""
        self._episode[arms] += 1
        if not self.started:
            self.sim, self.started = Simulation(self._draw(arms), self.engine), True
        elif len(arms):
            self.sim.restart(arms, self._draw(arms))

    def _draw(self, arms: Indices) -> Episodes:
        draws = Draws.of(self.split, self._seed[arms], self._stream[arms], self._episode[arms])
        path_s = max((self.steps - self._lead_in) / self.rate_hz, self.suite.path_s)
        return self.suite.draw(draws, self.rate_hz, self.constants, path_s)

    def step(self, action: ArrayLike) -> None:
        """Take `action` (arms, 5), an offset from the target in the last `view`."""
        if not self.started:
            raise InputError("call reset() before step()")
        action = np.ascontiguousarray(action, np.float64)
        if action.shape != (self.arms, JOINTS):
            raise InputError(f"expected actions of shape {(self.arms, JOINTS)}, got {action.shape}")
        if not _to_goal(action, self._present, self._goal):
            raise InputError("the action holds a NaN or an infinity; it must be finite")
        self.sim.step(self._goal)

    def view(self) -> View:
        sim, episodes = self.sim, self.sim.episodes
        known = sim.state, episodes.world, episodes.targets, episodes.dt
        return View(*_view(*known, self.rows, episodes.unscored, self.steps, self._present))


@kernel
def _to_goal(action: Floats, present: Floats, goal: Ticks) -> bool:
    """Fill `goal`; false if an action is not finite."""
    for arm in range(len(action)):
        for j in range(JOINTS):
            if not math.isfinite(action[arm, j]):
                return False
            offset = min(max(action[arm, j], -1.0), 1.0) * ACTION_RANGE
            goal[arm, j] = np.rint((present[arm, j] + offset) / TICK)
    return True


@kernel
def _view(
    state: Records,
    worlds: Records,
    targets: Floats,
    dt: float,
    rows: int,
    unscored: int,
    steps: int,
    present: Floats,
) -> tuple[Floats, Floats, Floats, Floats, Floats, Mask, Mask]:
    each = len(state), JOINTS
    reading, goal, angle = np.empty(each), np.empty(each), np.empty(each)
    target, reward = np.empty((len(state), rows, JOINTS)), np.empty(len(state))
    scored, over = np.empty(len(state), np.bool_), np.empty(len(state), np.bool_)
    for n, arm in enumerate(state):
        fill_actions(worlds[n], targets[n], arm.steps_done, dt, target[n])
        row, squares = min(arm.steps_done, targets.shape[1] - 1), 0.0
        for j in range(JOINTS):
            reading[n, j], goal[n, j] = arm.reading[j] * TICK, arm.goal[j] * TICK
            angle[n, j], present[n, j] = arm.angle[j], target[n, 0, j]
            squares += ((arm.angle[j] - targets[n, row, j]) / MRAD) ** 2
        reward[n] = -math.sqrt(squares / JOINTS + 1)
        scored[n], over[n] = arm.steps_done > unscored, arm.steps_done >= steps
    return reading, target, goal, angle, reward, scored, over

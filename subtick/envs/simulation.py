"""Episodes in progress: goals go in, readings come out, and the truth is kept for the score."""

import copy
import math
from typing import Any

import numpy as np

from subtick.arm.plant import Indices, send
from subtick.arm.servo import LANES
from subtick.arm.units import GOAL_REACH, JOINTS, MAX_ARMS, TICK, to_ticks
from subtick.arrays import Floats, Records, Ticks
from subtick.envs.draws import unit
from subtick.envs.engines import ENGINES
from subtick.envs.episodes import Episodes
from subtick.errors import look_up, require_within
from subtick.jit import inline, kernel

_GRASP_S = 0.2  # for a payload's weight to come on or off

# Where each use of noise finds its numbers among those of one step.
_LATENESS, _READ_NOISE, _REPEAT, _NOISES = 0, JOINTS, 2 * JOINTS, 2 * JOINTS + 1


class Simulation:
    """One arm for each episode. Its arrays are overwritten by every step."""

    def __init__(self, episodes: Episodes, engine: str = "fast") -> None:
        arms = len(episodes)
        require_within("the number of arms", arms, 1, MAX_ARMS)
        self.episodes = copy.deepcopy(episodes)
        self.plant = look_up(ENGINES, engine, "engine")(arms, episodes.dt)
        self.steps_done = np.zeros(arms, np.int64)
        self.reading = np.zeros((arms, JOINTS), np.int64)  # ticks
        self.goal = np.zeros((arms, JOINTS), np.int64)  # ticks, as the servos last got it
        self.angle = np.zeros((arms, JOINTS))  # rad, true
        self.speed = np.zeros((arms, JOINTS))  # rad/s, true
        self._lead_in = episodes.lead_in
        self.restart(np.arange(arms), episodes)

    def restart(self, arms: Indices, episodes: Episodes) -> None:
        """Begin new `episodes`, one on each of `arms`."""
        for field in ("nominal", "servos", "world", "family", "targets", "start_error"):
            getattr(self.episodes, field)[arms] = getattr(episodes, field)
        angle = episodes.targets[:, 0] + episodes.start_error
        payload = _payloads(episodes.world, -self._lead_in * episodes.dt)
        self.goal[arms] = to_ticks(self.plant.place(arms, episodes.servos, angle, payload))
        self.angle[arms], self.speed[arms], self.reading[arms] = angle, 0, to_ticks(angle)
        self.steps_done[arms] = 0

    def preview(self, rows: int) -> Floats:
        """The target now and in the steps to come, (arms, rows, 5) in rad."""
        return _preview(self.episodes.targets, self.steps_done, rows)

    def step(self, goal: Ticks) -> None:
        """Send `goal` (arms, 5), kept within reach of the reading, and advance one period."""
        blocks, world, dt = self.plant.blocks, self.episodes.world, self.plant.dt
        _act(blocks, world, self.steps_done, self._lead_in, dt, goal, self.reading, self.goal)
        self.plant.advance()
        _sense(blocks, world, self.steps_done, self.angle, self.speed, self.reading)


@inline
def _payload(world: Any, time: float) -> float:
    held = min((time - world.pick_up) / _GRASP_S, 1 - (time - world.put_down) / _GRASP_S)
    return world.payload * min(max(held, 0.0), 1.0)


@kernel
def _payloads(worlds: Records, time: float) -> Floats:
    payloads = np.empty(len(worlds))
    for arm in range(len(worlds)):
        payloads[arm] = _payload(worlds[arm], time)
    return payloads


@inline
def _noise(world: Any, step: int, index: int) -> float:
    """Uniform in ±1."""
    return 2 * unit(world.key, -2 - step * _NOISES - index) - 1  # named draws take indices ≥ 0


@kernel
def _act(
    blocks: Records,
    worlds: Records,
    steps_done: Ticks,
    lead_in: int,
    dt: float,
    wanted: Ticks,
    reading: Ticks,
    goal: Ticks,
) -> None:
    for arm in range(len(worlds)):
        block, i, world, step = blocks[arm // LANES], arm % LANES, worlds[arm], steps_done[arm]
        time = (step - lead_in + 0.5) * dt
        block.payload[i] = _payload(world, time)
        for j in range(JOINTS):
            offset = min(max(wanted[arm, j] - reading[arm, j], -GOAL_REACH), GOAL_REACH)
            goal[arm, j] = reading[arm, j] + offset
            lateness = world.lateness * _noise(world, step, _LATENESS + j)
            send(block, j, i, goal[arm, j] * TICK, lateness, dt)
            block.push[j, i] = world.push[j] * (world.push_from <= time < world.push_until)
            if world.mesh_pitch[j]:
                mesh = world.mesh_pitch[j] * (block.angle[j, i] + block.speed[j, i] * dt / 2)
                block.push[j, i] += world.cogging[j] * math.sin(mesh)
                block.roughness[j, i] = world.roughness[j] * math.sin(0.62 * mesh)


@kernel
def _sense(
    blocks: Records,
    worlds: Records,
    steps_done: Ticks,
    angle: Floats,
    speed: Floats,
    reading: Ticks,
) -> None:
    for arm in range(len(worlds)):
        block, i, world, step = blocks[arm // LANES], arm % LANES, worlds[arm], steps_done[arm]
        repeated = abs(_noise(world, step, _REPEAT)) < world.repeats
        for j in range(JOINTS):
            angle[arm, j], speed[arm, j] = block.angle[j, i], block.speed[j, i]
            play = block.play[j, i]
            seen = min(max(block.encoder[j, i], angle[arm, j] - play), angle[arm, j] + play)
            seen += world.read_noise * _noise(world, step, _READ_NOISE + j)
            if not repeated:
                reading[arm, j] = np.rint(seen / TICK)
        steps_done[arm] += 1


@kernel
def _preview(targets: Floats, steps_done: Ticks, rows: int) -> Floats:
    preview = np.empty((len(targets), rows, JOINTS))
    for arm in range(len(targets)):
        for ahead in range(rows):
            row = min(steps_done[arm] + ahead, targets.shape[1] - 1)
            for j in range(JOINTS):
                preview[arm, ahead, j] = targets[arm, row, j]
    return preview

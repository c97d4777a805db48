"""Episodes in progress: goals go in, readings come out, and the truth is kept for the score."""

import copy
import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from subtick.arm.contact import tip_along
from subtick.arm.dynamics import cos_and_sin
from subtick.arm.parameters import MAX_READ_DELAY_S, resolution
from subtick.arm.plant import MAX_LATENESS_S, advance_block, feel_gears, send
from subtick.arm.servo import LANES
from subtick.arm.timing import whole_steps
from subtick.arm.units import GOAL_REACH, JOINTS, MAX_ARMS, TICK, to_ticks
from subtick.arrays import Block, Floats, Indices, Records, Ticks, World
from subtick.envs.actions import preview
from subtick.envs.draws import Noise, mix, normal, unit
from subtick.envs.engines import ENGINES
from subtick.envs.episodes import Episodes
from subtick.errors import InputError, look_up, require_within
from subtick.jit import inline, kernel

_GRASP_S = 0.2  # for a payload's weight to come on or off
_PRESS_S = 0.3  # for a hand to press in
_WORST_SENSOR = 2 * math.pi  # rad
_PER_EPISODE = ("nominal", "servos", "world", "family", "targets", "start_error")

# Where each use of noise finds its numbers among those of one step.
_LATENESS, _READ_NOISE, _DROP, _NOISES = 0, JOINTS, 2 * JOINTS, 2 * JOINTS + 1
_TIMING = 1 << 41  # keeps late and missed steps apart from the episode's other draws

Arm = Any  # one ARM record
ARM = np.dtype(
    [
        ("steps_done", np.int64),
        ("goal", np.int64, JOINTS),  # ticks, as the servos last got it
        ("reading", float, JOINTS),  # ticks; whole ones, unless the encoder has over 12 bits
        ("angle", float, JOINTS),  # rad, true
        ("speed", float, JOINTS),  # rad/s, true
        ("disturbance", float, JOINTS),  # N·m
        ("sensor_error", float, JOINTS),  # rad, of the user's own sensor
        ("touched_at", float),  # m along the direction of a press, where it began
        ("resolution", float, JOINTS),  # rad
        ("plain_sensor", np.int64),  # whether it is free of delay, eccentricity and noise
    ]
)


class Simulation:
    """One arm for each episode. Its arrays are overwritten by every step."""

    def __init__(self, episodes: Episodes, engine: str = "fast") -> None:
        arms, dt = len(episodes), episodes.dt
        require_within("the number of arms", arms, 1, MAX_ARMS)
        own = {field: copy.copy(getattr(episodes, field)) for field in _PER_EPISODE}
        self.episodes = replace(episodes, **own)
        self.plant = look_up(ENGINES, engine, "engine")(arms, dt)
        self.fused = engine == "fast"  # one pass over the arms' memory does the whole step
        self.state = np.zeros(arms, ARM)
        self._history = np.zeros((arms, JOINTS, 2 + whole_steps(MAX_READ_DELAY_S, dt)))  # encoders
        self._lead_in = episodes.lead_in
        if episodes.sensor:
            _needs(episodes.sensor, 2, "sensor(angle, rng)")
        if episodes.disturbance:
            usage = "disturbance(time, angle, speed, rng)"
            self._random_disturbance = _needs(episodes.disturbance, 3, usage, optional=1) == 4
        self.restart(np.arange(arms), episodes)

    steps_done = property(lambda self: self.state["steps_done"])
    goal = property(lambda self: self.state["goal"])
    reading = property(lambda self: self.state["reading"])
    angle = property(lambda self: self.state["angle"])
    speed = property(lambda self: self.state["speed"])

    @property
    def contact_force(self) -> Floats:
        """Of a hand on each arm's tip, (arms,) in N."""
        return self.plant.blocks["contact_force"].flatten()[: len(self.state)]

    @property
    def payload(self) -> Floats:
        """What each arm carries now, (arms,) in kg."""
        return self.plant.blocks["payload"].flatten()[: len(self.state)]

    def restart(self, arms: Indices, episodes: Episodes) -> None:
        """Begin new `episodes`, one on each of `arms`."""
        for field in _PER_EPISODE:
            getattr(self.episodes, field)[arms] = getattr(episodes, field)
        servos, angle = episodes.servos, episodes.targets[:, 0] + episodes.start_error
        payload = _payloads(episodes.world, -self._lead_in * episodes.dt)
        state = np.zeros(len(arms), ARM)
        state["goal"] = to_ticks(self.plant.place(arms, servos, angle, payload))
        state["resolution"] = resolution(servos)
        state["plain_sensor"] = ~(servos["delay"] + servos["eccentricity"] + servos["noise"]).any(1)
        self.state[arms] = state
        self._misread(self.steps_done)
        _first_readings(self.plant.blocks, self.episodes.world, self.state, self._history, arms)

    def preview(self, rows: int | None = None) -> Floats:
        """The actions for now and the steps to come, (arms, rows, 5) in rad."""
        episodes = self.episodes
        known = episodes.world, episodes.targets, self.steps_done, episodes.dt
        return preview(*known, rows or episodes.rows)

    def step(self, goal: Ticks) -> None:
        """Send `goal` (arms, 5), kept within reach of the reading, and advance one period."""
        plant = self.plant
        if self.episodes.disturbance:
            self._disturb()
        known = plant.blocks, self.episodes.world, self.state, self._history, plant.dt
        at_once = self.fused and not self.episodes.sensor
        _step(*known, self._lead_in, goal, True, plant.substeps * at_once, at_once)
        if not at_once:
            plant.advance()
            self._misread(self.steps_done + 1)
            _step(*known, self._lead_in, goal, False, 0, True)

    def _disturb(self) -> None:
        disturbance = self.episodes.disturbance
        assert disturbance
        time = (self.steps_done - self._lead_in + 0.5) * self.plant.dt
        arguments: tuple[Any, ...] = time, self.angle.copy(), self.speed.copy()
        if self._random_disturbance:
            arguments += (Noise(self.episodes.world["key"], self.steps_done, "disturbance"),)
        torque = np.asarray(disturbance(*arguments), float)
        if torque.shape not in ((), (JOINTS,), self.angle.shape) or not np.isfinite(torque).all():
            raise InputError(
                f"disturbance(time, angle, speed) must give finite torques of shape "
                f"{self.angle.shape}; got shape {torque.shape}"
            )
        self.state["disturbance"] = torque

    def _misread(self, steps: Indices) -> None:
        """Ask the user's sensor, if there is one, what it sees after each arm's `steps`."""
        if not self.episodes.sensor:
            return
        angle, noise = self.plant.get("angle"), Noise(self.episodes.world["key"], steps, "sensor")
        seen = np.asarray(self.episodes.sensor(angle.copy(), noise), float)
        if seen.shape != angle.shape or not (np.abs(seen - angle) <= _WORST_SENSOR).all():
            raise InputError(
                f"sensor(angle, rng) must give angles in rad of shape {angle.shape}, each within "
                f"{_WORST_SENSOR:g} rad of the true one; got shape {seen.shape}: {seen.flat[:5]}"
            )
        self.state["sensor_error"] = seen - angle


def _needs(function: Callable[..., Any], count: int, usage: str, optional: int = 0) -> int:
    """The fewest arguments that `function` takes, of `count` and the `optional` ones after them."""
    for each in range(count, count + optional + 1):
        with suppress(TypeError):
            inspect.signature(function).bind(*range(each))
            return each
    raise InputError(f"expected a function like {usage}, got one of {inspect.signature(function)}")


@inline
def _payload(world: World, time: float) -> float:
    held = min((time - world.pick_up) / _GRASP_S, 1 - (time - world.put_down) / _GRASP_S)
    return world.payload * min(max(held, 0.0), 1.0)


@kernel
def _payloads(worlds: Records, time: float) -> Floats:
    payloads = np.empty(len(worlds))
    for arm in range(len(worlds)):
        payloads[arm] = _payload(worlds[arm], time)
    return payloads


@inline
def _index(step: int, use: int) -> int:
    return -2 - step * _NOISES - use  # named draws take indices ≥ 0


@inline
def _place_hand(b: Block, i: int, world: World, arm: Arm, time: float) -> None:
    way = world.press_direction
    if time < world.press_from:
        cos, sin = cos_and_sin(b.angle[:, i] + b.zero[:, i])
        arm.touched_at = tip_along(cos, sin, (way[0], way[1], way[2]))[0]
    depth = world.press_depth * min((time - world.press_from) / _PRESS_S, 1.0)
    b.surface_level[i] = arm.touched_at + depth
    if world.press_from <= time < world.press_until:
        b.surface_stiffness[i], b.has_surface = world.press_stiffness, 1
        for axis in range(3):
            b.surface_normal[axis, i] = way[axis]


@inline
def _act(b: Block, i: int, world: World, arm: Arm, wanted: Ticks, time: float, dt: float) -> None:
    b.payload[i], b.surface_stiffness[i], b.contact_force[i] = _payload(world, time), 0.0, 0.0
    if world.press_stiffness:
        _place_hand(b, i, world, arm, time)
    delay, missed = 0.0, False
    if world.late_steps or world.missed_steps:
        key = mix(mix(world.key, _TIMING), arm.steps_done)
        missed = unit(key, 0) < world.missed_steps
        # Goals must not overtake one another.
        delay = (unit(key, 1) < world.late_steps) * unit(key, 2) * (dt - 2 * MAX_LATENESS_S)
    for j in range(JOINTS):
        here = round(arm.reading[j])
        if not missed:
            arm.goal[j] = min(max(wanted[j], here - GOAL_REACH), here + GOAL_REACH)
        lateness = world.lateness * (2 * unit(world.key, _index(arm.steps_done, _LATENESS + j)) - 1)
        send(b, j, i, arm.goal[j] * TICK, delay or lateness, dt)
        pushed = world.push_from <= time < world.push_until
        b.push[j, i], b.contact_torque[j, i] = world.push[j] * pushed + arm.disturbance[j], 0.0
        feel_gears(b, j, i, dt)


@inline
def _sense(b: Block, i: int, world: World, arm: Arm, history: Floats, dt: float) -> None:
    step = arm.steps_done - 1
    dropped = step >= 0 and abs(2 * unit(world.key, _index(step, _DROP)) - 1) < world.dropped_reads
    for j in range(JOINTS):
        arm.angle[j], arm.speed[j], seen = b.angle[j, i], b.speed[j, i], b.encoder[j, i]
        if not arm.plain_sensor:
            for age in range(history.shape[1] - 1, 0, -1):
                history[j, age] = history[j, age - 1]
            history[j, 0] = seen
            age, share = int(b.delay[j, i] / dt), b.delay[j, i] / dt % 1
            seen = history[j, age] + share * (history[j, age + 1] - history[j, age])
            seen += b.eccentricity[j, i] * math.sin(seen + math.tau * unit(world.key, j))
            seen += b.noise[j, i] * normal(mix(world.key, _index(step, _READ_NOISE + j)), 0)
        if not dropped:
            seen += arm.sensor_error[j]
            arm.reading[j] = np.rint(seen / arm.resolution[j]) * (arm.resolution[j] / TICK)


@kernel
def _first_readings(
    blocks: Records, worlds: Records, state: Records, history: Floats, arms: Indices
) -> None:
    for arm in arms:
        b, i = blocks[arm // LANES], arm % LANES
        for j in range(JOINTS):
            history[arm, j] = b.encoder[j, i]
        _sense(b, i, worlds[arm], state[arm], history[arm], 1.0)


@kernel
def _step(
    blocks: Records,
    worlds: Records,
    state: Records,
    history: Floats,
    dt: float,
    lead_in: int,
    wanted: Ticks,
    act: bool,
    substeps: int,
    sense: bool,
) -> None:
    """Send the goals, run the compiled engine, and read the encoders; or some of the three."""
    for number, b in enumerate(blocks):
        arms = range(number * LANES, min((number + 1) * LANES, len(state)))
        b.has_surface *= not act
        for n in arms if act else range(0):
            time = (state[n].steps_done - lead_in + 0.5) * dt
            _act(b, n % LANES, worlds[n], state[n], wanted[n], time, dt)
        if substeps:
            advance_block(b, dt, substeps)
        for n in arms if sense else range(0):
            state[n].steps_done += 1
            _sense(b, n % LANES, worlds[n], state[n], history[n], dt)

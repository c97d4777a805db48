"""What a controller is sent of a path: the path itself, or noisy and late chunks of it."""

import math

import numpy as np

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Records, Ticks, World
from subtick.envs.draws import mix, normal, unit
from subtick.jit import inline, kernel

_CATCH_UP_S = 0.3  # in which a chunk makes up most of its late start
_STREAM = 1 << 40  # keeps this noise apart from the episode's other draws


@kernel
def preview(worlds: Records, targets: Floats, steps_done: Ticks, dt: float, rows: int) -> Floats:
    """The actions for now and the steps to come, (arms, rows, 5) in rad."""
    actions = np.empty((len(targets), rows, JOINTS))
    for arm in range(len(targets)):
        fill_actions(worlds[arm], targets[arm], steps_done[arm], dt, actions[arm])
    return actions


@inline
def fill_actions(world: World, path: Floats, step: int, dt: float, actions: Floats) -> None:
    last = len(path) - 1
    if not (world.action_noise or world.action_tick or world.chunk_s):
        for ahead in range(len(actions)):
            for j in range(JOINTS):
                actions[ahead, j] = path[min(step + ahead, last), j]
        return

    key, chunk, began = mix(world.key, _STREAM), 0, 0
    if world.chunk_s:
        length = max(round(world.chunk_s / dt), 1)
        phase = int(unit(key, 0) * length)
        chunk = (step + phase) // length
        began = chunk * length - phase
    key = mix(key, 1 + chunk)
    for ahead in range(len(actions)):
        row = step + ahead
        late = world.chunk_lag / dt * math.exp(-(row - began) * dt / _CATCH_UP_S)
        place = min(max(row - late, 0.0), last - 1e-9)
        before, share = int(place), place % 1
        for j in range(JOINTS):
            action = path[before, j] + share * (path[before + 1, j] - path[before, j])
            action += world.chunk_spread * normal(key, j)
            action += world.action_noise * normal(key, JOINTS * (row + 1) + j)
            if world.action_tick:
                action = np.rint(action / world.action_tick) * world.action_tick
            actions[ahead, j] = action

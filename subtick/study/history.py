"""An MLP that learns the servo's inverse in hindsight, with or without four past steps.

Its lesson is always the same: from the readings and goals so far and the next reading, name the
goal that got there. As a controller, it is given the next target in place of the next reading.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from subtick.arm.dynamics import gravity_torque
from subtick.arm.units import JOINTS, TICK, to_ticks
from subtick.arrays import Floats
from subtick.envs.episodes import Episodes
from subtick.envs.simulation import Simulation

PAST_STEPS = 4
# The inputs are: which joint, its sag, the move asked for, past moves, and past goals.
ASKED = JOINTS + 1
_PLAIN = ASKED + 2  # a network without history stops after the last move
_WIDTH, _BATCH = 32, 512


@dataclass(frozen=True)
class Log:
    """One row for each step, episode and joint."""

    inputs: Floats  # (n, F) rad, with the move that was made as the one asked for
    offsets: Floats  # (n,) rad, the goal that was sent minus the reading
    error: Floats  # (n,) rad, true angle minus target; scored steps only


class InverseNet:
    """One network for all joints: least squares, plus an MLP for what that leaves.

    Its inputs are whitened, so that a poor result cannot be blamed on slow convergence.
    """

    def __init__(self, logs: Sequence[Log], history: bool, updates: int, seed: int) -> None:
        self._columns = slice(None if history else _PLAIN)
        inputs = np.concatenate([log.inputs for log in logs])[:, self._columns]
        offsets = np.concatenate([log.offsets for log in logs])
        self._linear = np.linalg.lstsq(inputs, offsets)[0]
        self._whiten = np.linalg.inv(np.linalg.cholesky(inputs.T @ inputs / len(inputs))).T
        left = offsets - inputs @ self._linear
        self._scale = left.std()

        torch.manual_seed(seed)
        hidden = nn.Linear(inputs.shape[1], _WIDTH), nn.Tanh(), nn.Linear(_WIDTH, _WIDTH), nn.Tanh()
        self._mlp = nn.Sequential(*hidden, nn.Linear(_WIDTH, 1), nn.Flatten(-2))
        optimiser = torch.optim.Adam(self._mlp.parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=updates)
        x, y = torch.tensor(inputs @ self._whiten).float(), torch.tensor(left / self._scale).float()
        for rows in torch.randint(len(x), (updates, _BATCH)):
            optimiser.zero_grad()
            nn.functional.mse_loss(self._mlp(x[rows]), y[rows]).backward()
            optimiser.step()
            schedule.step()

    def __call__(self, inputs: Floats) -> Floats:
        """The goal minus the reading, (...) in rad, for `inputs` (..., F)."""
        inputs = inputs[..., self._columns]
        with torch.no_grad():
            rest = self._mlp(torch.tensor(inputs @ self._whiten).float()).numpy()
        return inputs @ self._linear + self._scale * rest


def drive(
    net: InverseNet | None,
    episodes: Episodes,
    rounded: bool,
    dither_ticks: float = 0,
    engine: str = "fast",
) -> Log:
    """Let `net` choose the goals, or send the targets as they are, plus Gaussian dither."""
    sim, rng = Simulation(episodes, engine), np.random.default_rng(episodes.world["key"])

    def sense() -> Floats:
        return sim.reading * TICK if rounded else sim.angle.copy()

    readings, goals = [sense()] * (PAST_STEPS + 1), [sim.goal * TICK] * PAST_STEPS
    inputs, offsets, error = [], [], []
    for k in range(episodes.steps):
        now, target = readings[-1], episodes.targets[:, k + 1]
        given = _inputs(np.array(readings), np.array(goals), target, episodes.nominal["kp"])
        goal = target if net is None else now + net(given)
        sim.step(to_ticks(goal + dither_ticks * TICK * rng.standard_normal(goal.shape)))
        readings, goals = [*readings[1:], sense()], [*goals[1:], sim.goal * TICK]
        given[..., ASKED] = readings[-1] - now
        inputs.append(given.reshape(-1, given.shape[-1]))
        offsets.append(goals[-1] - now)
        error.append(sim.angle - target)
    return Log(np.concatenate(inputs), np.ravel(offsets), np.ravel(error[episodes.lead_in :]))


def _inputs(readings: Floats, goals: Floats, target: Floats, kp: Floats) -> Floats:
    """(n, 5, F) in rad, from `readings` (5, n, 5) and `goals` (4, n, 5), oldest first."""
    now = readings[-1]
    sag = gravity_torque(now, np.zeros(len(now))) / kp
    joint = np.broadcast_to(np.eye(JOINTS)[:, None], (JOINTS, *now.shape))
    moves = np.diff(readings, axis=0)[::-1]
    return np.stack([*joint, sag, target - now, *moves, *(goals - now)], axis=-1)

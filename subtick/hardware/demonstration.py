"""The motion that a plain, unloaded arm would make under some actions.

A policy that was trained on plain recordings has learnt the follower's lag and sag. Tracking this
motion, and not the actions themselves, makes it behave alike on any arm and under any payload.
"""

import numpy as np

from subtick.arm.plant import Plant
from subtick.arm.units import TICK
from subtick.arrays import Floats, Records
from subtick.control.reference import Reference


class ReferenceArm:
    """A simulated arm with the `SERVO` records `constants`, which gets the actions as goals."""

    def __init__(self, constants: Records, rows: int, dt: float) -> None:
        self._constants, self._rows = constants[None], rows
        self._now, self._ahead = Plant(1, dt), Plant(1, dt)
        self._actions = Reference(self._constants["dead_time"], rows, dt)

    def start(self, angle: Floats) -> None:
        """Rest at `angle` (5,) in rad."""
        self._now.place(np.arange(1), self._constants, angle[None], np.zeros(1))
        self._actions.start(np.ones(1, bool), angle[None, None])

    def follow(self, actions: Floats) -> Floats:
        """Its angles (rows, 5) from now on, under `actions` (n, 5) and a forecast of later ones."""
        self._actions.follow(actions[None])
        goals = self._actions.expected[0, :, -self._rows :].T.copy()
        goals[: len(actions)] = actions[: self._rows]
        goals = np.rint(goals / TICK) * TICK
        self._ahead.blocks.view(np.uint8)[:] = self._now.blocks.view(np.uint8)
        self._now.step(goals[:1])
        return self._ahead.play(goals, "angle")[..., 0]

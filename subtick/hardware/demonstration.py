"""The motion that a plain, unloaded arm would make under some actions.

A policy that was trained on plain recordings has learnt the follower's lag and sag. Making this
motion, and not the one that the actions spell out, lets it behave alike under any payload.
"""

import numpy as np

from subtick.arm.parameters import stiffness
from subtick.arm.plant import Plant
from subtick.arm.servo import clip
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Records
from subtick.control.reference import Reference
from subtick.hardware.load import FRICTION_MARGIN, push
from subtick.jit import kernel


class UnloadedArm:
    """This very arm with an empty gripper. It needs the plain goals, and what a payload adds.

    A payload adds its weight, and the friction that this weight causes. As the plain goal turns
    round, friction turns round with it, in proportion, until the joint slides again.
    """

    def __init__(self, plain: Floats) -> None:
        self._plain, self._friction = plain.copy(), np.zeros(JOINTS)

    def follow(
        self, plain: Floats, angle: Floats, joints: Records, payload: float
    ) -> tuple[Floats, Floats]:
        """The goal, and the nearest place to `angle` where the unloaded arm can rest; in rad."""
        goal, rest = np.empty((2, JOINTS))
        _carry(self._plain, self._friction, plain, angle, joints, payload, goal, rest)
        return goal, rest


@kernel
def _carry(
    before: Floats,
    friction: Floats,
    plain: Floats,
    angle: Floats,
    joints: Records,
    payload: float,
    goal: Floats,
    rest: Floats,
) -> None:
    for j, joint in enumerate(joints):
        band = max((push(joint, 0.0, 1.0) - push(joint, 0.0, -1.0)) / 2, TICK)
        friction[j], before[j] = clip(friction[j] + (plain[j] - before[j]) / band, 1.0), plain[j]
        goal[j] = plain[j] + push(joint, payload, friction[j]) - push(joint, 0.0, friction[j])
        down, up = push(joint, 0.0, -FRICTION_MARGIN), push(joint, 0.0, FRICTION_MARGIN)
        rest[j] = min(max(angle[j], plain[j] - up), plain[j] - down)


class StockServos:
    """Turns plain goals into those with which stiff servos push as the stock ones would have.

    A twin with the `stock` registers gets the plain goals. Its motor's torque is the one to give.
    """

    def __init__(self, stock: Records, stiff: Records, ends: Floats, dt: float) -> None:
        """Both are `SERVO` records (5,), and `ends` (2, 5) is the joints' range in rad."""
        self._twin, self._servos = Plant(1, dt), stock[None].copy()
        self._servos["dead_time"] = 0  # the real servos add theirs
        self._servos["low_stop"], self._servos["high_stop"] = ends
        self._share = stiffness(stock) / stiffness(stiff)

    def start(self, angle: Floats, plain: Floats) -> None:
        self._twin.place(np.arange(1), self._servos, angle[None], np.zeros(1), plain[None])

    def follow(self, plain: Floats) -> Floats:
        """The goal (5,) in rad for the coming step."""
        before = self._goal(plain)
        self._twin.step(plain[None].copy())
        return (before + self._goal(plain)) / 2

    def _goal(self, plain: Floats) -> Floats:
        angle, setpoint = (self._twin.blocks[name][0, :, 0] for name in ("encoder", "setpoint"))
        aim = np.where(self._servos["acceleration"][0] > 0, setpoint, plain)  # with no profile
        return angle + self._share * (aim - angle)


class ReferenceArm:
    """Another arm, with the `SERVO` records `constants`, that gets the actions as its goals."""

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

"""Hands, walls and holds: the arm is no more forceful or restless than under plain LeRobot."""

import numpy as np
from numpy.typing import ArrayLike

from subtick.arm.units import JOINTS, MRAD, TICK
from subtick.arrays import Floats
from subtick.desk.rig import Rig, move, through
from subtick.desk.scenario import Bound, reversals, scenario
from subtick.eval.holds import SETTLED_AFTER_S
from subtick.sysid.excitation import CENTRE

_JOINT = np.eye(JOINTS)
_WAYS = ("down", "up", "forward", "back", "left", "right")
_DIRECTIONS = np.array([[0, 0, -1], [0, 0, 1], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]], float)


@scenario(
    dict(zip(_WAYS, _DIRECTIONS, strict=True)), force=Bound("N", 1, 4), rebound=Bound("mm", 0, 25)
)
def press(rig: Rig, direction: Floats) -> dict[str, float]:
    """A hand pushes the tip 30 mm through 300 N/m for 2 s, and lets go at once."""
    rig.start()
    rest = float(rig.arm.tip @ direction)

    def push(time: float) -> None:
        rig.arm.press(direction, rest + 0.03 * min(time / 0.3, 1), 300)

    pressed = rig.play(move(CENTRE, CENTRE, 1), 2, before=push)
    rig.arm.press(direction, rest, 0)
    freed = rig.tip(rig.stand(CENTRE, 1)["angle"]) @ direction
    return {"force": pressed["force"].max(), "rebound": 1e3 * max(rest - freed.min(), 0)}


@scenario(
    {
        "elbow, 10 mrad deep": (2, 1, 0.01),
        "elbow, 45 mrad deep": (2, 1, 0.045),
        "lift, 45 mrad deep": (1, -1, 0.045),
        "pan, 25 mrad deep": (0, 1, 0.025),
    },
    arms=("ordinary", "loose", "worn", "exact"),
    torque=Bound("N·m", 1, 0.5),
    overshoot=Bound("mrad", 1, 15),
)
def wall(rig: Rig, case: tuple[int, int, float]) -> dict[str, float]:
    """A joint's target lies inside a rigid obstacle, which is then taken away."""
    joint, way, depth = case
    rig.start()
    target, stops = CENTRE + 0.15 * way * _JOINT[joint], rig.arm.stops.copy()
    rig.arm.stops[int(way > 0), joint] = target[joint] - way * depth
    rig.play(through(np.array([CENTRE, target]), 0.5), 1.5)
    torque = (way * rig.stand(target, 3)["torque"][:, joint]).max()
    rig.arm.stops[:] = stops
    beyond = way * (rig.stand(target, 1)["angle"] - target)[:, joint]
    return {"torque": torque, "overshoot": beyond.max(initial=0) / MRAD}


@scenario({"12 mm deep": 0.012}, arms=("ordinary", "loose"), torque=Bound("N·m", 1, 0.5))
def table(rig: Rig, depth: float) -> dict[str, ArrayLike]:
    """The target lies below the table."""
    rig.start()
    low = CENTRE + np.array([0, 0.3, 0.3, 0.2, 0])
    rig.arm.table = rig.tip(low[None])[0, 2] + depth
    rig.play(through(np.array([CENTRE, low]), 1), 2)
    return {"torque": rig.stand(low, 3)["torque"][:, 1:4].max(axis=0)}


@scenario(
    {
        f"{place}, {grams} g": (offset, grams / 1e3)
        for grams in (0, 200)
        for place, offset in (("on a tick", 0.0), ("between ticks", 0.5))
    },
    reversals=Bound("1/s", 0, 0.1),
    wander=Bound("mrad", 0, 4),
    torque=Bound("N·m", 1, 0.8),
)
def hold(rig: Rig, case: tuple[float, float]) -> dict[str, ArrayLike]:
    """A short move, and then ten seconds of the hold from its third second on."""
    offset, payload = case
    rig.start(payload=payload)
    shift = np.random.default_rng(rig.setup.seed).uniform(-0.3, 0.3, JOINTS)
    pose = (np.rint((CENTRE + shift) / TICK) + offset) * TICK
    rig.play(move(CENTRE, pose, 0.8), 0.8 + SETTLED_AFTER_S)
    tape = rig.stand(pose, 10.1)
    return {
        "reversals": reversals(tape),
        "wander": np.ptp(tape["angle"], axis=0) / MRAD,
        "torque": np.abs(tape["torque"]).max(axis=0),
    }

"""The reversal gate, which keeps a planner from chattering across the dead band on a hold."""

from typing import Any

import numpy as np

from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Mask, Records
from subtick.control.model import JointModel
from subtick.jit import inline, kernel

HOLD_SPEED = 0.005  # rad/s; a slower target is a hold
_PAUSE_S = 0.2

_GATE = np.dtype([("side", float), ("since_reversal_s", float), ("overrode", np.bool_)], align=True)


class ReversalGate:
    """On a hold, sends the target itself in place of a reversal that is small or comes too soon."""

    def __init__(self, model: JointModel, worthwhile_ticks: float = 1.5) -> None:
        self.model, self._worthwhile = model, worthwhile_ticks * TICK
        self._state = np.zeros((model.arms, JOINTS), _GATE)
        self.overrode = self._state["overrode"]  # (arms, 5), in the last step

    def reset(self, fresh: Mask) -> None:
        self._state[fresh] = (0, _PAUSE_S, False)

    def apply(self, goal: Floats, angle: Floats) -> Floats:
        """Change `goal` (arms, 5) in place, given the estimated `angle`; both in rad."""
        model = self.model
        _gate_all(model.joints, model.course, model.dt, self._worthwhile, self._state, angle, goal)
        return goal


@inline
def push_side(offset: float, band: float) -> float:
    """−1 or 1 for a goal this far from the target that counts as a push, else 0."""
    return np.sign(offset) * (abs(offset) > max(band / 2, TICK))


@inline
def _holding(joint: Any, course: Records) -> bool:
    """Whether the target stays slow until the goal sent now has had its effect."""
    fastest = 0.0
    for k in range(joint.delay, joint.delay + 3):
        fastest = max(fastest, abs(course[k].speed))
    return fastest < HOLD_SPEED


@kernel
def _gate_all(
    joints: Records,
    course: Records,
    dt: float,
    worth: float,
    gates: Records,
    angle: Floats,
    goal: Floats,
) -> None:
    for arm in range(len(joints)):
        for j in range(JOINTS):
            joint, gate, target = joints[arm, j], gates[arm, j], course[arm, j, 0].target
            side = push_side(np.rint(goal[arm, j] / TICK) * TICK - target, joint.band)
            gate.since_reversal_s += dt
            gate.overrode = False
            if side * gate.side < 0:
                worthwhile = abs(angle[arm, j] - target) > worth
                allowed = worthwhile and gate.since_reversal_s >= _PAUSE_S - 1e-9
                if joint.band > 0 and not allowed and _holding(joint, course[arm, j]):
                    goal[arm, j], gate.overrode = target, True
                else:
                    gate.side, gate.since_reversal_s = side, 0.0
            elif side:
                gate.side = side

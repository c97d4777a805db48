"""The guard against ringing, for an arm that answers its goals far harder than its constants say.

No model helps there, since the constants are all that it has. So a planner whose corrections keep
swinging becomes as gentle as it is on a rough path, and then slowly firm again.
"""

import math

import numpy as np

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask, Records
from subtick.baselines.planners.gate import HOLD_SPEED
from subtick.control.dynamics import ANGLE, sent_goal
from subtick.control.model import JointModel
from subtick.control.swings import SWING, turned
from subtick.jit import kernel

_SWING = 0.02  # rad of correction, beyond what it takes to cross the joint's dead parts
_LARGE_SWING = 0.1  # rad, that counts as a further turn; a large oscillation is a slow one
_MEMORY_S = 0.5  # of turns
_FIRST_CAUTION, _MOST_CAUTION, _CAUTION_LASTS_S = 0.04, 2.0, 8.0
_STRANDED = 0.003  # rad from a standing target; a quiet joint that stays there is too gentle
# After a jump of the target, or far from it, the first swings are called for.
_JUMP, _FAR_OFF, _EXCUSED = 12.0, 0.3, 6.0  # rad/s², rad, and turns

_STATE = np.dtype([("swing", SWING), ("extreme", float), ("turns", float), ("caution", float)])


class RingingGuard:
    """`gentleness` (arms, 5) is 1 on a rough path, and grows with turns beyond `most_turns`."""

    def __init__(self, model: JointModel, most_turns: float) -> None:
        self.model, self._most_turns = model, most_turns
        self._state = np.zeros((model.arms, JOINTS), _STATE)
        self.gentleness = np.zeros((model.arms, JOINTS))

    def reset(self, fresh: Mask) -> None:
        self._state[fresh] = 0

    def watch(self) -> None:
        """Look at the goal that was last sent."""
        model = self.model
        known = model.joints, model.course, model.state, model.reference.rough, model.dt
        _watch(*known, self._most_turns, self._state, self.gentleness)


@kernel
def _watch(
    joints: Records,
    course: Records,
    believed: Floats,
    rough: Floats,
    dt: float,
    most: float,
    states: Records,
    gentleness: Floats,
) -> None:
    fade, relax = math.exp(-dt / _MEMORY_S), math.exp(-dt / _CAUTION_LASTS_S)
    for arm in range(len(states)):
        for j in range(JOINTS):
            state, joint = states[arm, j], joints[arm, j]
            acting = course[arm, j, joint.dead_steps]
            correction = sent_goal(joint, -1) - acting.target - acting.effort
            dead = joint.band + 2 * (joint.backlash + joint.kick)
            off = believed[arm, j, ANGLE] - acting.target
            stranded = state.turns < 1 and abs(off) > _STRANDED and abs(acting.speed) < HOLD_SPEED
            state.turns, state.caution = state.turns * fade, state.caution * relax
            state.caution *= fade if stranded else 1.0
            if abs(acting.accel) > _JUMP or abs(off) > _FAR_OFF:
                state.turns = -_EXCUSED
            extreme = state.swing.trailing
            if turned(state.swing, correction, _SWING + dead):
                state.turns += 1 + min(abs(extreme - state.extreme) / _LARGE_SWING, 2.0)
                state.extreme = extreme
                if state.turns > most:
                    state.caution = min(2 * state.caution + _FIRST_CAUTION, _MOST_CAUTION)
            gentleness[arm, j] = max(state.caution, rough[arm, j])

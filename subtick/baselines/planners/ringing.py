"""The guard against ringing, for an arm that answers its goals far harder than its constants say.

No model helps there, since the constants are all that it has. So while a joint or its goal keeps
swinging, the planner grows as cautious as it is on a rough path, and then slowly firm again.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from subtick.arm.servo import beyond
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask, Records
from subtick.control.dynamics import ANGLE, SPEED, sent_goal
from subtick.control.model import JointModel, Known
from subtick.jit import kernel

_MEMORY_S = 0.5  # of swings
_RELIEF_S = 0.06  # in which a joint that is stuck off a standing target loses its caution
_STILL = 0.02  # rad/s
_FIRST_CAUTION, _CAUTION_LASTS_S = 0.04, 8.0

_STATE = np.dtype(
    [
        ("trailing", float),  # rad, the signal, dragged along with some slack
        ("way", float),
        ("travel", float, 3),  # rad, of this swing and of the last two
        ("caution", float),
        ("relief", float),  # the share of it that is waived
    ]
)


class _Settings(NamedTuple):
    swing_rad: float
    swing_gain: float
    ringing_turns: float


class RingingGuard:
    """Watches the goal's correction, less `swing_gain` times the joint's error.

    That signal turns when it comes back by `swing_rad`. A load or a step makes it turn twice, so a
    swing counts only as far as the least of the last three went.

    Attributes:
        swings: (arms, 5) rad, the sum of recent swings.
        caution: (arms, 5), from the path's roughness to 1. It doubles with each turn that takes
            `swings` beyond `ringing_turns` times `swing_rad`. It is waived for a joint that has
            stuck off a standing target.
    """

    def __init__(self, model: JointModel, settings: Any) -> None:
        self.model = model
        self._settings = _Settings(*(getattr(settings, name) for name in _Settings._fields))
        self._state = np.zeros((model.arms, JOINTS), _STATE)
        self.swings, self.caution = np.zeros((2, model.arms, JOINTS))

    def reset(self, fresh: Mask) -> None:
        self._state[fresh] = self.swings[fresh] = 0

    def watch(self) -> None:
        """Look at the model's present state, and at the goal that was last sent."""
        known, rough = self.model.known, self.model.reference.rough
        _watch(known, rough, self._settings, self._state, self.swings, self.caution)


@kernel
def _watch(
    known: Known, rough: Floats, s: _Settings, states: Records, swings: Floats, caution: Floats
) -> None:
    fade, relax = math.exp(-known.dt / _MEMORY_S), math.exp(-known.dt / _CAUTION_LASTS_S)
    for arm in range(len(states)):
        for j in range(JOINTS):
            state, joint, steps = states[arm, j], known.joints[arm, j], known.course[arm, j]
            acting, error = steps[joint.dead_steps], known.state[arm, j, ANGLE] - steps[0].target
            signal = sent_goal(joint, -1) - acting.target - acting.effort - s.swing_gain * error
            move = beyond(signal - state.trailing, s.swing_rad / 2)
            swings[arm, j], state.caution = swings[arm, j] * fade, state.caution * relax
            if move * state.way < 0:
                swings[arm, j] += s.swing_rad + state.travel.min()
                state.travel[:] = 0.0, state.travel[0], state.travel[1]
                excess = swings[arm, j] / (s.ringing_turns * s.swing_rad)
                if excess > 1:
                    state.caution = min(2 * state.caution + _FIRST_CAUTION * excess, 1.0)
                    state.relief = 0.0
            state.trailing, state.way = state.trailing + move, np.sign(move) if move else state.way
            state.travel[0] += abs(move)
            # In the dead band the cost is flat, and a cautious plan would never cross it.
            off = abs(error) > 1.5 * joint.resolution + joint.backlash
            stuck = off and abs(known.state[arm, j, SPEED]) < _STILL
            state.relief += (1 - state.relief) * stuck * known.dt / _RELIEF_S
            state.relief *= abs(acting.speed) < _STILL
            caution[arm, j] = max(state.caution, rough[arm, j]) * (1 - state.relief)

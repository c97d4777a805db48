"""The hold gate, which keeps a planner from hunting around a target that stands."""

import numpy as np

from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Joint, Mask, Records
from subtick.baselines.planners.inverse import inverse
from subtick.control.course import side
from subtick.control.model import JointModel
from subtick.jit import inline, kernel

HOLD_SPEED = 0.005  # rad/s; a slower target is a hold
_PATIENCE = 1.3  # by which the tolerance grows with each further try
_MOST_TOLERANCE = 2.5 * TICK  # beyond the first try's

_GATE = np.dtype(
    [
        ("parked", np.bool_),
        ("goal", float),  # rad, that a parked joint is sent
        ("tolerance", float),  # rad, beyond the first try's
        ("side", float),  # of the last error that was worth a move
    ],
    align=True,
)


class HoldGate:
    """Parks a joint that is close enough to a standing target, on a goal that friction holds.

    It tries again once the error exceeds `worthwhile_ticks`, or a share of the actions' noise. A
    joint that sticks and slips past the target is allowed a larger error with each try.
    """

    def __init__(self, model: JointModel, worthwhile_ticks: float) -> None:
        self.model, self._worthwhile = model, worthwhile_ticks * TICK
        self._state = np.zeros((model.arms, JOINTS), _GATE)

    @property
    def parked(self) -> Mask:
        """(arms, 5), in the last step."""
        return self._state["parked"]

    def reset(self, fresh: Mask) -> None:
        self._state[fresh] = 0

    def apply(self, goal: Floats, angle: Floats, w: Floats) -> Floats:
        """Change `goal` (arms, 5) in place, given the estimated `angle` and `w`; all in rad."""
        model = self.model
        known = model.joints, model.course, model.state, model.reference.doubt, model.dt
        _gate_all(*known, self._worthwhile, self._state, angle, w, goal)
        return goal


@inline
def _holding(joint: Joint, course: Records, doubt: float, dt: float) -> bool:
    """Whether the target stays slow until the goal sent now has had its effect."""
    fastest = 0.0
    for k in range(joint.dead_steps + round(0.1 / dt)):
        fastest = max(fastest, abs(course[k].speed))
    return fastest < HOLD_SPEED + 4 * doubt


@kernel
def _gate_all(
    joints: Records,
    course: Records,
    state: Floats,
    doubt: Floats,
    dt: float,
    worthwhile: float,
    gates: Records,
    angle: Floats,
    w: Floats,
    goal: Floats,
) -> None:
    for arm in range(len(joints)):
        for j in range(JOINTS):
            joint, gate, steps = joints[arm, j], gates[arm, j], course[arm, j]
            if not _holding(joint, steps, doubt[arm, j], dt):
                gate.parked, gate.tolerance, gate.side = False, 0.0, 0.0
                continue
            error = angle[arm, j] - steps[0].target
            least = worthwhile * max(joint.resolution / TICK, 1.0) + doubt[arm, j]
            if abs(error) > least + gate.tolerance:
                if gate.parked or error * gate.side < 0:
                    grown = (least + gate.tolerance) * _PATIENCE - least
                    gate.tolerance = min(grown, _MOST_TOLERANCE)
                gate.parked, gate.side = False, np.sign(error)
            elif not gate.parked and abs(error) < 0.6 * (least + gate.tolerance):
                # The planner's goal may still push, and the model's is off by what w does not know.
                neutral = inverse(joint, steps, state[arm, j], w[arm, j], 0, dt) + error
                neutral += joint.band * side(steps[0].effort - w[arm, j, 0])
                gate.parked, gate.goal = True, (neutral + goal[arm, j]) / 2
            if gate.parked:
                goal[arm, j] = gate.goal

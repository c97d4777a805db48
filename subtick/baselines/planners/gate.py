"""The hold gate, which brings the goal to rest while the target stands.

Friction makes any feedback hunt: the joint sticks short of its target, and slips past it. So the
error that is worth a move grows with the time that a hold has lasted, until the goal stays where it
is. The push that broke friction is then let go. A load that moves the joint starts the hold anew.
"""

import numpy as np

from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Course, Floats, Joint, Mask, Record, Records
from subtick.baselines.planners.inverse import inverse
from subtick.control.course import side
from subtick.control.dynamics import ANGLE, FRICTION
from subtick.control.model import JointModel, Known
from subtick.jit import inline, kernel

_PATIENCE_S, _TOLERANCE = 1.8, 0.03  # by then, it takes so many rad of error to be worth a move
_SETTLING_S = 0.25  # for a joint to come to rest after its goal
_HARMLESS_NM = 0.2  # of push against friction, that a parked joint may keep


class Gate(Record):
    """One _GATE record."""


_GATE = np.dtype(
    [
        ("parked", np.bool_),
        ("eased", np.bool_),
        ("target", float),  # rad, where the hold began
        ("goal", float),  # rad, that a parked joint is sent
        ("surplus", float),  # rad of that goal, still to be let go
        ("spring_back", float),  # rad, the most that letting it go may move the joint
        ("error", float),  # rad, at which the joint has rested for the last second or so
        ("held_s", float),
        ("parked_s", float),  # since the goal last moved
    ],
    align=True,
)


class HoldGate:
    """Parks a joint that is close enough to a standing target, on a goal that friction holds.

    At first, an error of `worthwhile_ticks` and the actions' noise is worth a move.
    """

    def __init__(self, model: JointModel, worthwhile_ticks: float) -> None:
        self.model, self._worthwhile = model, worthwhile_ticks
        self._state = np.zeros((model.arms, JOINTS), _GATE)

    @property
    def parked(self) -> Mask:
        """(arms, 5), in the last step."""
        return self._state["parked"]

    def reset(self, fresh: Mask) -> None:
        self._state[fresh] = 0

    def apply(self, goal: Floats, w: Floats, swings: Floats) -> Floats:
        """Change `goal` (arms, 5) in place, given the estimated `w` and the guard's `swings`."""
        noise = self.model.reference.width / 2
        _gate(self.model.known, self._state, self._worthwhile, noise, swings, w, goal)
        return goal


@inline
def _strays(gate: Gate, joint: Joint, course: Course, dt: float) -> float:
    """How far the target leaves the hold until the goal sent now has had its effect."""
    farthest = 0.0
    for k in range(joint.dead_steps + round(0.1 / dt) + 1):
        farthest = max(farthest, abs(course[k].target - gate.target))
    return farthest


@inline
def _ease(gate: Gate, joint: Joint, state: Floats, dt: float) -> None:
    """Let go of the push that leans on friction, and of a share that friction can bear instead."""
    if not gate.eased and gate.held_s > _PATIENCE_S and gate.parked_s > _SETTLING_S:
        push, friction = gate.goal - state[ANGLE], state[FRICTION]
        spare = np.sign(push) * friction + 0.85 * joint.load_share * abs(push - friction)
        gate.surplus = np.sign(push) * max(spare - _HARMLESS_NM / joint.stiffness, 0.0)
        gate.eased, gate.spring_back = True, abs(gate.surplus) / 4
    if abs(gate.surplus) > TICK:
        move = gate.surplus * 3 * dt / _SETTLING_S
        gate.goal, gate.surplus, gate.parked_s = gate.goal - move, gate.surplus - move, 0.0


@kernel
def _gate(
    known: Known,
    gates: Records,
    worthwhile_ticks: float,
    noise: Floats,
    swings: Floats,
    w: Floats,
    goal: Floats,
) -> None:
    dt = known.dt
    for arm in range(len(gates)):
        for j in range(JOINTS):
            joint, course, state = known.joints[arm, j], known.course[arm, j], known.state[arm, j]
            gate, error = gates[arm, j], state[ANGLE] - course[0].target
            gate.held_s, gate.parked_s = gate.held_s + dt, (gate.parked_s + dt) * gate.parked
            gate.error += (error - gate.error) * (dt if gate.parked_s > _SETTLING_S else 1.0)
            tick = max(joint.resolution, TICK)
            worthwhile, jitter = worthwhile_ticks * tick + noise[arm, j], tick / 3
            # A joint that swings has met no load, and a still goal is the best cure for it.
            blur = jitter + joint.hysteresis * TICK + swings[arm, j] / 4
            far_off = 2.5 * tick + 5 * joint.backlash + gate.spring_back * gate.parked
            if (
                _strays(gate, joint, course, dt) > jitter + noise[arm, j]
                or abs(error - gate.error) > worthwhile + blur
                or abs(error) > far_off + blur
            ):
                gate.parked, gate.held_s, gate.target = False, 0.0, course[0].target
                continue
            tolerance = worthwhile + _TOLERANCE * (gate.held_s / _PATIENCE_S) ** 8
            gate.parked &= abs(error) < tolerance
            if not gate.parked and abs(error) < 0.6 * tolerance:
                # The planner's goal may still push, and the model's is off by what w does not know.
                neutral = inverse(joint, course, state, w[arm, j], 0, dt) + error
                neutral += joint.band * side(course[0].effort - w[arm, j, 0])
                gate.parked, gate.goal = True, (neutral + goal[arm, j]) / 2
                gate.eased, gate.surplus, gate.spring_back = False, 0.0, 0.0
            if gate.parked:
                _ease(gate, joint, state, dt)
                goal[arm, j] = gate.goal

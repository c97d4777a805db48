"""The joint model's state and equations: the servo law, one joint at a time, in goal units.

    setpoint chases goal(t − dead time)
    drive = the firmware's answer to setpoint − reading
    rotor:  a_rotor · u̇ + lag · u = gain · drive − friction + w − gear
    link:   a_link · q̈ = gear − sag − coupling

Torques are divided by the stiffness, so they are in rad. Sag and the other joints' coupling are
taken along the target. The gear is a spring beyond the backlash, and rigid where there is none.
The firmware's switches are softened into ramps, since nobody knows just when they will flip.

Everything steps eight futures of an arm at once: `begin`, change some lanes, then `advance`.
"""

from typing import Any, NamedTuple, cast

import numpy as np

from subtick.arm.parameters import MAX_DEAD_TIME_S, SERVO
from subtick.arm.push import push_for
from subtick.arm.servo import (
    LANES,
    ONE,
    beyond,
    chase,
    clip,
    friction_limit,
    gear_load,
    slide,
)
from subtick.arm.timing import HORIZON_S, MAX_RATE_HZ
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Course, CourseStep, Floats, Joint, Joints, Records, Rollouts
from subtick.jit import inline, kernel

PAST = -1  # the index in a course of the step that has just ended
USUAL_ACCEL = 40.0  # rad/s², at which the profile's softness is 1
REMEMBERED = round(MAX_DEAD_TIME_S * MAX_RATE_HZ) + 2  # goals
MAX_STEPS = round(HORIZON_S * MAX_RATE_HZ) + REMEMBERED


class State(NamedTuple):
    """One row of the table of states.

    Attributes:
        at_rest: its value at a reset, unless `rest` works out another.
        probe: the step of the finite difference that gives filters their slopes by it, if they get
            any. The steps are wide, so that a slope looks across the corners of friction.
        bounds: within which an observer's correction is kept.
    """

    meaning: str
    at_rest: float = 0.0
    probe: float = 0.0
    bounds: tuple[float, float] = (-np.inf, np.inf)


# A state is an array (…, len(STATES)). Those from BACKLASH on change only when an observer says so,
# and `ekf` estimates each of them that has a probe.
STATES = {
    "angle": State("rad", probe=TICK),
    "speed": State("rad/s", probe=0.02),
    "slack": State("rad, rotor minus link", probe=0.001),
    "slack_speed": State("rad/s"),
    "friction": State("rad"),
    "setpoint": State("rad"),
    "setpoint_speed": State("rad/s"),
    "past_error": State("rad, what the D term compares e with"),
    "hysteresis": State("rad by which the encoder is below the angle"),
    "backlash": State("rad", probe=0.001, bounds=(0, 0.03)),
    "softness": State("√(USUAL_ACCEL / the profile's acceleration)", probe=0.1, bounds=(0, 7)),
    "gain": State("the true stiffness over the nominal one", 1, 0.1, (0.3, 3)),
    "friction_scale": State("likewise for friction", 1, bounds=(0.1, 4)),
    "damping_scale": State("likewise for damping", 1, bounds=(0.4, 1.9)),
    "w": State("rad, the torque that the model misses", probe=0.003),
}
place = list(STATES).index
ANGLE, SPEED, SLACK, SLACK_SPEED = map(place, ("angle", "speed", "slack", "slack_speed"))
FRICTION, SETPOINT, SETPOINT_SPEED = map(place, ("friction", "setpoint", "setpoint_speed"))
PAST_ERROR, HYSTERESIS, BACKLASH = map(place, ("past_error", "hysteresis", "backlash"))
SOFTNESS, GAIN, W = map(place, ("softness", "gain", "w"))
FRICTION_SCALE, DAMPING_SCALE = map(place, ("friction_scale", "damping_scale"))
STATE_SIZE = len(STATES)
PROBES = np.array([state.probe for state in STATES.values()])
_AT_REST = np.array([state.at_rest for state in STATES.values()], float)
_BOUNDS = np.array([state.bounds for state in STATES.values()], float)
# Scratch, kept in the same array as the state: LLVM vectorises only what it can see not to overlap.
_OLDER, _NEWER, _ACCEL, _DRIVE = range(STATE_SIZE, STATE_SIZE + 4)

# A joint's numbers as the substeps use them: in goal units, with no division left to do, and in
# single precision, which is twice as fast and still resolves a thousandth of a tick.
_LAW = np.dtype(
    [
        (name, np.float32)
        for name in (
            *("h", "per_h", "arrival", "top_speed", "cut", "band", "kick", "strength"),
            *("derivative", "forgetting", "dry", "load_share", "motor_share", "stiction"),
            *("per_stribeck", "pull", "grip", "lag", "rotor_give", "link_give"),
            *("spring", "drag", "widest", "low_stop", "high_stop"),
        )
    ]
)
_ZERO, _PER_TICK, _PER_CRAWL, _PER_TWO_TICKS = (
    cast(Any, np.float32(v)) for v in (0, 1 / TICK, 10, 0.5 / TICK)
)
_single: Any = np.float32

JOINT = np.dtype(
    [
        *SERVO.descr,
        ("stiffness", float),  # N·m/rad
        ("dead_band", float),  # rad
        ("max_accel", float),  # rad/s²
        ("resolution", float),  # rad, of a reading
        ("lag", float),  # s
        ("inertia", float),  # s², of rotor and link, at the present target
        ("strength", float),  # rad, the most that the motor gives
        ("kick", float),  # rad, of the start-up force
        ("h", float),  # s, of a substep
        ("substeps", np.int64),
        ("dead_steps", np.int64),  # the dead time is dead_steps + split steps
        ("split", float),
        ("law", _LAW),
        ("sent", float, REMEMBERED),  # rad, goals, newest first
    ],
    align=True,
)

ROLLOUTS = np.dtype(
    [
        ("x", np.float32, (JOINTS, STATE_SIZE + 4, LANES)),
        ("goals", np.float32, (JOINTS, REMEMBERED + MAX_STEPS, LANES)),  # rad; see `goal_row`
    ],
    align=True,
)


def new_rollouts() -> Records:
    """Room for `begin` and `advance`: one `ROLLOUTS` record."""
    return np.zeros(1, ROLLOUTS)


@inline
def goal_row(n: int) -> int:
    """The row in `goals` of the goal sent n steps from now. Those before now are `begin`'s."""
    return REMEMBERED + n


@inline
def arriving(joint: Joint, k: int) -> int:
    """How many steps from now the goal is sent that takes over during step k."""
    return k - joint.dead_steps


@inline
def sent_goal(joint: Joint, n: int) -> float:
    """The goal that was sent −n steps ago."""
    return joint.sent[-1 - n]


@inline
def begin(r: Rollouts, joints: Joints, state: Floats) -> None:
    """Put one arm's `state` (5, STATE_SIZE), and the goals on their way, in every lane."""
    for j in range(JOINTS):
        for s in range(STATE_SIZE):
            for i in range(LANES):
                r.x[j, s, i] = state[j, s]
        for n in range(arriving(joints[j], PAST) - 1, 0):
            for i in range(LANES):
                r.goals[j, goal_row(n), i] = sent_goal(joints[j], n)


@inline
def rest(joint: Joint, step: CourseStep, angle: float, state: Floats) -> float:
    """Fill `state` for a joint that has long stood at `angle`; returns the goal that holds it."""
    for s in range(STATE_SIZE):
        state[s] = _AT_REST[s]
    state[ANGLE], state[HYSTERESIS] = angle, joint.hysteresis * TICK / 2
    state[BACKLASH], state[SOFTNESS] = joint.backlash, np.sqrt(USUAL_ACCEL / joint.max_accel)
    way = clip(step.sag * 1e3, 1.0)
    state[SLACK] = way * joint.backlash + step.sag * _compliance(joint)
    push = push_for(step.sag, 1.0, joint.kick, abs(way) * joint.dead_band)
    state[PAST_ERROR] = push - way * joint.dead_band
    state[SETPOINT] = angle - state[HYSTERESIS] + push
    return state[SETPOINT]


@inline
def _compliance(joint: Joint) -> float:
    return joint.stiffness / joint.gear_stiffness * (joint.backlash > 0)


@inline
def discretise(joint: Joint) -> None:
    """Fill the joint's `law`, which changes with its inertia."""
    law, h, per_nm = joint.law, joint.h, 1 / joint.stiffness
    law.h, law.per_h, law.arrival = h, 1 / h, joint.split * joint.substeps
    law.top_speed, law.cut = joint.max_speed, joint.truncation * TICK / 2
    law.band, law.kick, law.strength = joint.dead_band, joint.kick, joint.strength
    law.derivative, law.forgetting = joint.d_gain / (2 * joint.p_gain), h / joint.derivative_s
    law.load_share, law.motor_share = joint.load_share, joint.motor_share
    law.stiction, law.per_stribeck = joint.stiction, 1 / joint.stribeck_speed
    law.pull, law.grip = h * joint.sigma * per_nm, joint.grip
    law.lag, law.widest = joint.lag, joint.hysteresis * TICK
    law.low_stop, law.high_stop = joint.low_stop, joint.high_stop
    rotor = joint.rotor_inertia * per_nm
    law.rotor_give, law.link_give = h / (rotor + h * joint.lag), h / (joint.inertia - rotor)
    law.spring = 1 / (_compliance(joint) + h * (law.rotor_give + law.link_give))
    # The link's friction can only stop it. What a light link cannot take that way, the rotor feels.
    link_friction = joint.link_friction * per_nm * (joint.backlash > 0)
    law.drag = law.link_give * link_friction
    law.dry = joint.dry * per_nm + link_friction * law.drag / (law.drag + 0.2)


@inline
def _firmware(r: Rollouts, j: int, law: Any, substep: int) -> None:
    """From the goals and the angle to the drive."""
    arrived = min(max(_single(substep + 1) - law.arrival, _ZERO), ONE)
    h, per_h, top_speed, cut, band = law.h, law.per_h, law.top_speed, law.cut, law.band
    derivative, forgetting, kick, strength = law.derivative, law.forgetting, law.kick, law.strength
    for i in range(LANES):
        goal = r.x[j, _OLDER, i] + arrived * (r.x[j, _NEWER, i] - r.x[j, _OLDER, i])
        distance = goal - r.x[j, SETPOINT, i]
        speed = chase(distance, r.x[j, SETPOINT_SPEED, i], r.x[j, _ACCEL, i], top_speed, h, per_h)
        setpoint = r.x[j, SETPOINT, i] + h * speed
        gap = setpoint - r.x[j, ANGLE, i] + r.x[j, HYSTERESIS, i]
        error = beyond(gap - cut * min(abs(speed) * _PER_CRAWL, ONE), band)
        change = error - r.x[j, PAST_ERROR, i]
        felt = min(abs(change) * _PER_TWO_TICKS, ONE)
        drive = error + derivative * change * felt * felt
        r.x[j, _DRIVE, i] = clip(drive + kick * clip(drive * _PER_TICK, ONE), strength)
        r.x[j, SETPOINT, i], r.x[j, SETPOINT_SPEED, i] = setpoint, speed
        r.x[j, PAST_ERROR, i] += forgetting * change


@inline
def _mechanics(r: Rollouts, j: int, law: Any, step: CourseStep) -> None:
    """From the drive to the motion, by the plant's own semi-implicit Euler step."""
    h, per_h, lag, pull, grip = law.h, law.per_h, law.lag, law.pull, law.grip
    dry, share, stiction, motor_share = law.dry, law.load_share, law.stiction, law.motor_share
    rotor_give, link_give, spring, drag = law.rotor_give, law.link_give, law.spring, law.drag
    per_stribeck, widest, low, high = law.per_stribeck, law.widest, law.low_stop, law.high_stop
    sag, load = _single(step.sag), _single(step.load)
    for i in range(LANES):
        angle, speed = r.x[j, ANGLE, i], r.x[j, SPEED, i]
        drive, rotor_speed = r.x[j, _DRIVE, i] * r.x[j, GAIN, i], speed + r.x[j, SLACK_SPEED, i]
        borne = gear_load(motor_share, drive, sag)
        limit = friction_limit(dry, share, stiction, borne, rotor_speed * per_stribeck)
        limit *= r.x[j, FRICTION_SCALE, i]
        friction = r.x[j, FRICTION, i] = slide(r.x[j, FRICTION, i], pull * rotor_speed, limit, grip)
        friction += lag * r.x[j, DAMPING_SCALE, i] * rotor_speed

        rotor_speed += rotor_give * (drive - friction + r.x[j, W, i])
        speed = beyond(speed + link_give * load, drag)
        slack = r.x[j, SLACK, i]
        gear = spring * beyond(slack + h * (rotor_speed - speed), r.x[j, BACKLASH, i])
        move = h * (speed + link_give * gear)
        move = min(max(move, min(low - angle, _ZERO)), max(high - angle, _ZERO))
        speed = move * per_h
        slack_speed = rotor_speed - rotor_give * gear - speed

        r.x[j, ANGLE, i], r.x[j, SPEED, i] = angle + move, speed
        r.x[j, SLACK, i], r.x[j, SLACK_SPEED, i] = slack + h * slack_speed, slack_speed
        r.x[j, HYSTERESIS, i] = min(max(r.x[j, HYSTERESIS, i] + move, _ZERO), widest)


@kernel
def advance(r: Rollouts, joints: Joints, course: Course, k: int) -> None:
    """Take every lane of one arm through step k of its `course` (5, steps + 1)."""
    for j in range(JOINTS):
        row = goal_row(arriving(joints[j], k))
        for i in range(LANES):
            r.x[j, _OLDER, i], r.x[j, _NEWER, i] = r.goals[j, row - 1, i], r.goals[j, row, i]
        for i in range(LANES):
            r.x[j, _ACCEL, i] = USUAL_ACCEL / (r.x[j, SOFTNESS, i] ** 2 + 1e-12)
    # The joints are the inner loop, so that the processor overlaps their long chains of steps.
    for substep in range(joints[0].substeps):
        for j in range(JOINTS):
            _firmware(r, j, joints[j].law, substep)
        for j in range(JOINTS):
            _mechanics(r, j, joints[j].law, course[j, k])


@inline
def set_w(r: Rollouts, w: Floats, k: int) -> None:
    """Give every lane the `w` (5, steps) of step k."""
    for j in range(JOINTS):
        for i in range(LANES):
            r.x[j, W, i] = w[j, k]


@inline
def keep_possible(joint: Joint, step: CourseStep, x: Floats) -> None:
    """Bring a state `x` (STATE_SIZE,) that an observer has corrected back within what can be."""
    for s in range(BACKLASH, W):
        x[s] = min(max(x[s], _BOUNDS[s, 0]), _BOUNDS[s, 1])
    x[SLACK] = clip(x[SLACK], x[BACKLASH] + (abs(step.sag) + 0.02) * _compliance(joint))

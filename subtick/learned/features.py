"""What a network sees of each joint. Everything is of order one, and sits at a fixed time in s.

Wide-ranging quantities pass through asinh, which is linear within about one unit and then
logarithmic. There are no second differences of readings: they would be mostly rounding.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subtick.arm.servo import beyond, clip
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import CourseStep, Floats, Joint, Mask, Records
from subtick.control import dynamics as x
from subtick.control.course import side
from subtick.control.dynamics import PAST, arriving, sent_goal
from subtick.jit import inline, kernel

_AHEAD_MS = (0, 33, 67, 100, 167)
_GOALS = {
    "older": "the older of the two goals that acted in the last step",
    "newer": "the newer of them",
    "last": "the last goal sent",
}

# A checkpoint names the features that it takes. Add new ones freely, but never change an old one.
# "Own" is the observer's prediction from its last estimate, which the network had corrected.
_STATE = {
    "innovation": "the reading minus the filter's prediction",
    "own_innovation": "the reading minus the observer's own prediction",
    "seen": "−1 if the reading was missing, and else 0",
    "error": "the reading minus the target",
    "filter_error": "the filter's angle minus the target",
    "filter_residual": "the reading minus the filter's angle",
    "speed_error": "the filter's speed minus the target's",
    "moved": "the change of the reading",
    "moved_error": "that change minus the target's",
    "own_angle": "the last estimated angle minus the last reading",
    "own_w": "the last estimated w minus the filter's",
    "filter_w": "the filter's w",
    "filter_w_ahead": "its change until the next goal acts",
    "filter_w_change": "its change in the last step",
    "youth": "2 at a reset, fading over 0.7 s",
    "sag": "gravity over the stiffness",
    "payload_sag": "the same, for each kg in the gripper",
    "friction": "friction along the target, where the next goal will act",
    "effort": "what the motor must give there",
}
_CONSTANTS = {
    "lag": "damping over stiffness",
    "inertia": "inertia over stiffness",
    "dead_time": "the dead time",
    "band": "the dead band",
    "dry": "friction without load, over the stiffness",
    "load_share": "friction per unit of load",
    "stiction": "the share of extra friction at rest",
    "sigma": "the stiffness of friction before it slides",
    "stribeck_speed": "the speed at which stiction fades",
    "grip": "1 if friction never creeps",
    "softness": "0 without a goal profile, and 1 with LeRobot's",
    "dt": "the length of a step, over 1/30 s",
}
_SENT = {
    f"{goal}_{name}": f"{meaning} {said}"
    for goal, said in _GOALS.items()
    for name, meaning in (
        ("extra_effort", "the effort beyond what the model needs, of"),
        ("in_band", "the place within the dead band, of"),
    )
}
_WHEN = {"past": "in the last step"} | {str(ms): f"{ms} ms on" for ms in _AHEAD_MS}
_COURSE = {
    f"{name}_{when}": f"{meaning}, {said}"
    for when, said in _WHEN.items()
    for name, meaning in (
        ("speed", "the target's speed"),
        ("direction", "the direction in which friction resists"),
        ("accel", "the target's acceleration"),
        ("side", "the side of the dead band on which the motor works"),
    )
}
_FIRMWARE = {
    "backlash": "the backlash",
    "d_gain": "the D register",
    "kick": "the start-up force over the stiffness",
    "hysteresis": "the ticks by which a rising joint reads low",
    "resolution": "the encoder's step",
    "doubt": "the noise in the actions",
    "edge": "the way that the reading last changed",
    "edge_age": "2 when it changes, fading over 0.15 s",
    "room_below": "the own angle minus the lowest that the reading allows",
    "room_above": "the highest that it allows, minus the own angle",
    "own_hysteresis": "where the angle lies within the encoder's hysteresis",
    "own_speed": "the own speed minus the filter's",
    "own_slack": "the rotor's angle minus the link's",
    "own_flank": "that, as a share of the backlash",
    "own_slack_speed": "how fast it changes",
    "own_friction": "the model's friction",
    "own_drive": "the firmware's setpoint minus its reading",
    "own_setpoint": "the last goal minus that setpoint",
    "own_past_error": "the change of error that the D term sees",
    "filter_slack": "the filter's rotor angle minus its link angle",
    "filter_backlash": "the filter's backlash minus the constants'",
    "filter_softness": "the filter's softness of the goal profile",
    "filter_gain": "the share by which the filter finds the servo stiffer",
}
MEANINGS = _STATE | _CONSTANTS | _SENT | _COURSE | _FIRMWARE
FEATURES = tuple(MEANINGS)
VERSION_1_FEATURES = FEATURES[: -len(_FIRMWARE)]
DT = FEATURES.index("dt")  # the step's length over 1/30 s
_FIRST_SENT, _FIRST_COURSE, _FIRST_FIRMWARE = (
    FEATURES.index(next(iter(group))) for group in (_SENT, _COURSE, _FIRMWARE)
)

# What the observer keeps of each joint from one step to the next.
Memory = Any
MEMORY = np.dtype(
    [
        ("age_s", float),
        ("reading", float),  # rad
        ("edge", float),  # −1 or 1: the way that the reading last changed
        ("edge_age_s", float),
        ("filter_w", float),  # rad
        ("angle", float),  # rad, the network's last estimate
        ("squares", float, 2),  # rad², the recent innovations of the network and of the filter
    ]
)
Belief = tuple[Floats, Floats, Floats]  # an observer's state, w and innovation


@inline
def squash(value: float) -> float:
    """asinh, in a form that is quicker than the library's and exact enough."""
    return math.copysign(math.log(abs(value) + math.sqrt(value * value + 1)), value)


@inline
def _put(row: NDArray[np.float32], start: int, values: Any) -> None:
    for i in range(len(values)):
        row[start + i] = values[i]


@kernel
def describe(
    joints: Records,
    course: Records,
    doubt: Floats,
    dt: float,
    memory: Records,
    evidence: Records,
    seen: Mask,
    own: Belief,
    filtered: Belief,
) -> NDArray[np.float32]:
    """`FEATURES`, (arms, 5, F), from our `own` prediction and the inner filter's estimate."""
    features = np.empty((len(joints), JOINTS, len(FEATURES)), np.float32)
    for arm in range(len(joints)):
        for j in range(JOINTS):
            joint, steps, kept = joints[arm, j], course[arm, j], memory[arm, j]
            row, known = features[arm, j], evidence[arm, j]
            past, now, acting = steps[PAST], steps[0], steps[joint.dead_steps + 1]
            ours, theirs, w = own[0][arm, j], filtered[0][arm, j], filtered[1][arm, j]
            q = theirs[x.ANGLE]
            y = known.reading + joint.hysteresis * TICK / 2 if seen[arm, j] else q
            moved = y - kept.reading
            state = (
                squash(filtered[2][arm, j] / TICK * 2),
                squash(own[2][arm, j] / TICK * 2),
                seen[arm, j] - 1.0,
                squash((y - now.target) / TICK * 2),
                squash((q - now.target) / TICK * 2),
                squash((y - q) / TICK * 3),
                squash((theirs[x.SPEED] - (past.speed + now.speed) / 2) / 0.02),
                squash(moved / TICK) / 2,
                squash((moved - past.speed * dt) / TICK),
                squash((kept.angle - kept.reading) / TICK * 3),
                squash((ours[x.W] - kept.filter_w) / 0.002),
                squash(w[0] / 0.005) / 2,
                squash((w[joint.dead_steps + 1] - w[0]) / 0.001),
                squash((w[0] - kept.filter_w) / 0.001),
                2 * math.exp(-kept.age_s / 0.7),
                now.sag / 0.025,
                now.payload_sag / 0.15,
                acting.friction / 0.012,
                squash(acting.effort / 0.01) / 2,
            )
            _put(row, 0, state + _describe_constants(joint, dt))
            for i, n in enumerate((arriving(joint, PAST) - 1, arriving(joint, PAST), -1)):
                # Each gap is taken where its goal acts, against what the model would need there.
                gap = sent_goal(joint, n) - q - now.speed * (joint.dead_time + (n + 0.5) * dt)
                needed = steps[max(joint.dead_steps + n + 1, PAST)].effort - w[0]
                effort = clip(beyond(gap, joint.dead_band), joint.strength)
                in_band = clip(gap / (joint.dead_band + TICK), 1.5)
                _put(row, _FIRST_SENT + 2 * i, (squash((effort - needed) / 0.003), in_band))
            _put(row, _FIRST_COURSE, _describe_step(past))
            for i, ms in enumerate(_AHEAD_MS):
                _put(row, _FIRST_COURSE + 4 * (i + 1), _describe_step(steps[round(ms / 1e3 / dt)]))

            kept.edge_age_s += dt
            if seen[arm, j] and abs(moved) > joint.resolution / 2:
                kept.edge, kept.edge_age_s = np.sign(moved), 0.0
            firmware = _describe_firmware(joint, doubt[arm, j], kept, known, ours, theirs)
            _put(row, _FIRST_FIRMWARE, firmware)
            kept.age_s += dt
            kept.reading, kept.filter_w = y, w[0]
    return features


@inline
def _describe_constants(joint: Joint, dt: float) -> tuple[float, ...]:
    return (
        2 * math.log(joint.lag / 0.09),
        math.log(joint.inertia / 0.002),
        joint.dead_time / 0.02 - 1,
        squash(joint.band / 0.005) - 1,
        squash(joint.dry / joint.stiffness / 0.008) * 2 - 2,
        joint.load_share * 2,
        squash(joint.stiction * 2),
        math.log(joint.sigma / 1500) / 3,
        math.log(joint.stribeck_speed / 0.05),
        joint.grip,
        math.sqrt(x.USUAL_ACCEL / joint.max_accel),
        dt * 30,
    )


@inline
def _describe_step(step: CourseStep) -> tuple[float, float, float, float]:
    return (
        squash(step.speed / 0.03) / 2,
        step.direction,
        squash(step.accel) / 1.5,
        side(step.effort),
    )


@inline
def _describe_firmware(
    joint: Joint, doubt: float, kept: Memory, known: Any, ours: Floats, theirs: Floats
) -> tuple[float, ...]:
    error = ours[x.SETPOINT] - ours[x.ANGLE] + ours[x.HYSTERESIS]
    return (
        joint.backlash / 0.005,
        joint.d_gain / 32,
        joint.kick / 0.006,
        joint.hysteresis,
        math.log(joint.resolution / TICK),
        squash(doubt / 0.002),
        kept.edge,
        2 * math.exp(-kept.edge_age_s / 0.15),
        squash((ours[x.ANGLE] - known.low) / TICK * 2),
        squash((known.high - ours[x.ANGLE]) / TICK * 2),
        ours[x.HYSTERESIS] / TICK * 2 - joint.hysteresis,
        squash((ours[x.SPEED] - theirs[x.SPEED]) / 0.02),
        ours[x.SLACK] / 0.005,
        clip(ours[x.SLACK] / (ours[x.BACKLASH] + 0.0005), 1.5),
        squash(ours[x.SLACK_SPEED] / 0.03),
        squash(ours[x.FRICTION] / 0.008),
        squash(error / TICK / 2) / 1.5,
        squash((sent_goal(joint, -1) - ours[x.SETPOINT]) / 0.003),
        squash((beyond(error, joint.dead_band) - ours[x.PAST_ERROR]) / TICK),
        theirs[x.SLACK] / 0.005,
        (theirs[x.BACKLASH] - joint.backlash) / 0.002,
        theirs[x.SOFTNESS] * 2 - 1,
        (theirs[x.GAIN] - 1) * 8,
    )

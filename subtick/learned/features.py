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
_GOALS = ("older", "newer", "last")  # the two that acted in the last step, and the last one sent

# A checkpoint names the features that it takes. Add new ones freely, but never change an old one.
_STATE = (
    *("innovation", "own_innovation", "seen", "error", "filter_error", "filter_residual"),
    *("speed_error", "moved", "moved_error", "own_angle", "own_w", "filter_w", "filter_w_ahead"),
    *("filter_w_change", "youth", "sag", "payload_sag", "friction", "effort"),
)
_CONSTANTS = (
    *("lag", "inertia", "dead_time", "band", "dry", "load_share", "stiction", "sigma"),
    *("stribeck_speed", "grip", "softness", "dt"),
)
_SENT = tuple(f"{goal}_{name}" for goal in _GOALS for name in ("extra_effort", "in_band"))
_COURSE = tuple(
    f"{name}_{when}"
    for when in ("past", *_AHEAD_MS)
    for name in ("speed", "direction", "accel", "side")
)
_FIRMWARE = (
    *("backlash", "d_gain", "kick", "hysteresis", "resolution", "doubt", "edge", "edge_age"),
    *("room_below", "room_above", "own_hysteresis", "own_speed", "own_slack", "own_flank"),
    *("own_slack_speed", "own_friction", "own_drive", "own_setpoint", "own_past_error"),
    *("filter_slack", "filter_backlash", "filter_softness", "filter_gain"),
)
VERSION_1_FEATURES = _STATE + _CONSTANTS + _SENT + _COURSE
FEATURES = VERSION_1_FEATURES + _FIRMWARE
DT = FEATURES.index("dt")  # the step's length over 1/30 s
_FIRST_SENT, _FIRST_COURSE, _FIRST_FIRMWARE = (
    FEATURES.index(g[0]) for g in (_SENT, _COURSE, _FIRMWARE)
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
def _squash(value: float) -> float:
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
                _squash(filtered[2][arm, j] / TICK * 2),
                _squash(own[2][arm, j] / TICK * 2),
                seen[arm, j] - 1.0,
                _squash((y - now.target) / TICK * 2),
                _squash((q - now.target) / TICK * 2),
                _squash((y - q) / TICK * 3),
                _squash((theirs[x.SPEED] - (past.speed + now.speed) / 2) / 0.02),
                _squash(moved / TICK) / 2,
                _squash((moved - past.speed * dt) / TICK),
                _squash((kept.angle - kept.reading) / TICK * 3),
                _squash((ours[x.W] - kept.filter_w) / 0.002),
                _squash(w[0] / 0.005) / 2,
                _squash((w[joint.dead_steps + 1] - w[0]) / 0.001),
                _squash((w[0] - kept.filter_w) / 0.001),
                2 * math.exp(-kept.age_s / 0.7),
                now.sag / 0.025,
                now.payload_sag / 0.15,
                acting.friction / 0.012,
                _squash(acting.effort / 0.01) / 2,
            )
            _put(row, 0, state + _describe_constants(joint, dt))
            for i, n in enumerate((arriving(joint, PAST) - 1, arriving(joint, PAST), -1)):
                # Each gap is taken where its goal acts, against what the model would need there.
                gap = sent_goal(joint, n) - q - now.speed * (joint.dead_time + (n + 0.5) * dt)
                needed = steps[max(joint.dead_steps + n + 1, PAST)].effort - w[0]
                effort = clip(beyond(gap, joint.dead_band), joint.strength)
                in_band = clip(gap / (joint.dead_band + TICK), 1.5)
                _put(row, _FIRST_SENT + 2 * i, (_squash((effort - needed) / 0.003), in_band))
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
        _squash(joint.band / 0.005) - 1,
        _squash(joint.dry / joint.stiffness / 0.008) * 2 - 2,
        joint.load_share * 2,
        _squash(joint.stiction * 2),
        math.log(joint.sigma / 1500) / 3,
        math.log(joint.stribeck_speed / 0.05),
        joint.grip,
        math.sqrt(x.USUAL_ACCEL / joint.max_accel),
        dt * 30,
    )


@inline
def _describe_step(step: CourseStep) -> tuple[float, float, float, float]:
    return (
        _squash(step.speed / 0.03) / 2,
        step.direction,
        _squash(step.accel) / 1.5,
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
        _squash(doubt / 0.002),
        kept.edge,
        2 * math.exp(-kept.edge_age_s / 0.15),
        _squash((ours[x.ANGLE] - known.low) / TICK * 2),
        _squash((known.high - ours[x.ANGLE]) / TICK * 2),
        ours[x.HYSTERESIS] / TICK * 2 - joint.hysteresis,
        _squash((ours[x.SPEED] - theirs[x.SPEED]) / 0.02),
        ours[x.SLACK] / 0.005,
        clip(ours[x.SLACK] / (ours[x.BACKLASH] + 0.0005), 1.5),
        _squash(ours[x.SLACK_SPEED] / 0.03),
        _squash(ours[x.FRICTION] / 0.008),
        _squash(error / TICK / 2) / 1.5,
        _squash((sent_goal(joint, -1) - ours[x.SETPOINT]) / 0.003),
        _squash((beyond(error, joint.dead_band) - ours[x.PAST_ERROR]) / TICK),
        theirs[x.SLACK] / 0.005,
        (theirs[x.BACKLASH] - joint.backlash) / 0.002,
        theirs[x.SOFTNESS] * 2 - 1,
        (theirs[x.GAIN] - 1) * 8,
    )

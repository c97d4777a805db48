"""What the network of `neural` sees of each joint: each feature is asinh(value / unit).

A feature that answers to the goals says how, as slopes by the true joint's state. Training passes
its gradient along those. What the filter believes of the arm is taken not to answer to them.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Joint, Mask, Records
from subtick.baselines.planners.inverse import inverse
from subtick.control import dynamics as x
from subtick.control.dynamics import PAST, sent_goal
from subtick.jit import inline, kernel
from subtick.learned.features import squash


class Feature(NamedTuple):
    unit: float
    meaning: str
    slopes: dict[str, float] = {}  # noqa: RUF012 - never changed


_AHEAD_MS = (0, 33, 67, 100, 133, 200)
_WHEN = {"past": "in the last step"} | {str(ms): f"{ms} ms on" for ms in _AHEAD_MS}

# A checkpoint names the features that it takes. Add new ones freely, but never change an old one.
_TRACKING = {
    "error": Feature(0.001, "reading minus target", {"angle": 1}),
    "error_1": Feature(0.002, "the same, a step ago", {"angle_1": 1}),
    "error_change": Feature(0.002, "its change in the last step", {"angle": 1, "angle_1": -1}),
    "error_change_1": Feature(0.002, "and in the step before", {"angle_1": 1, "angle_2": -1}),
    "filter_error": Feature(0.001, "the filter's angle minus the target", {"angle": 1}),
    "filter_error_wide": Feature(0.02, "the same, on a wider scale", {"angle": 1}),
    "speed_error": Feature(0.03, "the filter's speed minus the target's", {"speed": 1}),
    "speed": Feature(0.03, "the filter's speed", {"speed": 1}),
    "slack": Feature(0.004, "the filter's rotor angle minus its link angle", {"slack": 1}),
    "slack_speed": Feature(0.1, "how fast that changes", {"slack_speed": 1}),
    "friction": Feature(0.01, "the model's friction", {"friction": 1}),
    "drive": Feature(0.004, "the model's setpoint minus the angle", {"setpoint": 1, "angle": -1}),
    "setpoint_speed": Feature(0.3, "its speed minus the target's", {"setpoint_speed": 1}),
    "to_go": Feature(0.005, "the last goal minus the setpoint", {"goal_1": 1, "setpoint": -1}),
    "kept": Feature(0.002, "the last goal, moved on, minus the feedforward", {"goal_1": 1}),
    "kept_wide": Feature(0.02, "the same, on a wider scale", {"goal_1": 1}),
    "goal_1": Feature(0.005, "the last goal minus its feedforward", {"goal_1": 1}),
    "goal_2": Feature(0.005, "the same, of the goal before", {"goal_2": 1}),
    "goal_3": Feature(0.005, "and of the one before that", {"goal_3": 1}),
    "goal_step": Feature(0.002, "the last goal's change", {"goal_1": 1, "goal_2": -1}),
}
_BELIEFS = {
    "missed": Feature(1, "1 if the reading was missing"),
    "innovation": Feature(0.0007, "the reading minus the filter's prediction"),
    "residual": Feature(0.0005, "the reading minus the filter's angle"),
    "edge": Feature(1, "the way that the reading last changed, fading over 0.15 s"),
    "youth": Feature(0.5, "1 at a reset, fading over 0.7 s"),
    "w": Feature(0.01, "the filter's w where the goal will act"),
    "w_change": Feature(0.001, "the change of its present w in the last step"),
    "filter_backlash": Feature(0.002, "the filter's backlash minus the constants'"),
    "filter_softness": Feature(1, "the filter's softness of the goal profile"),
    "filter_gain": Feature(0.12, "the share by which the filter finds the servo stiffer"),
}
_TASK = {
    "feedforward": Feature(0.02, "the goal of `inv` minus the target"),
    "feedforward_change": Feature(0.005, "its change in the next step"),
    "sag": Feature(0.025, "gravity over the stiffness"),
    "payload_sag": Feature(0.15, "the same, for each kg in the gripper"),
    "needed_friction": Feature(0.012, "friction along the target, where the goal will act"),
    "effort": Feature(0.01, "what the motor must give there"),
    "phase_sin": Feature(1, "the sine of the target's phase within a tick"),
    "phase_cos": Feature(1, "its cosine"),
    "action": Feature(0.01, "the present action minus the path made of the actions"),
    "action_step": Feature(0.1, "the action's speed in the last step minus the path's"),
    "noise": Feature(0.002, "the noise in the actions"),
    "rough": Feature(1, "1 for a forecast or a noisy path"),
    "stood": Feature(1, "for how long the target has stood, up to 4 s"),
}
_COURSE = {
    f"{name}_{when}": Feature(unit, f"{meaning}, {said}")
    for when, said in _WHEN.items()
    for name, unit, meaning in (
        ("speed", 0.25, "the target's speed"),
        ("crawl", 0.7, "its speed through tanh at 0.02 rad/s"),
        ("accel", 1.5, "its acceleration"),
    )
}
_CONSTANTS = {
    "stiffness": Feature(0.5, "the logarithm of the stiffness"),
    "lag": Feature(0.5, "the logarithm of damping over stiffness"),
    "inertia": Feature(1, "the logarithm of inertia over stiffness"),
    "dead_time": Feature(0.012, "the dead time, less 15 ms"),
    "band": Feature(0.008, "the dead band"),
    "dry": Feature(0.008, "friction without load, over the stiffness"),
    "load_share": Feature(0.3, "friction per unit of load, less 0.6"),
    "stiction": Feature(0.3, "the share of extra friction at rest, less 0.35"),
    "backlash": Feature(0.005, "the backlash"),
    "d_gain": Feature(2, "the D register over the P register"),
    "softness": Feature(1, "0 without a goal profile, and 1 with LeRobot's"),
    "resolution": Feature(1, "the logarithm of the encoder's step in ticks"),
    "dt": Feature(1 / 30 / math.sinh(1), "the length of a step"),
}
FEATURES = _TRACKING | _BELIEFS | _TASK | _COURSE | _CONSTANTS
_PER_UNIT = 1 / np.array([feature.unit for feature in FEATURES.values()])
_STILL = 1e-3  # rad/s

# What the planner keeps of each joint from one step to the next, in rad.
Memory = Any
MEMORY = np.dtype(
    [
        ("age_s", float),
        ("stood_s", float),
        ("reading", float),
        ("edge", float),
        ("action", float),
        ("w", float),
        ("errors", float, 2),  # newest first
        ("goals", float, 3),  # each minus its feedforward
        ("feedforward", float),
        ("kept", float),  # the last goal, moved on as far as the target
    ]
)


@kernel
def describe(
    joints: Records,
    course: Records,
    state: Floats,
    w: Floats,
    dt: float,
    reference: tuple[Floats, Floats, Floats],
    reading: Floats,
    seen: Mask,
    innovation: Floats,
    memory: Records,
) -> NDArray[np.float32]:
    """`FEATURES`, (arms, 5, F). `reference` holds the action, its noise and its roughness."""
    features, values = np.empty((len(joints), JOINTS, len(_PER_UNIT)), np.float32), _PER_UNIT.copy()
    for arm in range(len(joints)):
        for j in range(JOINTS):
            joint, steps, kept, ours = joints[arm, j], course[arm, j], memory[arm, j], state[arm, j]
            y = reading[arm, j] + joint.hysteresis * TICK / 2 if seen[arm, j] else ours[x.ANGLE]
            sent = reference[0][arm, j], reference[1][arm, j], reference[2][arm, j]
            feedforward = inverse(joint, steps, ours, w[arm, j], 0, dt)
            if not kept.age_s:
                kept.reading, kept.action, kept.feedforward = y, sent[0], feedforward
                kept.errors[:] = y - steps[0].target

            n = _put(values, 0, _tracking(joint, steps, ours, kept, y, feedforward, dt))
            evidence = y, seen[arm, j], innovation[arm, j]
            n = _put(values, n, _beliefs(joint, ours, w[arm, j], kept, evidence, dt))
            change = inverse(joint, steps, ours, w[arm, j], 1, dt) - feedforward
            n = _put(values, n, _task(joint, steps, kept, sent, change, dt))
            for k in range(-1, len(_AHEAD_MS)):
                step = steps[PAST if k < 0 else round(_AHEAD_MS[k] / 1e3 / dt)]
                n = _put(values, n, (step.speed, math.tanh(step.speed / 0.02), step.accel))
            _put(values, n, _constants(joint, dt))
            for i in range(len(values)):
                features[arm, j, i] = squash(values[i] * _PER_UNIT[i])
            kept.age_s += dt
    return features


@inline
def _put(row: Floats, start: int, values: Any) -> int:
    for i in range(len(values)):
        row[start + i] = values[i]
    return start + len(values)


@inline
def _tracking(
    joint: Joint, steps: Records, ours: Floats, kept: Memory, y: float, forward: float, dt: float
) -> tuple[float, ...]:
    now, last = steps[0], sent_goal(joint, -1)
    error, error_1, error_2 = y - now.target, kept.errors[0], kept.errors[1]
    kept.errors[0], kept.errors[1] = error, error_1
    goals, speed = kept.goals, (steps[PAST].speed + now.speed) / 2
    goals[0], goals[1], goals[2] = last - kept.feedforward, goals[0], goals[1]
    kept.feedforward, kept.kept = forward, last + steps[joint.dead_steps].speed * dt
    return (
        error,
        error_1,
        error - error_1,
        error_1 - error_2,
        ours[x.ANGLE] - now.target,
        ours[x.ANGLE] - now.target,
        ours[x.SPEED] - speed,
        ours[x.SPEED],
        ours[x.SLACK],
        ours[x.SLACK_SPEED],
        ours[x.FRICTION],
        ours[x.SETPOINT] - ours[x.ANGLE],
        (ours[x.SETPOINT_SPEED] - speed) * (joint.acceleration > 0),
        last - ours[x.SETPOINT],
        kept.kept - forward,
        kept.kept - forward,
        goals[0],
        goals[1],
        goals[2],
        last - sent_goal(joint, -2),
    )


@inline
def _beliefs(
    joint: Joint, ours: Floats, w: Floats, kept: Memory, evidence: Any, dt: float
) -> tuple[float, ...]:
    y, seen, innovation = evidence
    kept.edge *= math.exp(-dt / 0.15)
    if seen and abs(y - kept.reading) > joint.resolution / 2:
        kept.edge = math.copysign(1.0, y - kept.reading)
    change, kept.reading, kept.w = w[0] - kept.w, y, w[0]
    return (
        1.0 - seen,
        innovation,
        y - ours[x.ANGLE],
        kept.edge,
        math.exp(-kept.age_s / 0.7),
        w[joint.dead_steps + 1],
        change,
        ours[x.BACKLASH] - joint.backlash,
        ours[x.SOFTNESS],
        ours[x.GAIN] - 1,
    )


@inline
def _task(
    joint: Joint, steps: Records, kept: Memory, sent: Any, change: float, dt: float
) -> tuple[float, ...]:
    (action, noise, rough), now, acting = sent, steps[0], steps[joint.dead_steps + 1]
    action_speed, kept.action = (action - kept.action) / dt, action
    kept.stood_s = min(kept.stood_s + dt, 4.0) * (abs(acting.speed) < _STILL)
    return (
        kept.feedforward - now.target,
        change - acting.speed * dt,
        now.sag,
        now.payload_sag,
        acting.friction,
        acting.effort,
        math.sin(math.tau * acting.target / TICK),
        math.cos(math.tau * acting.target / TICK),
        action - now.target,
        action_speed - steps[PAST].speed,
        noise,
        rough,
        kept.stood_s,
    )


@inline
def _constants(joint: Joint, dt: float) -> tuple[float, ...]:
    return (
        math.log(joint.stiffness / 16),
        math.log(joint.lag / 0.05),
        math.log(joint.inertia / 0.0012),
        joint.dead_time - 0.015,
        joint.band,
        joint.dry / joint.stiffness,
        joint.load_share - 0.6,
        joint.stiction - 0.35,
        joint.backlash,
        joint.d_gain / joint.p_gain,
        math.sqrt(x.USUAL_ACCEL / joint.max_accel),
        math.log(joint.resolution / TICK),
        dt,
    )

"""What a network sees of each joint. Everything is of order one, and sits at a fixed time in s.

Wide-ranging quantities pass through asinh, which is linear within about one unit and then
logarithmic. There are no second differences of readings: they would be mostly rounding.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subtick.arm.servo import clip
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Mask, Records
from subtick.control.course import side
from subtick.control.model import PAST, motor_effort, predict
from subtick.jit import inline, kernel

_AHEAD_MS = (0, 33, 67, 100, 167)
_GOALS = ("older", "newer", "last")  # the two that acted in the last step, and the last one sent

FEATURES = (
    *("innovation", "own_innovation", "seen", "error", "filter_error", "filter_residual"),
    *("speed_error", "moved", "moved_error", "own_angle", "own_w", "filter_w", "filter_w_ahead"),
    *("filter_w_change", "youth", "sag", "payload_sag", "friction", "effort"),
    *(
        "lag",
        "inertia",
        "dead_time",
        "band",
        "dry",
        "load_share",
        "stiction",
        "sigma",
        "stribeck_speed",
        "grip",
        "softness",
        "dt",
    ),
    *(f"{goal}_{name}" for goal in _GOALS for name in ("extra_effort", "in_band")),
    *(
        f"{name}_{when}"
        for when in ("past", *_AHEAD_MS)
        for name in ("speed", "direction", "accel", "side")
    ),
)
DT = FEATURES.index("dt")  # the step's length over 1/30 s
_FIRST_GOAL, _FIRST_COURSE = FEATURES.index("older_extra_effort"), FEATURES.index("speed_past")

# What the observer keeps of each joint from one step to the next.
MEMORY = np.dtype(
    [
        ("age_s", float),
        ("reading", float),  # rad
        ("filter_w", float),  # rad
        ("angle", float),  # the network's last estimate, at full trust
        ("speed", float),
        ("w", float),
        ("miss", float),  # rad, the reading minus what that estimate predicted
        ("squares", float, 2),  # rad², the recent innovations of the network and of the filter
    ]
)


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
    dt: float,
    memory: Records,
    reading: Floats,
    seen: Mask,
    innovation: Floats,
    filtered: tuple[Floats, Floats, Floats],
) -> NDArray[np.float32]:
    """`FEATURES`, (arms, 5, F), given the inner filter's estimate and innovation."""
    angle, speed, w = filtered
    features = np.empty((len(joints), JOINTS, len(FEATURES)), np.float32)
    for arm in range(len(joints)):
        for j in range(JOINTS):
            joint, steps, kept, row = (
                joints[arm, j],
                course[arm, j],
                memory[arm, j],
                features[arm, j],
            )
            past, now, acting = steps[PAST], steps[0], steps[joint.delay + 1]
            q, fresh = angle[arm, j], 1.0 * seen[arm, j]
            y = reading[arm, j] if seen[arm, j] else q
            kept.miss = fresh * (y - predict(joint, past, kept.angle, kept.speed, kept.w)[0])
            moved = y - kept.reading
            state = (
                _squash(innovation[arm, j] / TICK * 2),
                _squash(kept.miss / TICK * 2),
                fresh - 1,
                _squash((y - now.target) / TICK * 2),
                _squash((q - now.target) / TICK * 2),
                _squash((y - q) / TICK * 3),
                _squash((speed[arm, j] - (past.speed + now.speed) / 2) / 0.02),
                _squash(moved / TICK) / 2,
                _squash((moved - past.speed * dt) / TICK),
                _squash((kept.angle - kept.reading) / TICK * 3),
                _squash((kept.w - kept.filter_w) / 0.002),
                _squash(w[arm, j, 0] / 0.005) / 2,
                _squash((w[arm, j, joint.delay + 1] - w[arm, j, 0]) / 0.001),
                _squash((w[arm, j, 0] - kept.filter_w) / 0.001),
                2 * math.exp(-kept.age_s / 0.7),
                now.sag / 0.025,
                now.payload_sag / 0.15,
                acting.friction / 0.012,
                _squash(acting.effort / 0.01) / 2,
            )
            constants = (
                2 * math.log(joint.lag / 0.09),
                math.log(joint.inertia / 0.002),
                joint.dead_time / 0.02 - 1,
                _squash(joint.band / 0.005) - 1,
                _squash(joint.dry / joint.kp / 0.008) * 2 - 2,
                joint.load_share * 2,
                _squash(joint.stiction * 2),
                math.log(joint.sigma / 1500) / 3,
                math.log(joint.stribeck_speed / 0.05),
                joint.grip,
                math.sqrt(40 / joint.max_accel),
                dt * 30,
            )
            _put(row, 0, state + constants)
            for i, age in enumerate((joint.delay + 1, joint.delay, 0)):
                # Each gap is taken where its goal acts, against what the model would need there.
                gap = joint.sent[age] - q - now.speed * (joint.dead_time - (age + 0.5) * dt)
                needed = steps[max(joint.delay - age, PAST)].effort - w[arm, j, 0]
                extra_effort = _squash((motor_effort(joint, gap) - needed) / 0.003)
                _put(row, _FIRST_GOAL + 2 * i, (extra_effort, clip(gap / (joint.band + TICK), 1.5)))
            _put(row, _FIRST_COURSE, _describe_step(past))
            for i, ms in enumerate(_AHEAD_MS):
                _put(row, _FIRST_COURSE + 4 * (i + 1), _describe_step(steps[round(ms / 1e3 / dt)]))
            kept.age_s += dt
            kept.reading, kept.filter_w = y, w[arm, j, 0]
    return features


@inline
def _describe_step(step: Any) -> tuple[float, float, float, float]:
    return (
        _squash(step.speed / 0.03) / 2,
        step.direction,
        _squash(step.accel) / 1.5,
        side(step.effort),
    )

"""A Kalman filter for each joint, whose state is the angle, the speed and the sources of w.

    w = Σ source · shape

`Kalman` has two sources of shape 1: a fast load that fades, and a slow sag that wanders.
"""

import math
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from subtick.arm.servo import clip
from subtick.arm.units import JOINTS, READING_VARIANCE
from subtick.arrays import Floats, Mask, Records
from subtick.control.course import ERROR_KINDS
from subtick.control.model import PAST, JointModel, predict, slopes
from subtick.control.observer import Estimate, Observer
from subtick.control.settings import Range, Values
from subtick.jit import inline, kernel

ANGLE, SPEED, FAST, SLOW, ERRORS = range(5)  # places in the state; `ekf` adds those from ERRORS on
STATES = ERRORS + ERROR_KINDS

FILTER = np.dtype(
    [
        ("x", float, STATES),
        ("P", float, (STATES, STATES)),
        ("shape", float, STATES),  # of each source, in the step being predicted
        ("gain", float, STATES),  # of the last update
        ("innovation_variance", float),  # rad², expected at the last update
        ("surprise", float),  # recent squared innovation over that expected
        ("scratch", float, (4, STATES)),
    ]
)


class KalmanSettings(NamedTuple):
    """In N·m and seconds, so that one tuning carries over to other rates and gains."""

    fast_nm: Annotated[float, Range(0.002, 0.3)] = 0.04  # standing spread of the fast load
    fast_s: Annotated[float, Range(0.02, 2)] = 0.3  # how long it lasts
    slow_nm: Annotated[float, Range(0.01, 1.5)] = 0.2  # wander of the sag in a second
    start_nm: Annotated[float, Range(0.01, 1)] = 0.1  # spread of the sag at a reset
    white_nm: Annotated[float, Range(1e-4, 0.03)] = 0.002  # torque noise, averaged over a second
    angle_rad: Annotated[float, Range(1e-5, 0.01)] = 2e-4  # wander of the angle in a second


class Kalman(Observer):
    Settings: ClassVar[Any] = KalmanSettings

    def __init__(self, model: JointModel, settings: Values | None = None) -> None:
        super().__init__(model, settings)
        self.filters = np.zeros((model.arms, JOINTS), FILTER)

    def reset(self, fresh: Mask, reading: Floats) -> None:
        spread = self.first_spread(self.model.joints[fresh])
        filters = np.zeros(spread.shape[:2], FILTER)
        filters["x"][..., ANGLE] = reading[fresh]
        filters["P"] = spread[..., None] ** 2 * np.eye(STATES)
        filters["shape"][..., [FAST, SLOW]] = 1
        self.filters[fresh] = filters

    def first_spread(self, joints: Records) -> Floats:
        """The standard deviation of each state at a reset, (n, 5, STATES)."""
        spread = np.zeros((*joints.shape, STATES))
        spread[..., ANGLE] = math.sqrt(READING_VARIANCE)
        spread[..., FAST] = self.settings.fast_nm / joints["kp"]
        spread[..., SLOW] = self.settings.start_nm / joints["kp"]
        return spread

    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        model, estimate = self.model, Estimate(self.angle, self.speed, self.w)
        known = model.joints, model.course, model.dt, self.settings
        self._kernel()(*known, self.filters, reading, seen, *estimate, self.innovation)
        return estimate

    def _kernel(self) -> Callable[..., None]:
        return _observe


@inline
def predict_filter(
    f: Any, n: int, joint: Any, past: Any, dt: float, s: Any, slow: float, white: float
) -> None:
    """Carry the first n states through the last step.

    `slow` and `white` are variances in N·m², on top of those in the settings `s`.
    """
    x, P, per_nm2, fade = f.x, f.P, 1 / joint.kp**2, math.exp(-dt / s.fast_s)
    x[FAST] *= fade
    for i in range(n):
        P[FAST, i] *= fade
        P[i, FAST] *= fade
    P[FAST, FAST] += s.fast_nm**2 * (1 - fade**2) * per_nm2
    P[SLOW, SLOW] += (s.slow_nm**2 * dt + slow) * per_nm2

    # Only the angle and the speed change, so only two rows of F, and of F·P, are needed.
    rows, older, newer = f.scratch, joint.sent[joint.delay + 1], joint.sent[joint.delay]
    for r in range(2):
        rows[r, ANGLE], rows[r, SPEED], _, _ = slopes(joint, r, x[ANGLE], x[SPEED], older, newer)
        for i in range(FAST, n):
            rows[r, i] = (joint.transition[r, 2] + joint.transition[r, 3]) * f.shape[i]
        for i in range(n):
            rows[2 + r, i] = _dot(rows[r], P[i], n)
    white = (s.white_nm**2 / dt + white) * per_nm2
    for r in range(2):
        for c in range(2):
            P[r, c] = _dot(rows[2 + r], rows[c], n) + white * rows[r, SLOW] * rows[c, SLOW]
        for i in range(FAST, n):
            P[r, i] = P[i, r] = rows[2 + r, i]
    P[SPEED, ANGLE] = P[ANGLE, SPEED]
    P[ANGLE, ANGLE] += s.angle_rad**2 * dt
    x[ANGLE], x[SPEED] = predict(joint, past, x[ANGLE], x[SPEED], _dot(x, f.shape, n))


@inline
def update_filter(f: Any, n: int, joint: Any, miss: float, variance: float, learnt: float) -> None:
    """Correct by an innovation `miss` of this `variance`; `learnt` is 1 for a Gaussian reading."""
    f.innovation_variance = variance
    for i in range(n):
        f.gain[i] = f.P[i, ANGLE] / variance
        f.x[i] += f.gain[i] * miss
    for i in range(n):
        for k in range(n):
            f.P[i, k] -= f.gain[i] * f.gain[k] * (variance * learnt)
    f.x[FAST], f.x[SLOW] = clip(f.x[FAST], joint.strength), clip(f.x[SLOW], joint.strength)


@inline
def _dot(a: Floats, b: Floats, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@kernel
def _observe(
    joints: Records,
    course: Records,
    dt: float,
    settings: KalmanSettings,
    filters: Records,
    reading: Floats,
    seen: Mask,
    angle: Floats,
    speed: Floats,
    w: Floats,
    innovation: Floats,
) -> None:
    fade = math.exp(-dt / settings.fast_s)
    for arm in range(len(joints)):
        for j in range(JOINTS):
            f, joint = filters[arm, j], joints[arm, j]
            predict_filter(f, ERRORS, joint, course[arm, j, PAST], dt, settings, 0.0, 0.0)
            miss = innovation[arm, j] = (reading[arm, j] - f.x[ANGLE]) * seen[arm, j]
            if seen[arm, j]:
                update_filter(f, ERRORS, joint, miss, f.P[ANGLE, ANGLE] + READING_VARIANCE, 1.0)
            angle[arm, j], speed[arm, j], fast = f.x[ANGLE], f.x[SPEED], f.x[FAST]
            for k in range(w.shape[2]):
                fast *= fade
                w[arm, j, k] = fast + f.x[SLOW]

"""A Kalman filter for each joint, whose state is the angle, the speed and the sources of w.

    w = Σ source · shape

`Kalman` has two sources of shape 1: a fast load that fades, and a slow sag that wanders. The mean
goes through the whole joint model, and the covariance through its slopes.
"""

import math
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from subtick.arm.servo import clip
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Joint, Joints, Mask, Record, Records
from subtick.control import dynamics
from subtick.control.course import ERROR_KINDS
from subtick.control.model import MOVED, PROBED, JointModel, Known
from subtick.control.observer import Estimate, Observer, Step
from subtick.control.settings import Range, Values
from subtick.jit import inline, kernel

# The state of the joint model behind each place in the filter's own. `Kalman` has the first four.
# `ekf` adds the model's other probed states, and a source of w for each kind of error.
_FIRST = [dynamics.ANGLE, dynamics.SPEED, dynamics.W, dynamics.W]
IN_MODEL = np.array(_FIRST + [s for s in PROBED if s not in _FIRST] + [dynamics.W] * ERROR_KINDS)
ANGLE, SPEED, FAST, SLOW, PLAIN = range(len(_FIRST) + 1)
STATES = len(IN_MODEL)
ERRORS = STATES - ERROR_KINDS
place = IN_MODEL.tolist().index
_SLOPE = np.searchsorted(PROBED, IN_MODEL)
_MOVING = np.array([place(s) for s in PROBED[:MOVED]])


class Filter(Record):
    """One FILTER record."""


FILTER = np.dtype(
    [
        ("x", float, STATES),
        ("P", float, (STATES, STATES)),
        ("shape", float, STATES),  # of each source in the step being predicted; else 1
        ("gain", float, STATES),  # of the last update
        ("age_s", float),
        ("surprise", float),  # recent squared innovation over that expected
    ]
)


class KalmanSettings(NamedTuple):
    """In N·m and seconds, so that one tuning carries over to other rates and gains."""

    fast_nm: Annotated[float, Range(0.002, 0.3)] = 0.04  # standing spread of the fast load
    fast_s: Annotated[float, Range(0.02, 2)] = 0.3  # how long it lasts
    slow_nm: Annotated[float, Range(0.01, 1.5)] = 0.2  # wander of the sag in a second
    start_nm: Annotated[float, Range(0.01, 1)] = 0.1  # spread of the sag at a reset
    white_nm: Annotated[float, Range(1e-4, 0.05)] = 0.002  # torque noise, averaged over a second
    angle_rad: Annotated[float, Range(1e-5, 0.02)] = 2e-4  # wander of the angle in a second
    least_slope: Annotated[float, Range(0, 1)] = 0.5  # see `predict_filter`


class Kalman(Observer):
    Settings: ClassVar[Any] = KalmanSettings

    def __init__(self, model: JointModel, settings: Values | None = None) -> None:
        super().__init__(model, settings)
        self.filters = np.zeros((model.arms, JOINTS), FILTER)
        self.linear = np.zeros((model.arms, JOINTS, 2, 3))

    def reset(self, fresh: Mask, reading: Floats) -> None:
        spread = self.first_spread(Joints(self.model.joints[fresh]))
        filters = np.zeros(spread.shape[:2], FILTER)
        filters["P"], filters["shape"] = spread[..., None] ** 2 * np.eye(STATES), 1
        self.filters[fresh], self.linear[fresh] = filters, self.model.linear_step()[fresh]

    def first_spread(self, joints: Joints) -> Floats:
        """The standard deviation of each state at a reset, (n, 5, STATES)."""
        spread = np.zeros((*joints.shape, STATES))
        spread[..., ANGLE] = joints["resolution"] * (1 + joints["hysteresis"]) / math.sqrt(12)
        spread[..., FAST] = self.settings.fast_nm / joints["stiffness"]
        spread[..., SLOW] = self.settings.start_nm / joints["stiffness"]
        return spread

    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        return self.in_kernel(_observe, reading, seen, self.settings, self.filters, self.linear)

    @property
    def extras(self) -> dict[str, Floats]:
        """The standard deviations that the filter believes its angle and speed to have."""
        variance = self.filters["P"].diagonal(axis1=2, axis2=3)
        angle, speed = (np.sqrt(variance[..., i].clip(min=0)) for i in (ANGLE, SPEED))
        return {"angle_sigma": angle, "speed_sigma": speed}


@inline
def predict_filter(
    f: Filter,
    n: int,
    joint: Joint,
    predicted: tuple[Floats, Floats, Floats],
    dt: float,
    s: Any,
    extra: tuple[float, float],
    rows: Floats,
) -> None:
    """Carry the first n states through the last step, which the model has `predicted`.

    `extra` are variances in N·m² of the slow sag and of white torque, on top of the settings `s`.
    A joint that the model holds stuck would teach nothing of w, and the real one may well move.
    So the slopes are taken the share `least_slope` of the way to those of a free joint.
    """
    x, P, per_nm2, fade = f.x, f.P, 1 / joint.stiffness**2, math.exp(-dt / s.fast_s)
    state, slopes, linear = predicted
    for i in range(n):
        if IN_MODEL[i] != dynamics.W:
            x[i] = state[IN_MODEL[i]]
    x[FAST] *= fade
    for i in range(n):
        P[FAST, i] *= fade
        P[i, FAST] *= fade
    P[FAST, FAST] += s.fast_nm**2 * (1 - fade**2) * per_nm2
    P[SLOW, SLOW] += (s.slow_nm**2 * dt + extra[0]) * per_nm2

    # Only the moving states change, so only their rows of F, and of F·P, are needed.
    moving = MOVED if n > PLAIN else 2
    for r in range(moving):
        for i in range(n):
            slope = slopes[r, _SLOPE[i]]
            if r < 2 and (i < 2 or IN_MODEL[i] == dynamics.W):
                slope += s.least_slope * (linear[r, min(i, 2)] - slope)
            rows[r, i] = slope * f.shape[i]
        for i in range(n):
            rows[MOVED + r, i] = _dot(rows[r], P[i], n)
    for r in range(moving):
        for i in range(n):
            P[_MOVING[r], i] = P[i, _MOVING[r]] = rows[MOVED + r, i]
    white = (s.white_nm**2 / dt + extra[1]) * per_nm2
    for r in range(moving):
        for c in range(r + 1):
            both = _dot(rows[MOVED + r], rows[c], n) + white * rows[r, SLOW] * rows[c, SLOW]
            P[_MOVING[r], _MOVING[c]] = P[_MOVING[c], _MOVING[r]] = both
    P[ANGLE, ANGLE] += s.angle_rad**2 * dt


@inline
def update_filter(f: Filter, n: int, miss: float, variance: float, learnt: float) -> None:
    """Correct by an innovation `miss` of this `variance`; `learnt` is 1 for a Gaussian reading."""
    for i in range(n):
        f.gain[i] = f.P[i, ANGLE] / variance
        f.x[i] += f.gain[i] * miss
    for i in range(n):
        for k in range(n):
            f.P[i, k] -= f.gain[i] * f.gain[k] * (variance * learnt)


@inline
def _dot(a: Floats, b: Floats, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@inline
def level_w(f: Filter, joint: Joint, fade: float, w: Floats) -> None:
    """Fill `w` (steps,) with the fast load and the slow sag, neither more than the motor bears."""
    fast = f.x[FAST] = clip(f.x[FAST], joint.strength)
    slow = f.x[SLOW] = clip(f.x[SLOW], joint.strength)
    for k in range(len(w)):
        fast *= fade
        w[k] = fast + slow


@kernel
def _observe(known: Known, step: Step, s: KalmanSettings, filters: Records, linear: Floats) -> None:
    fade, rows = math.exp(-known.dt / s.fast_s), np.empty((2 * MOVED, STATES))
    angle, speed, w = step.estimate
    for arm in range(len(filters)):
        for j in range(JOINTS):
            f, joint, seen = filters[arm, j], known.joints[arm, j], step.seen[arm, j]
            predicted = step.state[arm, j], step.slopes[arm, j], linear[arm, j]
            predict_filter(f, PLAIN, joint, predicted, known.dt, s, (0.0, 0.0), rows)
            miss = step.innovation[arm, j] = (step.reading[arm, j] - f.x[ANGLE]) * seen
            if seen:
                update_filter(f, PLAIN, miss, f.P[ANGLE, ANGLE] + joint.resolution**2 / 12, 1.0)
            angle[arm, j], speed[arm, j] = f.x[ANGLE], f.x[SPEED]
            level_w(f, joint, fade, w[arm, j])

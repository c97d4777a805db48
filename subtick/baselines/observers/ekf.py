"""The strongest classical observer that we could build.

Beyond `Kalman`, it
- learns the stiffness, the backlash, the profile's acceleration, and where in its gap the rotor is;
- learns the errors in lag, friction, inertia, band and stiction, projected along the target;
- takes a reading for what it is, a bound on the angle, rather than for Gaussian noise;
- expects sag to change where a payload would act, and more so after a surprise on any joint;
- trusts its model less after a jump of the goal, and where friction sticks.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from subtick.arm.servo import clip
from subtick.arm.units import JOINTS
from subtick.arrays import CourseStep, Floats, Joint, Joints, Mask, Records
from subtick.baselines.observers.kalman import (
    ANGLE,
    ERRORS,
    IN_MODEL,
    PLAIN,
    SPEED,
    STATES,
    Filter,
    Kalman,
    level_w,
    place,
    predict_filter,
    update_filter,
)
from subtick.control import dynamics
from subtick.control.course import ERROR_KINDS, error_shapes
from subtick.control.dynamics import PAST, USUAL_ACCEL, arriving, keep_possible, sent_goal
from subtick.control.model import MOVED, Known
from subtick.control.observer import Estimate, Step
from subtick.control.settings import Range
from subtick.jit import inline, kernel

SLACK, BACKLASH = place(dynamics.SLACK), place(dynamics.BACKLASH)
SOFTNESS, GAIN = place(dynamics.SOFTNESS), place(dynamics.GAIN)

_SURPRISE_LASTS_S = 0.1
_MOST_SURPRISE = 25.0
# The first moves only show that the arm did not rest as we assumed, so they teach no constants.
_SETTLING_S = 0.5
_ERROR_BOUND = 4.0  # first spreads; a blocked joint must not teach the filter nonsense


class EkfSettings(NamedTuple):
    fast_nm: Annotated[float, Range(0.001, 0.2)] = 0.012
    fast_s: Annotated[float, Range(0.02, 2)] = 0.2
    slow_nm: Annotated[float, Range(0.001, 0.3)] = 0.008
    start_nm: Annotated[float, Range(0.01, 0.5)] = 0.1
    white_nm: Annotated[float, Range(1e-4, 0.03)] = 0.001
    angle_rad: Annotated[float, Range(1e-5, 0.01)] = 1e-4
    least_slope: Annotated[float, Range(0, 1)] = 0.5
    blur_rad: Annotated[float, Range(2e-5, 1e-3)] = 1.5e-4  # of the edges of a tick
    payload_kg: Annotated[float, Range(0.001, 0.1)] = 0.01  # wander in a second
    surprise_kg: Annotated[float, Range(0.001, 0.3)] = 0.03  # the same, for each unit of surprise
    surprise_nm: Annotated[float, Range(0.001, 0.1)] = 0.01  # wander of sag, by its own surprise
    jump: Annotated[float, Range(0.01, 0.5)] = 0.08  # torque noise as a share of a goal's change
    sticking_nm: Annotated[float, Range(0.002, 0.2)] = 0.03  # wander of sag at a crawl
    # The spread of each error at a reset, as a share of the constant or of the joint's friction.
    backlash: Annotated[float, Range(0.02, 1)] = 0.3
    softness: Annotated[float, Range(0.01, 0.6)] = 0.15
    gain: Annotated[float, Range(0.01, 0.4)] = 0.08
    lag: Annotated[float, Range(0.03, 0.5)] = 0.14
    friction: Annotated[float, Range(0.05, 1)] = 0.3
    inertia: Annotated[float, Range(0.03, 1)] = 0.2
    band: Annotated[float, Range(0.03, 0.6)] = 0.15
    stiction: Annotated[float, Range(0.03, 1)] = 0.2
    forgetting: Annotated[float, Range(0.02, 1)] = 0.15  # their wander a second, in those spreads


class Ekf(Kalman):
    Settings = EkfSettings

    def first_spread(self, joints: Joints) -> Floats:
        spread = super().first_spread(joints)
        spread[..., SLACK] = joints["backlash"] / 2
        spread[..., ERRORS:] = _first_spreads(joints, self.settings)[..., ERRORS - BACKLASH :]
        return spread

    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        return self.in_kernel(_observe, reading, seen, self.settings, self.filters, self.linear)


@inline
def _spreads(joint: Joint, s: EkfSettings) -> tuple[float, ...]:
    """Of the states from BACKLASH on, in the order of the filter."""
    friction = (0.03 + joint.dry + 0.2 * joint.load_share) / joint.stiffness  # at a typical load
    return (
        s.backlash * joint.backlash,
        s.softness * (joint.acceleration > 0),
        s.gain,
        s.lag * joint.lag,
        s.friction * friction,
        s.inertia * joint.inertia,
        s.band * joint.band,
        s.stiction * friction,
    )


@kernel
def _first_spreads(joints: Joints, settings: EkfSettings) -> Floats:
    spreads = np.empty((len(joints), JOINTS, STATES - BACKLASH))
    for arm in range(len(joints)):
        for j in range(JOINTS):
            for kind, spread in enumerate(_spreads(joints[arm, j], settings)):
                spreads[arm, j, kind] = spread
    return spreads


@inline
def cut_gaussian(low: float, high: float) -> tuple[float, float, float]:
    """Mean, variance and log probability of a standard normal variable between `low` and `high`."""
    flip = -1.0 if low + high < 0 else 1.0  # erfc is accurate in the upper tail
    low, high = min(flip * low, flip * high), max(flip * low, flip * high)
    if low > 20:
        return flip * (low + 1 / low), 1 / low**2, -low * low / 2 - math.log(low)
    mass = math.sqrt(math.pi / 2) * (math.erfc(low / math.sqrt(2)) - math.erfc(high / math.sqrt(2)))
    at_low, at_high = math.exp(-low * low / 2) / mass, math.exp(-high * high / 2) / mass
    mean = at_low - at_high
    return flip * mean, 1 + low * at_low - high * at_high - mean * mean, math.log(mass)


@inline
def _process_noise(
    f: Filter, joint: Joint, past: CourseStep, dt: float, s: EkfSettings, arm_surprise: float
) -> tuple[float, float]:
    shapes, f.age_s = error_shapes(past), f.age_s + dt
    for kind, spread in enumerate(_spreads(joint, s)):
        i = BACKLASH + kind
        # An error that the path does not show grows back to its first spread, and no further.
        f.P[i, i] += (s.forgetting * spread) ** 2 * dt * (f.P[i, i] < spread**2)
        if i >= ERRORS:
            f.shape[i], f.x[i] = shapes[i - ERRORS], clip(f.x[i], _ERROR_BOUND * spread)
        elif _SETTLING_S < f.age_s <= 2 * _SETTLING_S:
            f.P[i, i] += spread**2 * dt / _SETTLING_S
    payload = s.payload_kg**2 + s.surprise_kg**2 * max(arm_surprise - 1, 0.0)
    wander = payload * (past.payload_sag * joint.stiffness) ** 2 + (s.sticking_nm * shapes[4]) ** 2
    wander += s.surprise_nm**2 * max(f.surprise - 1, 0.0)
    newer = arriving(joint, PAST)
    jump = s.jump * joint.stiffness * (sent_goal(joint, newer) - sent_goal(joint, newer - 1))
    return wander * dt, jump**2


@inline
def _update(f: Filter, joint: Joint, known: Any, miss: float, dt: float, s: EkfSettings) -> None:
    surprise = min(miss**2 / (f.P[ANGLE, ANGLE] + joint.resolution**2 / 12), _MOST_SURPRISE)
    f.surprise += (surprise - f.surprise) * dt / _SURPRISE_LASTS_S
    variance = f.P[ANGLE, ANGLE] + s.blur_rad**2 + joint.noise**2
    spread, angle = math.sqrt(variance), f.x[ANGLE]
    mean, left, _ = cut_gaussian((known.low - angle) / spread, (known.high - angle) / spread)
    update_filter(f, STATES, mean * spread, variance, min(max(1 - left, 0.0), 1.0))


@kernel
def _observe(known: Known, step: Step, s: EkfSettings, filters: Records, linear: Floats) -> None:
    dt, (angle, speed, w) = known.dt, step.estimate
    fade, rows = math.exp(-dt / s.fast_s), np.empty((2 * MOVED, STATES))
    for arm in range(len(filters)):
        # A payload shows on the lift, the elbow and the wrist's flex.
        surprise = (
            filters[arm, 1].surprise + filters[arm, 2].surprise + filters[arm, 3].surprise
        ) / 3
        for j in range(JOINTS):
            f, joint, course = filters[arm, j], known.joints[arm, j], known.course[arm, j]
            state, seen = step.state[arm, j], step.seen[arm, j]
            noise = _process_noise(f, joint, course[PAST], dt, s, surprise)
            predicted = state, step.slopes[arm, j], linear[arm, j]
            predict_filter(f, STATES, joint, predicted, dt, s, noise, rows)
            miss = step.innovation[arm, j] = (step.reading[arm, j] - f.x[ANGLE]) * seen
            if seen:
                _update(f, joint, step.evidence[arm, j], miss, dt, s)
            angle[arm, j], speed[arm, j] = f.x[ANGLE], f.x[SPEED]
            f.x[GAIN] = 1 + clip(f.x[GAIN] - 1, _ERROR_BOUND * s.gain)
            f.x[SOFTNESS] = max(f.x[SOFTNESS], math.sqrt(USUAL_ACCEL / joint.max_accel) / 3)
            for i in range(PLAIN, ERRORS):
                state[IN_MODEL[i]] = f.x[i]
            keep_possible(joint, course[0], state)
            level_w(f, joint, fade, w[arm, j])
            for k in range(w.shape[2]):
                shapes = error_shapes(course[k])
                for kind in range(ERROR_KINDS):
                    w[arm, j, k] += f.x[ERRORS + kind] * shapes[kind]

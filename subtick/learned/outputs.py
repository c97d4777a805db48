"""What a network's outputs do: each is a bounded correction to the inner filter's estimate.

    correction = unit · sinh(4 · tanh(output / 4))

That is linear near zero, and at most 27 units. Zero leaves the filter's estimate as it is, but
for moving its angle into the tick of the reading.
"""

import math

import numpy as np
from numpy.typing import NDArray

from subtick.arm.servo import clip
from subtick.arm.units import JOINTS, READING_VARIANCE, TICK
from subtick.arrays import Floats, Mask, Records
from subtick.control.course import ERROR_KINDS, error_shapes
from subtick.jit import inline, kernel

_KNOTS_MS = (0, 33, 67, 100, 167)

# Each output, and its unit.
_UNITS = {
    "angle": 3e-4,  # rad
    "speed": 0.01,  # rad/s
    "w": 0.003,  # rad, level over the horizon
    **{f"w_{ms}": 0.001 for ms in _KNOTS_MS},  # rad, joined by straight lines
    # Errors in the model, projected along the target as `ekf` does.
    "lag": 0.004,  # s
    "friction": 0.001,  # rad
    "inertia": 2e-4,  # s²
    "band": 0.001,  # rad
    "stiction": 0.001,  # rad
}
OUTPUTS = tuple(_UNITS)
_UNIT = np.array(list(_UNITS.values()))
_ANGLE, _SPEED, _LEVEL, _FIRST_KNOT = range(4)
_FIRST_ERROR = _FIRST_KNOT + len(_KNOTS_MS)
_BOUND = 4.0

_TRUST_LASTS_S = 0.5


def knot_shares(steps: int, dt: float) -> Floats:
    """How much of each knot each step's w takes, (steps, knots)."""
    ms = np.arange(steps) * dt * 1e3
    return np.stack([np.interp(ms, _KNOTS_MS, knot) for knot in np.eye(len(_KNOTS_MS))], axis=1)


@inline
def _correction(output: float, index: int) -> tuple[float, float]:
    """The correction that an output stands for, and its derivative."""
    squashed = 1 - 2 / (math.exp(clip(2 * output / _BOUND, 30.0)) + 1)
    grown = math.exp(_BOUND * squashed)
    half = _UNIT[index] / 2
    return half * (grown - 1 / grown), half * (grown + 1 / grown) * (1 - squashed**2)


@inline
def _trust(squares: Floats, own: float, filters: float, dt: float) -> float:
    """1 while the network predicts readings about as well as the filter, falling to 0 if not."""
    squares[0] += (own**2 - squares[0]) * dt / _TRUST_LASTS_S
    squares[1] += (filters**2 - squares[1]) * dt / _TRUST_LASTS_S
    ratio = squares[0] / (squares[1] + READING_VARIANCE)
    return min(max(3 - ratio, 0.0), 1.0)


@kernel
def correct(
    course: Records,
    dt: float,
    knots: Floats,
    memory: Records,
    outputs: NDArray[np.float32],
    seen: Mask,
    innovation: Floats,
    filtered: tuple[Floats, Floats, Floats],
    estimate: tuple[Floats, Floats, Floats],
    trust: Floats,
    wary: bool,
) -> bool:
    """Fill `estimate` and `trust` from the `filtered` estimate; false on a NaN."""
    change = np.empty(len(_UNIT))
    for arm in range(len(course)):
        for j in range(JOINTS):
            for i in range(len(change)):
                if not math.isfinite(outputs[arm, j, i]):
                    return False
                change[i] = _correction(outputs[arm, j, i], i)[0]
            kept, angle, speed = memory[arm, j], filtered[0][arm, j], filtered[1][arm, j]
            if wary:
                trust[arm, j] = _trust(kept.squares, kept.miss, innovation[arm, j], dt)
            share = trust[arm, j]
            if seen[arm, j]:
                angle = kept.reading + clip(angle - kept.reading, TICK / 2)
            kept.angle, kept.speed = angle + change[_ANGLE], speed + change[_SPEED]
            estimate[0][arm, j] = angle + share * change[_ANGLE]
            estimate[1][arm, j] = speed + share * change[_SPEED]
            for k in range(len(knots) - 1, -1, -1):
                extra, shapes = change[_LEVEL], error_shapes(course[arm, j, k])
                for i in range(len(_KNOTS_MS)):
                    extra += knots[k, i] * change[_FIRST_KNOT + i]
                for i in range(ERROR_KINDS):
                    extra += shapes[i] * change[_FIRST_ERROR + i]
                estimate[2][arm, j, k] = filtered[2][arm, j, k] + share * extra
                kept.w = filtered[2][arm, j, k] + extra
    return True


@kernel
def pull_back(
    course: Records, knots: Floats, outputs: NDArray[np.float32], slopes: Floats
) -> NDArray[np.float32]:
    """The chain rule through `correct`, for n quantities at once.

    Their `slopes` (arms, 5, n, 2 + steps) by angle, speed and w become (arms, 5, n, outputs).
    """
    pulled = np.empty((len(course), JOINTS, slopes.shape[2], len(_UNIT)), np.float32)
    total, derivative = np.empty(len(_UNIT)), np.empty(len(_UNIT))
    for arm in range(len(course)):
        for j in range(JOINTS):
            for i in range(len(_UNIT)):
                derivative[i] = _correction(outputs[arm, j, i], i)[1]
            for n in range(slopes.shape[2]):
                total[:] = 0
                total[_ANGLE], total[_SPEED] = slopes[arm, j, n, 0], slopes[arm, j, n, 1]
                for k in range(len(knots)):
                    slope = slopes[arm, j, n, 2 + k]
                    if slope != 0:
                        total[_LEVEL] += slope
                        shapes = error_shapes(course[arm, j, k])
                        for i in range(len(_KNOTS_MS)):
                            total[_FIRST_KNOT + i] += slope * knots[k, i]
                        for i in range(ERROR_KINDS):
                            total[_FIRST_ERROR + i] += slope * shapes[i]
                for i in range(len(_UNIT)):
                    pulled[arm, j, n, i] = total[i] * derivative[i]
    return pulled

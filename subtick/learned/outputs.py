"""What a network's outputs do: each is a bounded correction to the inner filter's estimate.

    correction = unit · sinh(4 · tanh(output / 4))

That is linear near zero, and at most 27 units. Zero leaves the filter's estimate as it is, but
for moving its angle within the bounds that the reading sets.
"""

import math

import numpy as np
from numpy.typing import NDArray

from subtick.arm.servo import clip
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Mask, Records
from subtick.control.course import ERROR_KINDS, error_shapes
from subtick.control.dynamics import ANGLE, GAIN, SPEED, STATES, keep_possible
from subtick.jit import inline, kernel

_KNOTS_MS = (0, 33, 67, 100, 167)

# Each output, its unit and what it corrects. A checkpoint names those that it gives.
DECLARED = {
    "angle": (3e-4, "rad", "the angle"),
    "speed": (0.01, "rad/s", "the speed"),
    "w": (0.003, "rad", "w, over the whole horizon"),
    **{f"w_{ms}": (0.001, "rad", f"w, {ms} ms on") for ms in _KNOTS_MS},  # joined by straight lines
    # Errors in the model, projected along the target as `ekf` does.
    "lag": (0.004, "s", "w, in step with the target's speed"),
    "friction": (0.001, "rad", "w, against the target's direction"),
    "inertia": (2e-4, "s²", "w, in step with the target's acceleration"),
    "band": (0.001, "rad", "w, against the motor's effort"),
    "stiction": (0.001, "rad", "w, against a target that crawls"),
    # Hidden constants of the model, by the names that they have in its state.
    "backlash": (0.002, "rad", "the backlash"),
    "softness": (0.25, "", "the softness of the goal profile"),
}
OUTPUTS = tuple(DECLARED)
_UNIT = np.array([unit for unit, *_ in DECLARED.values()])
_ANGLE, _SPEED, _LEVEL, _FIRST_KNOT = range(4)
_FIRST_ERROR = _FIRST_KNOT + len(_KNOTS_MS)
_FIRST_HIDDEN = _FIRST_ERROR + ERROR_KINDS
VERSION_1_OUTPUTS, HIDDEN_OUTPUTS = OUTPUTS[:_FIRST_HIDDEN], OUTPUTS[_FIRST_HIDDEN:]
HIDDEN_STATES = np.array([list(STATES).index(name) for name in HIDDEN_OUTPUTS])
HIDDEN_UNITS = _UNIT[_FIRST_HIDDEN:]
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
def _trust(squares: Floats, own: float, filters: float, resolution: float, dt: float) -> float:
    """1 while the network predicts readings about as well as the filter, falling to 0 if not."""
    squares[0] += (own**2 - squares[0]) * dt / _TRUST_LASTS_S
    squares[1] += (filters**2 - squares[1]) * dt / _TRUST_LASTS_S
    ratio = squares[0] / (squares[1] + max(resolution, TICK) ** 2 / 12)
    return min(max(2 * (2.2 - ratio), 0.0), 1.0)


@kernel
def correct(
    joints: Records,
    course: Records,
    dt: float,
    memory: Records,
    evidence: Records,
    seen: Mask,
    own: tuple[Floats, Floats, Floats],
    filtered: tuple[Floats, Floats, Floats],
    knots: Floats,
    outputs: NDArray[np.float32],
    angle: Floats,
    speed: Floats,
    trust: Floats,
    wary: bool,
) -> bool:
    """Fill `angle`, `speed`, `trust`, and our `own` w and hidden state; false on a NaN."""
    change = np.empty(len(_UNIT))
    for arm in range(len(course)):
        for j in range(JOINTS):
            joint, kept, known = joints[arm, j], memory[arm, j], evidence[arm, j]
            ours, theirs = own[0][arm, j], filtered[0][arm, j]
            if wary:
                misses = own[2][arm, j], filtered[2][arm, j]
                trust[arm, j] = _trust(kept.squares, *misses, joint.resolution, dt)
            for i in range(len(change)):
                if not math.isfinite(outputs[arm, j, i]):
                    return False
                change[i] = trust[arm, j] * _correction(outputs[arm, j, i], i)[0]

            bounded = min(max(theirs[ANGLE], known.low), known.high)
            kept.angle = (bounded if seen[arm, j] else theirs[ANGLE]) + change[_ANGLE]
            angle[arm, j], speed[arm, j] = kept.angle, theirs[SPEED] + change[_SPEED]
            ours[GAIN] = theirs[GAIN]
            for i, state in enumerate(HIDDEN_STATES):
                ours[state] = theirs[state] + change[_FIRST_HIDDEN + i]
            keep_possible(joint, course[arm, j, 0], ours)
            for k in range(len(knots)):
                extra, shapes = change[_LEVEL], error_shapes(course[arm, j, k])
                for i in range(len(_KNOTS_MS)):
                    extra += knots[k, i] * change[_FIRST_KNOT + i]
                for i in range(ERROR_KINDS):
                    extra += shapes[i] * change[_FIRST_ERROR + i]
                own[1][arm, j, k] = filtered[1][arm, j, k] + extra
    return True


@kernel
def pull_back(
    course: Records, knots: Floats, outputs: NDArray[np.float32], slopes: Floats
) -> NDArray[np.float32]:
    """The chain rule through `correct`, for n quantities at once.

    Their `slopes` (arms, 5, n, 2 + steps) by angle, speed and w become (arms, 5, n + 1, outputs).
    The last row holds each correction's own derivative, in its units.
    """
    pulled = np.empty((len(course), JOINTS, slopes.shape[2] + 1, len(_UNIT)), np.float32)
    total, derivative = np.empty(len(_UNIT)), np.empty(len(_UNIT))
    for arm in range(len(course)):
        for j in range(JOINTS):
            for i in range(len(_UNIT)):
                derivative[i] = _correction(outputs[arm, j, i], i)[1]
                pulled[arm, j, -1, i] = derivative[i] / _UNIT[i]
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

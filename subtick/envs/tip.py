"""From positions of the tip to joint angles."""

import numpy as np

from subtick.arm.contact import tip_along
from subtick.arm.dynamics import cos_and_sin, tip_position
from subtick.arm.links import JOINT_RANGE
from subtick.arm.units import JOINTS
from subtick.arrays import Floats
from subtick.errors import InputError
from subtick.jit import inline, kernel

DRAWING_POSE = np.array([0, -0.5, 0.7, -0.2, 0])  # rad; the tip is 33 cm ahead and 20 cm up
DRAWING_CENTRE = np.array([0.33, 0, 0.2])  # m
_AXES = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
_ROLL = JOINTS - 1


def joint_angles(tip: Floats) -> Floats:
    """Angles (…, 5) in rad that put the tip at `tip` (…, 3) in m, with the roll at zero."""
    places = np.ascontiguousarray(tip, float).reshape(-1, 3)
    angle = _solve(places)
    reached = np.abs(tip_position(angle) - places).max(axis=1) < 1e-6
    reached &= ((JOINT_RANGE[:, 0] <= angle) & (angle <= JOINT_RANGE[:, 1])).all(axis=1)
    if not reached.all():
        raise InputError(
            f"the tip cannot reach {places[~reached][0].round(3).tolist()}; positions are in m, "
            "forward from the base, to the left, and up from the table"
        )
    return angle.reshape(*tip.shape[:-1], JOINTS)


@kernel
def _solve(places: Floats) -> Floats:
    """Newton's method from `DRAWING_POSE`, in even strides. A joint near its limit moves less.

    Every place is reached from that one pose, so a closed figure ends in the pose it began in.
    """
    angles, slopes = np.empty((len(places), JOINTS)), np.empty((3, _ROLL))
    miss, freedom = np.empty(3), np.empty(_ROLL)
    for n, place in enumerate(places):
        angle = angles[n]
        angle[:] = DRAWING_POSE
        for strides_left in (8, 7, 6, 5, 4, 3, 2, 1, 1, 1, 1, 1):
            cos, sin = cos_and_sin(angle)
            for axis in range(3):
                distance, levers = tip_along(cos, sin, _AXES[axis])
                miss[axis] = (place[axis] - distance) / strides_left
                for j in range(_ROLL):
                    freedom[j] = 1 - (angle[j] / JOINT_RANGE[j, 1]) ** 2
                    slopes[axis, j] = levers[j] * freedom[j]
            _take_least_move(slopes, miss, freedom, angle)
    return angles


@inline
def _dot(a: Floats, b: Floats) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@kernel
def _take_least_move(slopes: Floats, miss: Floats, freedom: Floats, angle: Floats) -> None:
    """Add `freedom` × pinv(`slopes`) · `miss` to `angle`, by Gram and Schmidt."""
    for axis in range(3):
        size = _dot(slopes[axis], slopes[axis])
        for later in range(axis + 1, 3):
            share = _dot(slopes[axis], slopes[later]) / size
            miss[later] -= share * miss[axis]
            for j in range(_ROLL):
                slopes[later, j] -= share * slopes[axis, j]
        for j in range(_ROLL):
            angle[j] += freedom[j] * slopes[axis, j] * miss[axis] / size

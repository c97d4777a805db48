"""The coordinates in which the fit moves, and how they map to servos.

A coordinate counts spreads from a parameter's usual value. While the motor drives, friction takes
load_share · motor_share of its torque, which leaves the stiffness `drive`. A log shows times and
angles rather than torques, so the priors of kp, damping and dry are those of drive,
damping / drive and dry / drive, where the loss has no curved valley.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from subtick.arm.constants import as_records
from subtick.arm.links import WEIGHT_BEARING
from subtick.arm.parameters import MAX_DUTY, PRIORS, Prior, duty_torque
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Records


class Coordinates:
    """Points (…, 5, len(names)) for the parameters `names`; others are `fixed`, or default."""

    def __init__(self, names: Sequence[str], **fixed: float) -> None:
        self.names, self.fixed = tuple(names), fixed
        priors = [PRIORS[name] for name in names]
        self.low = np.array([_coordinate(each, each.low) for each in priors])
        self.high = np.array([_coordinate(each, each.high) for each in priors])
        self.probe = np.array([each.probe for each in priors])
        self.shared = np.array([name != "zero" for name in names])  # alike in servos of one make

    def point(self, values: Mapping[str, float]) -> Floats:
        """At the usual values, except for those given."""
        joint = [_coordinate(PRIORS[n], values.get(n, PRIORS[n].usual)) for n in self.names]
        return np.tile(joint, (JOINTS, 1))

    def servos(self, points: Floats) -> Records:
        """`SERVO` records (…, 5)."""
        servos = np.broadcast_to(as_records("study"), points.shape[:-1]).copy()
        for name, value in self.fixed.items():
            servos[name] = value
        for name, x in zip(self.names, np.moveaxis(points, -1, 0), strict=True):
            servos[name] = _value(PRIORS[name], x)
        servos["damping"] *= servos["kp"]
        servos["dry"] *= servos["kp"]
        servos["kp"] /= 1 - servos["load_share"] * servos["motor_share"]
        servos["zero"] *= np.isin(range(JOINTS), WEIGHT_BEARING)
        if "startup_force" in self.fixed:
            servos["max_torque"] = np.minimum(duty_torque(servos["kp"], MAX_DUTY), 50)
        return servos


def _coordinate(prior: Prior, value: float) -> float:
    if prior.spread > 1:
        return math.log(value / prior.usual, prior.spread)
    return (value - prior.usual) / prior.spread


def _value(prior: Prior, x: Floats) -> Floats:
    value = prior.usual * prior.spread**x if prior.spread > 1 else prior.usual + prior.spread * x
    return np.clip(value, prior.low, prior.high)

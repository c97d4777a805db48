"""The coordinates in which the fit moves, and how they map to servos.

While the motor drives, friction takes load_share / 2 of its torque, which leaves the stiffness
drive = kp · (1 − load_share / 2). A log shows times and angles rather than torques, so the fit
moves in drive, damping / drive and dry / drive, where the loss has no curved valley.
"""

import math
from dataclasses import dataclass

import numpy as np

from subtick.arm.constants import MAX_DEAD_TIME_S
from subtick.arm.links import ROTOR_INERTIA
from subtick.arm.units import JOINTS
from subtick.arrays import Floats
from subtick.logs.recording import WEIGHT_BEARING


@dataclass(frozen=True)
class Parameter:
    name: str  # of its field in `SERVO`
    usual: float
    low: float
    high: float
    spread: float  # between the servos of one arm; a factor where `log`
    probe: float  # the step of finite differences, in spreads
    log: bool = False
    over_drive: bool = False
    shared: bool = True  # alike in servos of one make

    def coordinate(self, value: float) -> float:
        """`value` in spreads from the usual one."""
        if self.log:
            return math.log(value / self.usual, self.spread)
        return (value - self.usual) / self.spread

    def value(self, x: Floats) -> Floats:
        value = self.usual * self.spread**x if self.log else self.usual + self.spread * x
        return np.clip(value, self.low, self.high)


CORE = (
    Parameter("kp", 13, 2, 48, 1.35, 0.25, log=True),
    Parameter("damping", 0.08, 0.025, 0.4, 1.35, 0.12, log=True, over_drive=True),
    Parameter("dead_time", 0.02, 0, MAX_DEAD_TIME_S, 0.01, 0.2),
    Parameter("band", 0.005, 0, 0.1, 0.005, 0.2),
    Parameter("dry", 0.008, 0, 0.04, 0.005, 0.2, over_drive=True),
    Parameter("load_share", 0.3, 0, 1.5, 0.25, 0.16),
    Parameter("stiction", 0.3, 0, 3, 0.5, 0.16),
    # The friction spring is integrated explicitly, and a stiffer one would chatter.
    Parameter("sigma", 700, 20, 5000, 3, 0.35, log=True),
)
EXTRA = (
    Parameter("rotor_inertia", ROTOR_INERTIA, 0.002, 0.2, 1.8, 0.25, log=True),
    Parameter("stribeck_speed", 0.1, 0.01, 1, 1.8, 0.4, log=True),
    Parameter("max_accel", 100, 15, 5000, 1.5, 0.4, log=True),
    # The middle of a calibrated range is only roughly the MJCF's zero.
    Parameter("zero", 0, -0.4, 0.4, 0.12, 0.25, shared=False),
)
PARAMETERS = CORE + EXTRA  # a point is (5, len(CORE)), or (5, len(PARAMETERS)) with the extras

LOW = np.array([each.coordinate(each.low) for each in PARAMETERS])
HIGH = np.array([each.coordinate(each.high) for each in PARAMETERS])
SHARED = np.array([each.shared for each in PARAMETERS])
PROBE = np.array([each.probe for each in PARAMETERS])


def to_values(points: Floats) -> dict[str, Floats]:
    """Each constant (…, 5) by name, from points (…, 5, parameters)."""
    values: dict[str, Floats] = {}
    for each, x in zip(PARAMETERS, np.moveaxis(points, -1, 0), strict=False):
        values[each.name] = each.value(x) * (values["kp"] if each.over_drive else 1)
    values["kp"] = values["kp"] / (1 - values["load_share"] / 2)
    if points.shape[-1] > len(CORE):
        values["grip"] = np.ones(points.shape[:-1])  # real joints do not creep as Dahl's do
        values["zero"] = np.where(np.isin(range(JOINTS), WEIGHT_BEARING), values["zero"], np.nan)
    return values


def start(parameters: tuple[Parameter, ...], **values: float) -> Floats:
    """A point (5, parameters) at the usual values, except for those given."""
    joint = [each.coordinate(values.get(each.name, each.usual)) for each in parameters]
    return np.tile(joint, (JOINTS, 1))

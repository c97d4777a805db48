"""Every parameter of a joint, declared once.

Kernel records, file checks, suite factors, the fit's search space and the manual's table are all
made from `JointConstants`. A default switches its effect off.
"""

from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from subtick.arm.links import ROTOR_INERTIA
from subtick.arm.units import TICK
from subtick.arrays import Floats, Records

MAX_DEAD_TIME_S = 0.15
MAX_READ_DELAY_S = 0.05
NO_STOP = 100.0  # rad
USUAL_P = 16  # the P register at which kp is stated
ACCELERATION_UNIT = 100 * TICK  # rad/s² for each count of the Acceleration register
TICK_DUTY = USUAL_P / 4  # ‰ of the supply for a tick of error, at that P
MAX_DUTY = 970  # ‰


class Prior(NamedTuple):
    """Where `subtick fit` looks for a parameter."""

    usual: float
    low: float
    high: float
    spread: float  # between the servos of one arm; a factor if above 1
    probe: float  # the step of finite differences, in spreads


def _row(
    default: Any, low: float, high: float, unit: str, meaning: str, prior: Prior | None = None
) -> Any:
    field: Any = Field(default, ge=low, le=high, title=unit, description=meaning)
    field.metadata.append(prior)
    return field


# fmt: off
class JointConstants(BaseModel):
    """One joint. Its lag is damping / stiffness, and its sag is gravity's torque / stiffness."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    # The motor.
    kp: float = _row(..., 1, 200, "N·m/rad", "stiffness at P = 16", Prior(13, 2, 48, 1.35, 0.25))
    damping: float = _row(..., 0.05, 20, "N·m·s/rad", "viscous friction, most of it back-EMF",
                          Prior(0.07, 0.02, 0.4, 1.35, 0.12))
    dead_time: float = _row(..., 0, MAX_DEAD_TIME_S, "s", "until a goal acts",
                            Prior(0.015, 0, MAX_DEAD_TIME_S, 0.01, 0.2))
    band: float = _row(..., 0, 0.1, "rad", "half-width of a dead band in the drive",
                       Prior(0.005, 0, 0.1, 0.005, 0.2))
    rotor_inertia: float = _row(ROTOR_INERTIA, 1e-3, 1, "kg·m²", "of motor and gears",
                                Prior(0.02, 0.002, 0.2, 1.8, 0.25))
    max_torque: float = _row(5.107, 0.1, 50, "N·m", "the most that the motor gives")
    motor_lag: float = _row(0.0, 0, 0.1, "s", "first-order lag of the motor's torque")
    droop: float = _row(0.0, 0, 0.1, "1/(N·m)", "share of the supply lost to all five motors")

    # The firmware.
    p_gain: float = _row(16.0, 1, 254, "", "the P register; stiffness is kp · P / 16")
    d_gain: float = _row(0.0, 0, 254, "", "the D register", Prior(32, 4, 128, 1.4, 0.3))
    acceleration: float = _row(0.0, 0, 1e5, "100 ticks/s²", "the Acceleration register; 0 is off",
                               Prior(600, 100, 30_000, 1.5, 0.4))
    max_speed: float = _row(1000.0, 0.1, 1000, "rad/s", "of the setpoint, if it has a profile")
    dead_zone: float = _row(0.0, 0, 32, "ticks", "the dead zone register; it adds to `band`")
    startup_force: float = _row(0.0, 0, 254, "‰", "duty added on leaving the dead zone")
    truncation: float = _row(0.0, 0, 1, "", "1 if the setpoint is cut to whole ticks")
    derivative_s: float = _row(0.02, 0.005, 0.1, "s", "over which D takes Δe, and holds it")
    firmware_tick: float = _row(TICK, 1e-6, 0.03, "rad", "the resolution of the firmware's loop")

    # Friction.
    dry: float = _row(..., 0, 2, "N·m", "friction without load",
                      Prior(0.008, 0, 0.04, 0.005, 0.2))
    load_share: float = _row(0.0, 0, 1.5, "", "friction per unit of load",
                             Prior(0.3, 0, 1.5, 0.25, 0.16))
    motor_share: float = _row(0.5, 0, 1, "", "the motor's part in that load; gravity has the rest")
    stiction: float = _row(0.0, 0, 3, "", "extra friction at rest, as a share",
                           Prior(0.3, 0, 3, 0.5, 0.16))
    stribeck_speed: float = _row(0.05, 1e-3, 10, "rad/s", "where stiction fades",
                                 Prior(0.1, 0.01, 1, 1.8, 0.4))
    # The friction spring is integrated explicitly, so the fit stops short of one that chatters.
    sigma: float = _row(1500.0, 1, 1e5, "N·m/rad", "stiffness of friction before it slides",
                        Prior(700, 20, 5000, 3, 0.35))
    grip: float = _row(0.0, 0, 1, "", "0 is Dahl's friction, and 1 never creeps")
    friction_bias: float = _row(0.0, -0.9, 0.9, "", "share by which friction is higher going up")

    # The gears.
    backlash: float = _row(0.0, 0, 0.05, "rad", "half-width of the gap between motor and link",
                           Prior(0.004, 0.0002, 0.03, 0.004, 0.25))
    gear_stiffness: float = _row(1000.0, 10, 1e5, "N·m/rad", "once that gap has closed",
                                 Prior(500, 40, 10_000, 2, 0.4))
    link_friction: float = _row(0.01, 0, 0.5, "N·m", "on the link's side of that gap")
    gear_pitch: float = _row(0.0, 0, 1000, "1/rad", "of the two ripples below")
    roughness: float = _row(0.0, 0, 0.9, "", "share by which friction varies along the gears")
    cogging: float = _row(0.0, 0, 0.5, "N·m", "torque that varies along the gears")

    # The arm. The middle of a calibrated range is only roughly the MJCF's zero.
    zero: float = _row(0.0, -1, 1, "rad", "the angle that gravity sees at a reading of 0",
                       Prior(0, -0.4, 0.4, 0.12, 0.25))
    low_stop: float = _row(-NO_STOP, -NO_STOP, 0, "rad", "the lowest angle")
    high_stop: float = _row(NO_STOP, 0, NO_STOP, "rad", "the highest angle")
    extra_weight: float = _row(0.0, -1, 5, "", "share by which gravity exceeds the MJCF's")

    # The sensor. The firmware's own loop has only the first two.
    hysteresis: float = _row(0.0, 0, 20, "ticks", "by which a rising joint reads low")
    play: float = _row(0.0, 0, 0.05, "rad", "each way, between the link and the encoder")
    bits: float = _row(12.0, 8, 16, "", "of a reading")
    delay: float = _row(0.0, 0, MAX_READ_DELAY_S, "s", "the age of a reading")
    eccentricity: float = _row(0.0, 0, 0.1, "rad", "size of an error that repeats once a turn")
    noise: float = _row(0.0, 0, 0.05, "rad", "standard deviation of a reading's noise")

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, values: Any) -> Any:
        """Version 1 had `max_accel` in rad/s², where 10⁹ meant no limit, and null for no value."""
        if not isinstance(values, dict):
            return values
        values = {name: value for name, value in values.items() if value is not None}
        limit = values.get("max_accel")
        if isinstance(limit, int | float) and limit >= 1 and "acceleration" not in values:
            register = values.pop("max_accel") / ACCELERATION_UNIT
            values["acceleration"] = register * (register <= 1e5)
        return values
# fmt: on


PARAMETERS = JointConstants.model_fields
SERVO = np.dtype([(name, float) for name in PARAMETERS])
PRIORS = {
    name: each
    for name, field in PARAMETERS.items()
    for each in field.metadata
    if isinstance(each, Prior)
}


def allowed_range(name: str) -> tuple[float, float]:
    low, high, _ = PARAMETERS[name].metadata
    return low.ge, high.le


def stiffness(servos: Records) -> Floats:
    """In N·m/rad, at the servos' own P."""
    return servos["kp"] * (servos["p_gain"] / USUAL_P)


def dead_band(servos: Records) -> Floats:
    """The half-width in rad within which the motor gives nothing."""
    return servos["band"] + servos["dead_zone"] * TICK


def max_accel(servos: Records) -> Floats:
    """Of the setpoint, in rad/s². Without a profile, it is so high that no goal meets it."""
    return np.where(servos["acceleration"] > 0, servos["acceleration"] * ACCELERATION_UNIT, 1e9)


def duty_torque(kp: Any, duty: Any) -> Any:
    """The torque in N·m at a standstill, for a duty in ‰."""
    return kp * TICK * duty / TICK_DUTY


def resolution(servos: Records) -> Floats:
    """The step between two readings, in rad."""
    return TICK * 2 ** (12 - servos["bits"])

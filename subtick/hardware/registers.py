"""The servos' registers, by LeRobot's names for them, and what they mean for the model."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from subtick.arm.constants import FIRMWARE
from subtick.arm.parameters import MAX_DUTY, duty_torque
from subtick.arm.units import JOINT_NAMES, JOINTS, TICK
from subtick.arrays import Records, Ticks

BUS_ERRORS = (OSError, RuntimeError)  # what LeRobot raises for a lost or refused packet
TRIES = 10

_SETTINGS = (
    "P_Coefficient",
    "I_Coefficient",
    "D_Coefficient",
    "Acceleration",
    "Maximum_Acceleration",
    "CW_Dead_Zone",
    "CCW_Dead_Zone",
    "Minimum_Startup_Force",
    "Torque_Limit",
)


def read_register(robot: Any, name: str, retries: int = TRIES) -> Ticks | None:
    """Of the joints' servos, and then of any other. None if the robot does not tell."""
    with suppress(AttributeError, KeyError, *BUS_ERRORS):
        if hasattr(robot, "read_register"):
            return robot.read_register(name)
        found = robot.bus.sync_read(name, normalize=False, num_retry=retries)
        return np.array([found.pop(joint) for joint in JOINT_NAMES] + [*found.values()], np.int64)
    return None


def write_register(robot: Any, name: str, values: ArrayLike) -> None:
    """Write one value, or five, to the joints' servos, until they give it back."""
    wanted = np.broadcast_to(values, JOINTS).astype(np.int64)
    for _ in range(TRIES):
        if hasattr(robot, "write_register"):
            robot.write_register(name, wanted)
        else:
            each = dict(zip(JOINT_NAMES, wanted.tolist(), strict=True))
            robot.bus.sync_write(name, each, normalize=False)
        found = read_register(robot, name, retries=0)
        if found is not None and (found[:JOINTS] == wanted).all():
            return
    raise ConnectionError(f"the servos do not take {wanted.tolist()} as their {name}")


def read_settings(robot: Any) -> dict[str, Ticks]:
    """The registers (5,) that shape the servos' loop, as far as the robot tells them."""
    found = {name: read_register(robot, name) for name in _SETTINGS}
    return {name: each[:JOINTS] for name, each in found.items() if each is not None}


def with_settings(constants: Records, settings: Mapping[str, Ticks]) -> Records:
    """`constants` with the servos' P, and with each other register that is not LeRobot's.

    Under LeRobot's own values, a fit knows better than the register what the servo does.
    """
    told, found = constants.copy(), _as_parameters(settings)
    for name in found.keys() & FIRMWARE.keys():
        told[name] = np.where(found[name] == FIRMWARE[name], told[name], found[name])
    for name in found.keys() & {"d_gain", "acceleration"}:  # a zero was never fitted
        told[name] = np.where(told[name] > 0, told[name], found[name])
    # A fit does not know of a wider dead zone, and so has put it into the band.
    wider = np.maximum(told["dead_zone"] - constants["dead_zone"], 0) * TICK
    told["band"] = np.maximum(told["band"] - wider, 0)
    if "P_Coefficient" in settings:
        told["p_gain"] = np.maximum(settings["P_Coefficient"], 1)
    if (limit := settings.get("Torque_Limit")) is not None:
        cut = np.clip(duty_torque(told["kp"], limit), 0.1, told["max_torque"])
        told["max_torque"] = np.where(limit < MAX_DUTY, cut, told["max_torque"])
    return told


def _as_parameters(settings: Mapping[str, Ticks]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if "D_Coefficient" in settings:
        found["d_gain"] = settings["D_Coefficient"]
    if {"Acceleration", "Maximum_Acceleration"} <= settings.keys():
        asked, most = settings["Acceleration"], settings["Maximum_Acceleration"]
        # An Acceleration of 0 asks for the maximum, and a maximum of 0 for no profile.
        found["acceleration"] = np.where(asked > 0, np.minimum(asked, most), most)
    if {"CW_Dead_Zone", "CCW_Dead_Zone"} <= settings.keys():
        found["dead_zone"] = (settings["CW_Dead_Zone"] + settings["CCW_Dead_Zone"]) / 2
    if "Minimum_Startup_Force" in settings:
        # LeRobot reads two bytes, of which the second is the limit of the integral.
        found["startup_force"] = settings["Minimum_Startup_Force"] % 256
    return found

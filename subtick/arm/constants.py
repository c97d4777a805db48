"""Servo constants: all that a controller is told about an arm."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from subtick.arm.parameters import MAX_DUTY, PARAMETERS, SERVO, JointConstants, duty_torque
from subtick.arm.units import JOINT_NAMES, JOINTS
from subtick.arrays import Records
from subtick.errors import InputError, explain
from subtick.files import check_version, lower_keys, read_toml

FORMAT_VERSION = 2
DEFAULT = "lerobot"

Constants = tuple[JointConstants, ...]  # in the order of JOINT_NAMES
ConstantsSource = str | Path | Constants

# An STS3215 with the registers that LeRobot writes, after 0o8o0-blip/sts3215-firmware.
FIRMWARE = {
    "d_gain": 32.0,
    "acceleration": 254.0,
    "max_speed": 5.2,
    "dead_zone": 1.0,
    "startup_force": 16.0,
    "truncation": 1.0,
    "hysteresis": 1.0,
}

_JOINTS = {
    # That firmware, with a motor and gears in the middle of those fitted to real arms.
    "lerobot": JointConstants(
        **FIRMWARE,
        kp=16,
        max_torque=round(duty_torque(16, MAX_DUTY), 2),
        damping=0.82,
        dead_time=0.015,
        band=0,
        rotor_inertia=0.013,
        dry=0.12,
        load_share=0.6,
        stiction=0.35,
        stribeck_speed=0.08,
        sigma=400,
        grip=1,
        backlash=0.005,
        gear_stiffness=400,
    ),
    # Cornier's simulator: a 12 V STS3215 at LeRobot's gains.
    "study": JointConstants(kp=13.64, damping=1.058, dead_time=0, band=0, dry=0.196),
    # Within the ranges that Cornier measured on a real arm; the dry friction is our choice.
    "so101": JointConstants(kp=16, damping=1.7, dead_time=0.028, band=0.012, dry=0.12),
    # Rounded from the arm in the SAGE recordings, whose friction grows with the load.
    "sticky": JointConstants(
        kp=14, damping=0.95, dead_time=0.012, band=0.003, dry=0.08, load_share=0.6
    ),
}
# The same servo with the factory's P, and with its goal profile switched off.
_JOINTS["stiff"] = _JOINTS["lerobot"].model_copy(update={"p_gain": 32.0, "acceleration": 0.0})
BUILT_IN: dict[str, Constants] = {name: (joint,) * JOINTS for name, joint in _JOINTS.items()}


def load_constants(source: ConstantsSource) -> Constants:
    """Constants from a built-in name or a TOML file."""
    if isinstance(source, tuple):
        return source
    if source in BUILT_IN:
        return BUILT_IN[str(source)]
    if not Path(source).is_file():
        raise InputError(
            f"unknown constants {str(source)!r}; choose from {', '.join(BUILT_IN)}, "
            "or give the path of a TOML file"
        )
    tables = lower_keys(read_toml(Path(source)), source)
    check_version(source, tables.pop("version", None), FORMAT_VERSION)
    if set(tables) != set(JOINT_NAMES):
        raise InputError(
            f"{source} must have one table for each of {', '.join(JOINT_NAMES)}; "
            f"it has {', '.join(tables) or 'none'}"
        )
    return tuple(_read_joint(tables[name], f"{source} [{name}]") for name in JOINT_NAMES)


def as_records(constants: ConstantsSource) -> Records:
    """The constants as kernels take them: `SERVO` records, shape (5,)."""
    joints = load_constants(constants)
    return np.array([tuple(getattr(joint, name) for name in PARAMETERS) for joint in joints], SERVO)


def from_records(servos: Records) -> Constants:
    """The reverse of `as_records`."""
    return tuple(
        JointConstants(**dict(zip(PARAMETERS, row, strict=True))) for row in servos.tolist()
    )


def _read_joint(table: Any, source: str) -> JointConstants:
    try:
        return JointConstants.model_validate(table)
    except ValidationError as error:
        raise explain(source, error) from error

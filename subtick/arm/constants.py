"""Servo constants: all that a controller is told about an arm."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from subtick.arm.links import ROTOR_INERTIA
from subtick.arm.units import JOINT_NAMES, JOINTS
from subtick.arrays import Records
from subtick.errors import InputError, explain
from subtick.files import check_version, read_toml

FORMAT_VERSION = 1
MAX_DEAD_TIME_S = 0.15


class JointConstants(BaseModel):
    """One joint. Its lag is damping / kp, and its sag is gravity torque / kp."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    kp: float = Field(ge=1, le=200, description="stiffness, N·m/rad")
    damping: float = Field(ge=0.05, le=20, description="N·m·s/rad")
    dead_time: float = Field(ge=0, le=MAX_DEAD_TIME_S, description="until a goal acts, s")
    band: float = Field(ge=0, le=0.1, description="half-width of the dead band, rad")
    dry: float = Field(ge=0, le=2, description="friction without load, N·m")
    load_share: float = Field(default=0.0, ge=0, le=1.5, description="friction per unit of load")
    stiction: float = Field(
        default=0.0, ge=0, le=3, description="extra friction at rest, as a share"
    )
    sigma: float = Field(default=1500.0, ge=1, le=1e5, description="stiffness of friction, N·m/rad")
    rotor_inertia: float = Field(
        default=ROTOR_INERTIA, ge=1e-3, le=1, description="of motor and gears, kg·m²"
    )
    stribeck_speed: float = Field(
        default=0.05, ge=1e-3, le=10, description="where stiction fades, rad/s"
    )
    grip: float = Field(
        default=0.0, ge=0, le=1, description="0: Dahl's friction; 1: it never creeps"
    )
    max_accel: float = Field(
        default=1e9, ge=1, le=1e9, description="of the firmware's setpoint, rad/s²"
    )

    # What else a fit may find. Only the free run uses these; `CONSTANTS` leaves them out.
    zero: float | None = Field(
        default=None, ge=-1, le=1, description="the angle that gravity sees at a reading of 0, rad"
    )
    low_stop: float | None = Field(default=None, ge=-7, le=0, description="lowest angle, rad")
    high_stop: float | None = Field(default=None, ge=0, le=7, description="highest angle, rad")


Constants = tuple[JointConstants, ...]  # in the order of JOINT_NAMES
ConstantsSource = str | Path | Constants

_CORE = [name for name, field in JointConstants.model_fields.items() if field.default is not None]
CONSTANTS = np.dtype([(name, float) for name in _CORE])

BUILT_IN: dict[str, Constants] = {
    # Cornier's simulator: a 12 V STS3215 at LeRobot's gains.
    "study": (JointConstants(kp=13.64, damping=1.058, dead_time=0, band=0, dry=0.196),) * JOINTS,
    # Within the ranges that Cornier measured on a real arm; the dry friction is our choice.
    "so101": (JointConstants(kp=16, damping=1.7, dead_time=0.028, band=0.012, dry=0.12),) * JOINTS,
    # Rounded from the arm in the SAGE recordings, whose friction grows with the load.
    "sticky": (
        JointConstants(kp=14, damping=0.95, dead_time=0.012, band=0.003, dry=0.08, load_share=0.6),
    )
    * JOINTS,
}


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
    tables = _lower_keys(read_toml(Path(source)), source)
    check_version(source, tables.pop("version", None), FORMAT_VERSION)
    if set(tables) != set(JOINT_NAMES):
        raise InputError(
            f"{source} must have one table for each of {', '.join(JOINT_NAMES)}; "
            f"it has {', '.join(tables) or 'none'}"
        )
    return tuple(_read_joint(tables[name], f"{source} [{name}]") for name in JOINT_NAMES)


def as_records(constants: Constants) -> Records:
    """The constants as kernels take them: `CONSTANTS` records, shape (5,)."""
    return np.array(
        [tuple(getattr(joint, name) for name in _CORE) for joint in constants], CONSTANTS
    )


def _read_joint(table: Any, source: str) -> JointConstants:
    try:
        return JointConstants.model_validate(table)
    except ValidationError as error:
        raise explain(source, error) from error


def _lower_keys(table: Any, source: object) -> Any:
    if not isinstance(table, Mapping):
        return table
    lowered = {key.lower(): _lower_keys(value, source) for key, value in table.items()}
    if len(lowered) < len(table):
        raise InputError(f"{source} gives a key twice, in different letter case: {list(table)}")
    return lowered

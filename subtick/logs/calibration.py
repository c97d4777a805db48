"""LeRobot's calibration of an arm, and its two units.

With `raw` the servo's own count from 0 to 4095, and mid = (range_min + range_max) / 2:

    deg  = (raw − mid) · 360 / 4095
    norm = (raw − mid) · 200 / (range_max − range_min), negated by drive_mode
    tick = raw − ⌊mid⌋, negated by drive_mode
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field, ValidationError

from subtick.arm.units import JOINT_NAMES, TICKS_PER_TURN
from subtick.arrays import Floats, Ticks
from subtick.errors import InputError, explain, require_within

LEROBOT_TURN = TICKS_PER_TURN - 1  # the ticks that LeRobot counts as 360°
MAX_JSON_BYTES = 10_000_000

LeRobotUnit = Literal["deg", "norm"]


class _Motor(BaseModel, from_attributes=True):
    drive_mode: Literal[0, 1]
    range_min: int = Field(ge=0, le=LEROBOT_TURN)
    range_max: int = Field(ge=0, le=LEROBOT_TURN)


@dataclass(frozen=True, eq=False)
class Calibration:
    """A follower's calibration, which converts LeRobot's units. Each field has shape (5,)."""

    range_min: Ticks  # raw
    range_max: Ticks  # raw
    sign: Ticks  # −1 where drive_mode is set

    @classmethod
    def from_motors(cls, motors: Mapping[str, Any], source: object = "the calibration") -> Self:
        """From a calibration file's tables, or from a LeRobot robot's `calibration`."""
        rows = []
        for name in JOINT_NAMES:
            if name not in motors:
                raise InputError(f"{source} has no motor {name}; give an SO-101 follower's file")
            try:
                motor = _Motor.model_validate(motors[name])
            except ValidationError as error:
                raise explain(f"{source} [{name}]", error) from error
            if motor.range_min >= motor.range_max:
                raise InputError(f"{source} gives {name} an empty range; run lerobot-calibrate")
            rows.append((motor.range_min, motor.range_max, 1 - 2 * motor.drive_mode))
        return cls(*np.array(rows).T)

    @cached_property
    def zero(self) -> Ticks:
        """The raw count at the joint's zero, the middle of its range."""
        return (self.range_min + self.range_max) // 2

    @cached_property
    def middle(self) -> Floats:
        """LeRobot's zero in raw counts from ours: 0, or half a tick."""
        return (self.range_min + self.range_max) / 2 - self.zero

    @property
    def tick_range(self) -> Ticks:
        """The lowest and the highest calibrated tick, shape (2, 5)."""
        return np.sort(self.sign * (np.stack([self.range_min, self.range_max]) - self.zero), axis=0)

    def counts_per(self, unit: LeRobotUnit) -> Floats:
        """Raw counts in one `unit`."""
        return self._counts_per[unit]

    @cached_property
    def _counts_per(self) -> dict[str, Floats]:
        degree = np.full(len(self.sign), LEROBOT_TURN / 360)
        return {"deg": degree, "norm": self.sign * (self.range_max - self.range_min) / 200}

    def to_ticks(self, position: ArrayLike, unit: LeRobotUnit) -> Ticks:
        """The ticks (…, 5) of positions that LeRobot read."""
        return self.sign * np.rint(self._counts(position, unit)).astype(np.int64)

    def goal_to_ticks(self, action: ArrayLike, unit: LeRobotUnit) -> Ticks:
        """The ticks (…, 5) that LeRobot writes to the servos for an action; it truncates."""
        action = np.clip(action, -100, 100) if unit == "norm" else action
        return self.sign * np.floor(self._counts(action, unit) + 1e-9).astype(np.int64)

    def from_ticks(self, goal: ArrayLike, unit: LeRobotUnit) -> Floats:
        """The action (…, 5) that arrives as exactly these ticks: half a count above them."""
        return (self.sign * np.asarray(goal) + 0.5 - self.middle) / self.counts_per(unit)

    def _counts(self, values: ArrayLike, unit: LeRobotUnit) -> Floats:
        return np.asarray(values, float) * self.counts_per(unit) + self.middle


def load_calibration(path: str | Path) -> Calibration:
    """Read the file that `lerobot-calibrate` wrote for a follower."""
    motors = read_json_object(Path(path))
    if "motor_names" in motors or "calib_mode" in motors:
        raise InputError(
            f"{path} is in LeRobot's old calibration format, whose zeros and signs differ from "
            "the model's; run lerobot-calibrate from a current LeRobot and record again"
        )
    return Calibration.from_motors(motors, path)


def read_json_object(path: Path) -> dict[str, Any]:
    require_within(f"{path}: the size in bytes", path.stat().st_size, 1, MAX_JSON_BYTES)
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON as LeRobot writes it: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no JSON object; give the file that LeRobot wrote")
    return content

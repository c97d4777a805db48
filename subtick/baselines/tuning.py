"""The file that `subtick tune` writes, and the tunings that ship with the package."""

import functools
from pathlib import Path

import numpy as np
import tomlkit
from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError

from subtick.arm.constants import Constants, as_records, load_constants
from subtick.control.settings import Values
from subtick.errors import explain
from subtick.files import check_version, read_toml, write_whole

FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("tuned")
REPLAY = "replay"  # stands for the planner where an observer was tuned on logs


class Tuned(BaseModel):
    """What `subtick tune` writes: one controller's settings, and what they were tuned for."""

    model_config = ConfigDict(extra="forbid")

    version: int = FORMAT_VERSION
    planner: str
    observer: str
    rate_hz: float
    constants: str | Constants  # a built-in name, or the values
    suites: list[str]
    trials: int
    validation_rms_mrad: float
    planner_settings: dict[str, FiniteFloat]
    observer_settings: dict[str, FiniteFloat]

    @classmethod
    def read(cls, path: Path) -> "Tuned":
        tables = read_toml(path)
        check_version(path, tables.get("version"), FORMAT_VERSION)
        try:
            return cls.model_validate(tables)
        except ValidationError as error:
            raise explain(path, error) from error

    def as_toml(self) -> str:
        return tomlkit.dumps(self.model_dump(mode="json", exclude_none=True))

    def write(self, path: Path) -> None:
        write_whole(path, self.as_toml())

    def distance(self, constants: Constants, rate_hz: float) -> float:
        """How unlike an arm and a rate are to those tuned for; about 1 for a clear difference."""
        ours, theirs = as_records(load_constants(self.constants)), as_records(constants)
        clear = {"dead_time": 0.03, "band": 0.012, "load_share": 0.6}
        apart = sum(np.abs(ours[name] - theirs[name]).mean() / clear[name] for name in clear)
        return float(apart + 3 * abs(np.log(rate_hz / self.rate_hz)))


@functools.cache
def _shipped() -> list[Tuned]:
    return [Tuned.read(path) for path in sorted(SHIPPED.glob("*.toml"))]


def shipped_settings(
    planner: str, observer: str, constants: Constants, rate_hz: float
) -> tuple[Values, Values]:
    """The settings of a planner and an observer, from the nearest tuning of that pair.

    Failing that, each half takes those that it has beside `kalman` or `mpc`, and else its defaults.
    """

    def nearest(*pairs: tuple[str, str]) -> Tuned | None:
        for pair in pairs:
            if tunings := [each for each in _shipped() if (each.planner, each.observer) == pair]:
                return min(tunings, key=lambda tuned: tuned.distance(constants, rate_hz))
        return None

    for_planner = nearest((planner, observer), (planner, "kalman"))
    for_observer = nearest((planner, observer), ("mpc", observer))
    return (
        for_planner.planner_settings if for_planner else {},
        for_observer.observer_settings if for_observer else {},
    )

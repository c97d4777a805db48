"""The file that `subtick tune` writes, and the tunings that ship with the package."""

import functools
from pathlib import Path

import numpy as np
import tomlkit
from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError

from subtick.arm.constants import Constants, as_records
from subtick.arrays import Records
from subtick.control.settings import Values
from subtick.errors import explain
from subtick.files import check_version, read_toml, write_whole

FORMAT_VERSION = 3
SHIPPED = Path(__file__).with_name("tuned")
REPLAY = "replay"  # stands for the planner where an observer was tuned on logs


# The difference in each constant that clearly calls for other settings.
_CLEAR = {"dead_time": 0.03, "band": 0.012, "load_share": 0.6, "bits": 0.3}
_CLEAR |= {"p_gain": 4, "d_gain": 8}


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
            tuned = cls.model_validate(tables)
        except ValidationError as error:
            raise explain(path, error) from error
        if tuned.version == 1:
            tuned.observer_settings = from_version_1(tuned.observer, tuned.observer_settings)
        return tuned

    def as_toml(self) -> str:
        return tomlkit.dumps(
            {"version": FORMAT_VERSION} | self.model_dump(mode="json", exclude_defaults=True)
        )

    def write(self, path: str | Path) -> None:
        write_whole(Path(path), self.as_toml())

    @property
    def names(self) -> tuple[str, str]:
        return self.planner, self.observer

    def distance(self, constants: Records, rate_hz: float) -> float:
        """How unlike an arm and a rate are to those tuned for; about 1 for a clear difference."""
        ours = as_records(self.constants)
        apart = sum(np.abs(ours[name] - constants[name]).mean() / _CLEAR[name] for name in _CLEAR)
        return float(apart + 3 * abs(np.log(rate_hz / self.rate_hz)))


def is_ideal(constants: Records) -> bool:
    """Whether these are servos without the real firmware, which their D of zero shows."""
    return not constants["d_gain"].any()


def from_version_1(observer: str, settings: Values) -> Values:
    """The `ekf` of version 1 learnt none of the constants that it learns today."""
    return settings | dict.fromkeys(("backlash", "softness", "gain") * (observer == "ekf"), 0.0)


@functools.cache
def shipped() -> list[Tuned]:
    return [Tuned.read(path) for path in sorted(SHIPPED.glob("*.toml"))]


def nearest(names: tuple[str, str], constants: Records, rate_hz: float) -> Tuned | None:
    """The shipped tuning of this planner and observer for the most similar arm and rate."""
    tunings = (each for each in shipped() if each.names == names)
    return min(tunings, key=lambda tuned: tuned.distance(constants, rate_hz), default=None)


def shipped_settings(
    planner: str, observer: str, constants: Records, rate_hz: float
) -> tuple[Values, Values]:
    """The settings of a planner and an observer, from the nearest tuning of that pair.

    Failing that, each half takes those that it has in a simpler pair, and else its defaults.
    """
    near = functools.partial(nearest, constants=constants, rate_hz=rate_hz)
    own = near((planner, observer))
    for_planner = own or near((planner, "kalman")) or near((planner, "w_hat"))
    for_observer = own or near(("mpc", observer))
    return (
        for_planner.planner_settings if for_planner else {},
        for_observer.observer_settings if for_observer else {},
    )

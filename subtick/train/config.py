"""Everything that a training run can be told, from a TOML file or from flags."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from subtick.arm.ticks import MAX_RATE_HZ, MIN_RATE_HZ
from subtick.errors import explain
from subtick.files import check_version, read_toml

FORMAT_VERSION = 1

Rate = Annotated[float, Field(ge=MIN_RATE_HZ, le=MAX_RATE_HZ)]


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    version: int = FORMAT_VERSION
    seed: int = Field(0, ge=0, lt=2**31)

    # What is trained.
    network: str = "recurrent"  # or module:Class
    network_args: dict[str, Any] = {}  # passed to the class after (features, outputs)
    filter: Literal["alphabeta", "kalman", "ekf"] = "ekf"  # that the network corrects
    planner_settings: dict[str, FiniteFloat] = {}  # in place of those tuned for mpc and the filter

    # What it is trained for.
    constants: str | None = None  # a name or a file; by default, the built-in and random ones
    rates_hz: list[Rate] = Field([30.0], min_length=1)  # the first gets most of the updates
    breadth: float = Field(0.4, ge=0, le=1)  # share of arms that differ from the suites' in form

    # How.
    updates: int = Field(12_000, ge=1, le=10_000_000)
    arms: int = Field(32, ge=1, le=4096)  # in an update at 30 Hz
    window: int = Field(24, ge=8, le=190)  # steps in an update at 30 Hz; gradients stop there
    learning_rate: float = Field(3e-3, gt=0)
    weight_decay: float = Field(0.01, ge=0)
    jitter_weight: float = Field(0.01, ge=0)  # this and the next two stand against tracking's 1
    angle_weight: float = Field(1.0, ge=0)
    forecast_weight: float = Field(0.3, ge=0)
    validate_every: int = Field(500, ge=1)  # updates; a checkpoint is saved as often

    @classmethod
    def load(cls, path: Path | None = None, **flags: Any) -> "Config":
        """The defaults, overridden by the TOML file at `path`, then by the `flags` not None."""
        values = read_toml(path) if path else {}
        check_version(path, values.get("version", FORMAT_VERSION), FORMAT_VERSION)
        try:
            return cls(**values | {name: flag for name, flag in flags.items() if flag is not None})
        except ValidationError as error:
            raise explain(path or "the training config", error) from error

"""Everything that a training run can be told, from a TOML file or from flags."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, model_validator

from subtick.arm.timing import MAX_RATE_HZ, MIN_RATE_HZ
from subtick.baselines import OBSERVERS
from subtick.errors import explain
from subtick.files import check_version, read_toml
from subtick.learned.checkpoint import Checkpoint
from subtick.learned.design import Role
from subtick.plugins import is_class_name

FORMAT_VERSION = 3
MAX_ARM_STEPS = 32_768  # in an update; a network of the default size keeps about 1 GB for so many

_FINE_TUNING_RATE = 5e-4

Rate = Annotated[float, Field(ge=MIN_RATE_HZ, le=MAX_RATE_HZ)]


class LogSource(BaseModel):
    """Logs of one arm, and the options of `subtick fit` that it takes to read them."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    paths: list[str]
    constants: str | None = None  # fitted to that arm; by default, the run's own
    side: str | None = None
    unit: str | None = None
    calibration: str | None = None
    episodes: str | None = None
    columns: str | None = None
    goal_unit: str | None = None


class PpoSettings(BaseModel):
    """What only PPO is told. It also reads `Config`, but not `breadth` or any of its weights."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    suite: str = "load"  # to train on, from the train split
    epochs: int = Field(default=3, ge=1, le=100)
    minibatches: int = Field(default=10, ge=1, le=1000)  # in an epoch
    gamma: float = Field(default=0.85, ge=0, le=1)
    gae_lambda: float = Field(default=0.5, ge=0, le=1)
    clip_range: float = Field(default=0.2, gt=0)
    first_std: float = Field(default=1.5, gt=0)  # of the actions, before it is learned


# The defaults of `Config` that differ for the other algorithms.
PPO_RECIPE: dict[str, Any] = {
    "network": "actor",
    "filter": "alphabeta",
    "constants": "so101",
    "updates": 1000,
    "arms": 64,
    "window": 32,
    "learning_rate": 6e-3,
    "max_gradient": 0.5,
    "validate_every": 100,
    "ppo": {},
}
END_TO_END_RECIPE: dict[str, Any] = {
    "updates": 6000,
    "window": 20,
    "learning_rate": 3e-3,
    "breadth": 0.25,
    "rough_share": 0.25,
    "real_share": 0.9,
    "tracking_weight": 1.0,
    "jitter_weight": 0.012,
    "validate_every": 1000,
}


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    version: int = FORMAT_VERSION
    seed: int = Field(default=0, ge=0, lt=2**31)

    # What is trained.
    network: str = "recurrent"  # or module:Class
    network_args: dict[str, Any] = {}  # passed to the class after (features, outputs)
    features: list[str] = []  # patterns to take, or with a - before them to leave out; else all
    filter: str = "ekf"  # the classical observer that the network corrects, or consults
    # Of mpc. Any left out are ours; the checkpoint records them all.
    planner_settings: dict[str, FiniteFloat] = {}

    # What it is trained for.
    constants: str | None = None  # a name or a file; by default, the built-in and random ones
    # To train and validate on: names, files, or tables like a file's; by default, a wide mixture.
    suites: list[str | dict[str, Any]] = []
    rates_hz: list[Rate] = Field(default=[30.0], min_length=1)
    first_rate_share: float = Field(default=0.65, gt=0, le=1)  # of the updates
    rate_span: bool = False  # whether to serve all rates from the lowest of those to the highest
    breadth: float = Field(default=0.4, ge=0, le=1)  # share of arms unlike the suites' in form
    real_share: float = Field(default=0.55, ge=0, le=1)  # of batches with the real servo
    hard_share: float = Field(default=0.3, ge=0, le=1)  # of those: odd, held or pressed
    rough_share: float = Field(default=0.16, ge=0, le=1)  # of batches with hands or chunks
    stalls_per_s: float = Field(default=0.0, ge=0, le=5)  # at which a hand stops dead for a moment
    logs: list[LogSource] = []  # real readings to forecast as well
    log_share: float = Field(default=0.08, ge=0, le=1)  # of the updates, if there are logs

    # How.
    algo: Literal["closed_loop", "end_to_end", "ppo"] = "closed_loop"
    start_from: str | None = None  # a checkpoint of the same network, for the first weights
    updates: int = Field(default=4000, ge=1, le=10_000_000)
    arms: int = Field(default=32, ge=1, le=4096)  # in an update at 30 Hz
    workers: int = Field(default=2, ge=1, le=64)  # that share those arms
    window: int = Field(default=24, ge=8, le=150)  # steps in an update; gradients end there
    learning_rate: float = Field(default=8e-3, gt=0)  # falls to zero along a line
    weight_decay: float = Field(default=0.01, ge=0)
    max_gradient: float = Field(default=1.0, gt=0)
    angle_weight: float = Field(default=1.0, ge=0)
    forecast_weight: float = Field(default=1.0, ge=0)
    hidden_weight: float = Field(default=0.3, ge=0)
    advice_weight: float = Field(default=1.0, ge=0)
    tracking_weight: float = Field(default=0.2, ge=0)
    jitter_weight: float = Field(default=0.002, ge=0)
    accel_weight: float = Field(default=0.2, ge=0)  # this and the next four: of end_to_end alone
    rough_accel_weight: float = Field(default=3.0, ge=0)  # on a forecast or a noisy path
    forecast_jitter_weight: float = Field(default=2.0, ge=0)  # where the path has to be forecast
    overshoot_weight: float = Field(default=1.0, ge=0)
    hold_weight: float = Field(default=5.0, ge=0)
    loss: str | None = None  # module:function, a term of your own
    validate_every: int = Field(default=500, ge=1)  # updates at most; checkpoints come as often
    keep: Literal["best", "last"] = "best"  # by the validation error, which ignores gentleness
    ppo: PpoSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _follow_recipe(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("version") in (1, 2):  # they had no hard cases, and `breadth` set the actions
            breadth = values.get("breadth", 0.4)
            rough = (
                {"rough_share": round(0.4 * breadth, 9)} if isinstance(breadth, int | float) else {}
            )
            values = {"hard_share": 0.0} | rough | values | {"version": FORMAT_VERSION}
        recipes = {"ppo": PPO_RECIPE, "end_to_end": END_TO_END_RECIPE}
        return recipes.get(str(values.get("algo")), {}) | values

    @model_validator(mode="after")
    def _check(self) -> "Config":
        if self.arms * self.window > MAX_ARM_STEPS:
            raise ValueError(
                f"arms × window is {self.arms * self.window:,}; the limit is {MAX_ARM_STEPS:,}"
            )
        if self.filter not in OBSERVERS:
            raise ValueError(f"unknown filter {self.filter!r}; choose from {', '.join(OBSERVERS)}")
        if self.algo == "end_to_end" and (self.logs or self.planner_settings):
            raise ValueError("end_to_end trains a planner, so it takes no logs or planner_settings")
        if self.ppo and self.algo != "ppo":
            raise ValueError('the ppo table is read only with algo = "ppo"')
        if self.algo == "ppo" and (
            self.network != "actor"
            or len(self.rates_hz) > 1
            or self.logs
            or self.loss
            or self.suites
        ):
            raise ValueError(
                "PPO trains the network named actor, at one rate, on ppo.suite, and without logs "
                "or a loss"
            )
        return self

    @property
    def role(self) -> Role:
        return "planner" if self.algo == "end_to_end" else "observer"

    @property
    def baseline(self) -> str:
        """The classical controller with the network's own filter: what training has to beat."""
        return f"mpc+{self.filter}"

    def controller_name(self, out: Path) -> str:
        """What to call the controller that is trained into the folder `out`."""
        planner = "neural" if self.role == "planner" else "mpc"
        if is_class_name(self.network):
            return f"{planner}+{self.network}@{out}"
        return f"{planner}+{'./' * str(out).isidentifier()}{out}"  # a bare name may be a built-in

    @classmethod
    def load(cls, path: Path | None = None, **flags: Any) -> "Config":
        """The defaults, overridden by the TOML file at `path`, then by the `flags` not None.

        A run that starts from a checkpoint has that one's network, and a gentler learning rate.
        """
        values = read_toml(path) if path else {}
        check_version(path, values.get("version", FORMAT_VERSION), FORMAT_VERSION)
        values |= {name: flag for name, flag in flags.items() if flag is not None}
        if isinstance(values.get("start_from"), str):
            design = Checkpoint.find(values["start_from"]).design
            same = design.model_dump(include={"network", "network_args", "filter"})
            same |= {"algo": "end_to_end"} if design.role == "planner" else {}
            values = same | {"learning_rate": _FINE_TUNING_RATE} | values
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise explain(path or "the training config", error) from error

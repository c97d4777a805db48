"""Names to controllers: an alias, `PLANNER`, or `PLANNER+OBSERVER`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from subtick.arm.constants import DEFAULT, ConstantsSource, as_records
from subtick.arm.timing import period
from subtick.arrays import Records
from subtick.baselines import OBSERVERS, PLANNERS
from subtick.baselines.tuning import REPLAY, Tuned, is_ideal, nearest, shipped_settings
from subtick.control.controller import Controller
from subtick.control.model import JointModel
from subtick.control.observer import Observer
from subtick.control.planner import Planner
from subtick.control.policy import ControllerPolicy
from subtick.control.settings import Values
from subtick.errors import InputError, look_up
from subtick.plugins import import_class, is_class_name

if TYPE_CHECKING:
    from subtick.learned.checkpoint import Checkpoint

SHIPPED_NETWORKS = ("gru", "hybrid", "neural")  # whose weights ship with the package
NEURAL = "neural"  # the planner that is a network; its second name is that of its checkpoint
ALIASES = {"mpca": "mpc+kalman", "adapt": "inv+kalman", "learned": "mpc+hybrid"}
_OWN_OBSERVER = {"solve": "w_hat", "mpc": "w_hat", NEURAL: NEURAL}  # of a lone planner; else raw
# What the benchmark can tell a controller, as in mpc+ekf+true_load. The observer `oracle` has all.
TRUTHS = ("constants", "state", "load")

SettingsFiles = Sequence[str | Path]


def make_controller(
    name: str,
    constants: ConstantsSource = DEFAULT,
    rate_hz: float = 30,
    settings: SettingsFiles | str | Path | Mapping[str, float] = (),
) -> Controller:
    """The controller of this name, for an arm with these servo constants.

    Args:
        name: `mpca`, `adapt`, `learned`, `neural`, a planner, or `PLANNER+OBSERVER`. Either half
            may be `module:Class`, and the second may be a checkpoint or a training run's folder.
        constants: `lerobot`, `study`, `so101`, `sticky`, or a file such as `subtick fit` writes.
        rate_hz: how often `step` will be called.
        settings: files from `subtick tune`. One that was tuned for this controller takes the
            place of the shipped settings. Or values by name, which change only those settings.
    """
    if isinstance(settings, str | Path):
        settings = [settings]
        check_settings([name], settings)
    records, dt = as_records(constants), period(rate_hz)
    if isinstance(settings, Mapping):
        recipe = Recipe.of(name).changed(settings, records, dt)
    else:
        recipe = Recipe.of(name, settings)
    if recipe.truths:
        raise InputError(f"{name} is handed the truth, so it can only be scored or tuned")
    controller = recipe.controller(records, dt)
    controller.warm_up()
    return controller


def make_policy(name: str, env: Any) -> ControllerPolicy:
    """The controller of this name as a policy for `env`, told the env's constants and rate.

    Call it with an observation, and call its `reset()` when an episode starts. It also has
    Stable-Baselines3's `predict`, and undoes a `VecNormalize` around the env.
    """
    task = env.unwrapped.task if hasattr(env.unwrapped, "task") else env.get_attr("task")[0]
    controller = make_controller(name, task.constants, task.rate_hz)
    return ControllerPolicy(controller, getattr(env, "unnormalize_obs", None))


@dataclass(frozen=True)
class Recipe:
    """A planner and an observer by name, with settings that were chosen for them, if any."""

    names: tuple[str, str]
    planner: type[Planner]
    observer: "type[Observer] | Checkpoint"
    chosen: tuple[Values, Values] | None = None

    @classmethod
    def of(
        cls, name: str, files: SettingsFiles = (), observer: type[Observer] | None = None
    ) -> "Recipe":
        """`observer` stands in for the class that the name gives."""
        names = split_name(name)
        tunings = [each for each in map(Tuned.read, map(Path, files)) if each.names == names]
        chosen = (tunings[0].planner_settings, tunings[0].observer_settings) if tunings else None
        planner = find_planner("direct" if names[0] in (REPLAY, NEURAL) else names[0])
        found = observer or find_observer(_bare(names[1]))
        steers = not isinstance(found, type) and found.design.role == "planner"
        if steers != (names[0] == NEURAL):
            raise InputError(
                f"{names[1]} is a whole controller, so write {NEURAL}+{names[1]}"
                if steers
                else f"{names[1]} is an observer; {NEURAL} takes a run of `train --algo end_to_end`"
            )
        return cls(names, planner, found, chosen)

    @property
    def truths(self) -> tuple[str, ...]:
        """Those that its controller is to be handed; see `eval.oracle`."""
        own, *truths = self.names[1].split("+true_")
        for truth in truths:
            look_up(dict.fromkeys(TRUTHS), truth, "truth")
        return TRUTHS if own == "oracle" else tuple(truths)

    def settings(self, constants: Records, dt: float) -> tuple[Values, Values]:
        """The chosen ones; else the nearest shipped tuning; else a network's own under `mpc`."""
        if self.chosen:
            return self.chosen
        planner = REPLAY if self.names[0] == REPLAY else _tuned_as(self.planner, PLANNERS)
        if (name := _bare(self.names[1])) == "oracle":
            return shipped_settings(planner, name, constants, 1 / dt)
        if isinstance(self.observer, type):
            return shipped_settings(planner, _tuned_as(self.observer, OBSERVERS), constants, 1 / dt)
        weights = name.rpartition("@")[2]
        tuned = weights in SHIPPED_NETWORKS and nearest((planner, weights), constants, 1 / dt)
        if tuned and is_ideal(as_records(tuned.constants)) == is_ideal(constants):
            return tuned.planner_settings, {}
        if planner == "mpc":
            return self.observer.design.planner_settings_for(constants), {}
        return shipped_settings(planner, "ekf", constants, 1 / dt)[0], {}

    def changed(self, values: Mapping[str, float], constants: Records, dt: float) -> "Recipe":
        """The same, with `values` in place of the planner's and observer's settings so named."""
        parts = self.planner, self.observer
        fields = [part.Settings._fields if isinstance(part, type) else () for part in parts]
        for name, value in values.items():
            look_up(dict.fromkeys(fields[0] + fields[1]), name, "setting")
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise InputError(f"the setting {name} must be a finite number, got {value!r}")
        planner, observer = (
            usual | {name: values[name] for name in own if name in values}
            for usual, own in zip(self.settings(constants, dt), fields, strict=True)
        )
        return replace(self, chosen=(planner, observer))

    def controller(self, constants: Records, dt: float) -> Controller:
        if isinstance(self.observer, type):
            return Controller(self._make_planner, self._make_observer, constants, dt)
        design, network = self.observer.design, self.observer.network
        return design.controller(network, constants, dt, self._make_planner)

    def _make_planner(self, model: JointModel) -> Planner:
        return self.planner(model, self.settings(model.constants, model.dt)[0])

    def _make_observer(self, model: JointModel) -> Observer:
        assert isinstance(self.observer, type)
        return self.observer(model, self.settings(model.constants, model.dt)[1])


def _tuned_as(part: Any, registry: dict[str, Any]) -> str:
    """The name of the nearest built-in class that `part` inherits its settings from."""
    names = {built_in: name for name, built_in in registry.items()}
    kin = (names[base] for base in part.__mro__ if base in names and base.Settings is part.Settings)
    return next(kin, "")


def split_name(name: str) -> tuple[str, str]:
    """The names of the planner and of the observer."""
    bare = _bare(name)
    planner, plus, observer = ALIASES.get(bare, bare).partition("+")
    return planner, (observer if plus else _OWN_OBSERVER.get(planner, "raw")) + name[len(bare) :]


def _bare(name: str) -> str:
    """The name without its truths."""
    return name.partition("+true_")[0]


def check_settings(names: Sequence[str], files: SettingsFiles) -> None:
    """Refuse a settings file that none of the controllers `names` would use."""
    for file in files:
        tuned = Tuned.read(Path(file))
        if tuned.names not in map(split_name, names):
            raise InputError(
                f"{file} was tuned for {tuned.planner}+{tuned.observer}, "
                f"which is not among {', '.join(names)}"
            )


def find_planner(name: str) -> type[Planner]:
    found = import_class(name) if is_class_name(name) else PLANNERS.get(name)
    if found is None:
        raise InputError(
            f"unknown controller or planner {name!r}; choose from "
            f"{', '.join([*ALIASES, NEURAL, *PLANNERS])}, "
            "or write PLANNER+OBSERVER, such as mpc+ekf"
        )
    if not issubclass(found, Planner):
        raise InputError(f"{name} is not a subtick.Planner; if it is an observer, write mpc+{name}")
    return found


def find_observer(name: str) -> "type[Observer] | Checkpoint":
    """A classical observer's class, or a network's checkpoint."""
    own, _, weights = name.partition("@")
    found = import_class(own) if is_class_name(own) else OBSERVERS.get(name)
    if found and issubclass(found, Observer):
        if weights:
            raise InputError(
                f"{own} is an Observer, which has no weights; leave out @{weights}, or name a "
                "subclass of the network, such as one of subtick.Recurrent"
            )
        return found
    if name == "oracle":
        return OBSERVERS["raw"]  # the truth leaves it nothing to do
    if found or name in SHIPPED_NETWORKS or "@" in name or (name and Path(name).exists()):
        from subtick.learned.checkpoint import Checkpoint  # torch is slow to import

        return Checkpoint.find(name)
    raise InputError(
        f"unknown observer {name!r}; choose from {', '.join([*OBSERVERS, *SHIPPED_NETWORKS])}, "
        "or give module:Class or the path of a checkpoint that exists"
    )

"""Names to controllers: an alias, `PLANNER`, or `PLANNER+OBSERVER`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from subtick.arm.constants import Constants, ConstantsSource, as_records, load_constants
from subtick.arm.timing import period
from subtick.baselines import OBSERVERS, PLANNERS
from subtick.baselines.planners.direct import Direct
from subtick.baselines.planners.mpc import Mpc
from subtick.baselines.tuning import REPLAY, Tuned, shipped_settings
from subtick.control.controller import Controller
from subtick.control.model import JointModel
from subtick.control.observer import Estimate, Observer
from subtick.control.planner import Planner
from subtick.control.policy import ReferencePolicy
from subtick.control.settings import Values
from subtick.errors import InputError
from subtick.plugins import import_class, is_class_name

__all__ = ["Estimate", "Observer", "Planner", "make_controller", "make_policy"]

SHIPPED_NETWORKS = ("gru", "hybrid")  # observers whose weights ship with the package
ALIASES = {"mpca": "mpc+kalman", "adapt": "inv+kalman", "learned": "mpc+hybrid"}
_OWN_OBSERVER = {"solve": "w_hat", "mpc": "w_hat"}  # of a planner named alone; others take raw


def make_controller(
    name: str,
    constants: ConstantsSource = "so101",
    rate_hz: float = 30,
    settings: Sequence[str | Path] | str | Path = (),
) -> Controller:
    """The controller of this name, for an arm with these servo constants.

    Args:
        name: `mpca`, `adapt`, `learned`, a planner, or `PLANNER+OBSERVER`. Either half may be
            `module:Class`, and the observer may be a checkpoint or the folder of a training run.
        constants: `study`, `so101`, `sticky`, or a TOML file such as `subtick fit` writes.
        rate_hz: how often `step` will be called.
        settings: files from `subtick tune`. One that was tuned for this controller takes the
            place of the shipped settings.
    """
    if isinstance(settings, str | Path):
        settings = [settings]
        check_settings([name], settings)
    return _assemble(find_planner(split_name(name)[0]), name, constants, rate_hz, settings)


def make_replayer(
    observer: str, constants: ConstantsSource, rate_hz: float, settings: Sequence[str] = ()
) -> Controller:
    """A controller that only observes, with the settings that were tuned on logs."""
    return _assemble(Direct, f"{REPLAY}+{observer}", constants, rate_hz, settings)


def _assemble(
    planner_class: type[Planner],
    name: str,
    constants: ConstantsSource,
    rate_hz: float,
    settings: Sequence[str | Path],
) -> Controller:
    dt, constants, observer = period(rate_hz), load_constants(constants), split_name(name)[1]
    planner_values, observer_values = settings_for(name, constants, rate_hz, settings)
    make_observer: Callable[[JointModel], Observer]
    if observer_class := find_classical_observer(observer):
        make_observer = partial(observer_class, settings=observer_values)
    else:
        from subtick.learned.checkpoint import Checkpoint  # torch is slow to import

        checkpoint = Checkpoint.find(observer)
        make_observer = checkpoint.observer(rate_hz)
        if planner_class is Mpc:
            planner_values = checkpoint.design.planner_settings
    make_planner = partial(planner_class, settings=planner_values)
    return Controller(make_planner, make_observer, as_records(constants), dt)


def make_policy(name: str, env: Any) -> ReferencePolicy:
    """The controller of this name as a policy for `env`, told the env's constants and rate."""
    task = env.unwrapped.task if hasattr(env.unwrapped, "task") else env.get_attr("task")[0]
    return ReferencePolicy(make_controller(name, task.constants, task.rate_hz))


def split_name(name: str) -> tuple[str, str]:
    """The names of the planner and of the observer."""
    planner, plus, observer = ALIASES.get(name, name).partition("+")
    return planner, observer if plus else _OWN_OBSERVER.get(planner, "raw")


def settings_for(
    name: str, constants: Constants, rate_hz: float, files: Sequence[str | Path] = ()
) -> tuple[Values, Values]:
    """The planner's and the observer's settings: from one of `files`, else the shipped ones."""
    for file in files:
        tuned = Tuned.read(Path(file))
        if (tuned.planner, tuned.observer) == split_name(name):
            return tuned.planner_settings, tuned.observer_settings
    return shipped_settings(*split_name(name), constants, rate_hz)


def check_settings(names: Sequence[str], files: Sequence[str | Path]) -> None:
    """Refuse a settings file that none of the controllers `names` would use."""
    for file in files:
        tuned = Tuned.read(Path(file))
        if (tuned.planner, tuned.observer) not in map(split_name, names):
            raise InputError(
                f"{file} was tuned for {tuned.planner}+{tuned.observer}, "
                f"which is not among {', '.join(names)}"
            )


def find_planner(name: str) -> type[Planner]:
    found = import_class(name) if is_class_name(name) else PLANNERS.get(name)
    if found is None:
        raise InputError(
            f"unknown controller or planner {name!r}; choose from "
            f"{', '.join([*ALIASES, *PLANNERS])}, or write PLANNER+OBSERVER, such as mpc+ekf"
        )
    if not issubclass(found, Planner):
        raise InputError(f"{name} is not a subtick.Planner; if it is an observer, write mpc+{name}")
    return found


def find_classical_observer(name: str) -> type[Observer] | None:
    """The observer's class, or None if the name stands for a network."""
    if name in OBSERVERS:
        return OBSERVERS[name]
    if is_class_name(name):
        found = import_class(name)
        return found if issubclass(found, Observer) else None
    if name == "oracle":
        raise InputError("the oracle is handed the truth, so only `subtick bench` can run it")
    if name in SHIPPED_NETWORKS or "@" in name or (name and Path(name).exists()):
        return None
    raise InputError(
        f"unknown observer {name!r}; choose from {', '.join([*OBSERVERS, *SHIPPED_NETWORKS])}, "
        "or give module:Class or the path of a checkpoint that exists"
    )

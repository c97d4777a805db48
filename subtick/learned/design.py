"""What a learned controller is made of, apart from its weights."""

from collections.abc import Callable, Collection, Sequence
from fnmatch import filter as matching
from functools import partial
from typing import Any, Literal

import torch
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat
from torch import nn

from subtick.arrays import Records
from subtick.baselines import OBSERVERS
from subtick.baselines.planners.mpc import Mpc
from subtick.baselines.tuning import is_ideal
from subtick.control.controller import Controller
from subtick.control.model import JointModel
from subtick.control.observer import Observer
from subtick.control.planner import Planner
from subtick.errors import InputError, UntrainedRateError, look_up
from subtick.learned import planner, planner_features
from subtick.learned.actor import Actor
from subtick.learned.features import FEATURES
from subtick.learned.networks import Recurrent
from subtick.learned.observer import LearnedObserver
from subtick.learned.outputs import OUTPUTS
from subtick.plugins import import_class, is_class_name

NETWORKS: dict[str, type[nn.Module]] = {"recurrent": Recurrent, "actor": Actor}
MAX_WEIGHTS = 20_000_000

Role = Literal["observer", "planner"]  # the part of a controller that holds the network
OUR_FEATURES: dict[Role, Collection[str]] = {
    "observer": FEATURES,
    "planner": planner_features.FEATURES,
}
OUR_OUTPUTS: dict[Role, Collection[str]] = {
    "observer": OUTPUTS,
    "planner": planner.OUTPUTS | planner.SIDE_OUTPUTS,
}


def find_network(name: str) -> type[nn.Module]:
    if name not in NETWORKS and not is_class_name(name):
        raise InputError(
            f"unknown network {name!r}; choose from {', '.join(NETWORKS)}, or give module:Class"
        )
    found = NETWORKS.get(name) or import_class(name)
    if not issubclass(found, nn.Module):
        raise InputError(f"{name} is neither a torch.nn.Module nor a subtick.Observer")
    return found


def signature(name: str, role: Role, patterns: Sequence[str] = ()) -> dict[str, list[str]]:
    """The names of a new network's features and outputs: ours, then its class's own.

    `patterns` such as `own_*` choose among our features, and one such as `-own_*` leaves some out.
    """
    found, names = find_network(name), {}
    for kind, ours in ("features", OUR_FEATURES[role]), ("outputs", OUR_OUTPUTS[role]):
        own = getattr(found, f"extra_{kind}", ())
        own = [own] if isinstance(own, str) else list(own)
        if len({*ours, *own}) < len(ours) + len(own):
            raise InputError(f"{name}.extra_{kind} repeats a name, or one of subtick's own: {own}")
        if kind == "features" and own and not hasattr(found, "own_features"):
            raise InputError(f"{name} has extra_features, so it needs an own_features method")
        names[kind] = [*(_choose(ours, patterns) if kind == "features" else ours), *own]
    if not names["features"]:
        raise InputError(f"features = {list(patterns)} leaves the network nothing to see")
    return names


def _choose(features: Collection[str], patterns: Sequence[str]) -> list[str]:
    chosen = set(features) if not patterns or patterns[0].startswith("-") else set()
    for pattern in patterns:
        if not (named := set(matching(features, pattern.removeprefix("-")))):
            look_up(dict.fromkeys(features), pattern.removeprefix("-"), "feature")
        chosen = chosen - named if pattern.startswith("-") else chosen | named
    return [name for name in features if name in chosen]


class Design(BaseModel):
    """All that it takes to rebuild the controller, so that retuning a baseline cannot change it."""

    model_config = ConfigDict(extra="forbid")

    role: Role = "observer"
    network: str  # a name in NETWORKS, or module:Class
    network_args: dict[str, Any] = {}
    features: list[str]
    outputs: list[str]
    filter: str  # a name in OBSERVERS
    filter_settings: dict[str, FiniteFloat]
    planner_settings: dict[str, FiniteFloat]  # of mpc, under an observer
    # What differs for an ideal servo, which is told from a real one by its D of zero.
    ideal_filter_settings: dict[str, FiniteFloat] = {}
    ideal_planner_settings: dict[str, FiniteFloat] = {}
    smooth_model: bool = False  # see LearnedObserver.update
    rates_hz: list[float] = Field(min_length=1)
    rate_span: bool = False  # whether it also serves the rates between those

    def build_network(self) -> nn.Module:
        make = partial(find_network(self.network), len(self.features), len(self.outputs))
        if self.network in NETWORKS and not {*self.features} <= {*OUR_FEATURES[self.role]}:
            raise InputError("the network takes features that this subtick lacks; upgrade subtick")
        try:
            with torch.device("meta"), torch.random.fork_rng([]):  # count before allocating
                weights = sum(each.numel() for each in make(**self.network_args).parameters())
            if weights > MAX_WEIGHTS:
                raise InputError(
                    f"{self.network} with {self.network_args} has {weights:,} weights, and the "
                    f"limit is {MAX_WEIGHTS:,}"
                )
            network = make(**self.network_args)
        except (TypeError, RuntimeError) as error:
            raise InputError(
                f"{self.network} must take (features, outputs, **network_args): {error}"
            ) from error
        if isinstance(network, Recurrent):
            network.dt_place = self.features.index("dt") if "dt" in self.features else None
        return network

    def controller(
        self,
        network: nn.Module,
        nominal: Records,
        dt: float,
        make_planner: Callable[[JointModel], Planner] | None = None,
    ) -> Controller:
        """The controller around `network`, for arms with the `SERVO` records `nominal`.

        An observer works under `mpc`, or the planner of `make_planner`.
        """
        if self.role == "planner":
            steer = partial(
                planner.NetworkPlanner,
                network=network,
                features=self.features,
                outputs=self.outputs,
            )
            return Controller(steer, self.make_filter, nominal, dt)
        make_planner = make_planner or partial(Mpc, settings=self.planner_settings_for(nominal))
        return Controller(make_planner, partial(self.observer, network), nominal, dt)

    def planner_settings_for(self, nominal: Records) -> dict[str, float]:
        """A servo without the firmware's noisy D term bears a stiffer plan."""
        return self.planner_settings | (self.ideal_planner_settings if is_ideal(nominal) else {})

    def observer(self, network: nn.Module, model: JointModel) -> LearnedObserver:
        names = self.features, self.outputs
        return LearnedObserver(model, network, self.make_filter(model), *names, self.smooth_model)

    def make_filter(self, model: JointModel) -> Observer:
        self.check_rate(1 / model.dt)
        ideal = self.ideal_filter_settings if is_ideal(model.constants) else {}
        return look_up(OBSERVERS, self.filter, "filter")(model, self.filter_settings | ideal)

    def serves(self, rate_hz: float) -> bool:
        within = self.rate_span and min(self.rates_hz) <= rate_hz <= max(self.rates_hz)
        return within or any(abs(rate_hz / rate - 1) <= 0.02 for rate in self.rates_hz)

    def check_rate(self, rate_hz: float) -> None:
        if not self.serves(rate_hz):
            rates = ", ".join(f"{rate:g}" for rate in self.rates_hz)
            if self.rate_span:
                rates = f"{min(self.rates_hz):g} to {max(self.rates_hz):g}"
            raise UntrainedRateError(
                f"this network was trained for a rate of {rates} Hz, not {rate_hz:.4g}; use one of "
                f"those, or run `subtick train --rate {rate_hz:.4g}`"
            )

"""What a learned controller is made of, apart from its weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat
from torch import nn

from subtick.arrays import Records
from subtick.baselines import OBSERVERS
from subtick.baselines.planners.mpc import Mpc
from subtick.control.controller import Controller
from subtick.control.model import JointModel
from subtick.control.planner import Planner
from subtick.errors import InputError, UntrainedRateError, look_up
from subtick.learned.actor import Actor
from subtick.learned.features import FEATURES
from subtick.learned.networks import Recurrent
from subtick.learned.observer import LearnedObserver
from subtick.learned.outputs import OUTPUTS
from subtick.plugins import import_class, is_class_name

NETWORKS: dict[str, type[nn.Module]] = {"recurrent": Recurrent, "actor": Actor}
MAX_WEIGHTS = 20_000_000


def find_network(name: str) -> type[nn.Module]:
    if name not in NETWORKS and not is_class_name(name):
        raise InputError(
            f"unknown network {name!r}; choose from {', '.join(NETWORKS)}, or give module:Class"
        )
    found = NETWORKS.get(name) or import_class(name)
    if not issubclass(found, nn.Module):
        raise InputError(f"{name} is neither a torch.nn.Module nor a subtick.Observer")
    return found


def signature(name: str) -> dict[str, list[str]]:
    """The names of a new network's features and outputs: all of ours, then its class's own."""
    found, names = find_network(name), {}
    for kind, ours in ("features", FEATURES), ("outputs", OUTPUTS):
        own = getattr(found, f"extra_{kind}", ())
        names[kind] = [*ours, *([own] if isinstance(own, str) else own)]
        if len(set(names[kind])) < len(names[kind]):
            raise InputError(f"{name}.extra_{kind} repeats a name, or one of subtick's own: {own}")
    if len(names["features"]) > len(FEATURES) and not hasattr(found, "own_features"):
        raise InputError(f"{name} has extra_features, so it needs an own_features method")
    return names


class Design(BaseModel):
    """All that it takes to rebuild the controller, so that retuning a baseline cannot change it."""

    model_config = ConfigDict(extra="forbid")

    network: str  # a name in NETWORKS, or module:Class
    network_args: dict[str, Any] = {}
    features: list[str]
    outputs: list[str]
    filter: str  # a name in OBSERVERS
    filter_settings: dict[str, FiniteFloat]
    planner_settings: dict[str, FiniteFloat]  # of mpc
    # What differs for an ideal servo, which is told from a real one by its D of zero.
    ideal_filter_settings: dict[str, FiniteFloat] = {}
    ideal_planner_settings: dict[str, FiniteFloat] = {}
    smooth_model: bool = False  # stored by 0.2.0, and of no effect
    rates_hz: list[float] = Field(min_length=1)
    rate_span: bool = False  # whether it also serves the rates between those

    def build_network(self) -> nn.Module:
        make = partial(find_network(self.network), len(self.features), len(self.outputs))
        if self.network in NETWORKS and not {*self.features} <= {*FEATURES}:
            raise InputError("the network takes features that this subtick lacks; upgrade subtick")
        try:
            with torch.device("meta"), torch.random.fork_rng([]):  # count before allocating
                weights = sum(each.numel() for each in make(**self.network_args).parameters())
            if weights > MAX_WEIGHTS:
                raise InputError(
                    f"{self.network} with {self.network_args} has {weights:,} weights, and the "
                    f"limit is {MAX_WEIGHTS:,}"
                )
            return make(**self.network_args)
        except (TypeError, RuntimeError) as error:
            raise InputError(
                f"{self.network} must take (features, outputs, **network_args): {error}"
            ) from error

    def controller(
        self,
        network: nn.Module,
        nominal: Records,
        dt: float,
        make_planner: Callable[[JointModel], Planner] | None = None,
    ) -> Controller:
        """`mpc` with `network` as its observer, for arms with the `SERVO` records `nominal`."""
        make_planner = make_planner or partial(Mpc, settings=self.planner_settings_for(nominal))
        return Controller(make_planner, partial(self.observer, network), nominal, dt)

    def planner_settings_for(self, nominal: Records) -> dict[str, float]:
        """A servo without the firmware's noisy D term bears a stiffer plan."""
        return self.planner_settings | (self.ideal_planner_settings if _ideal(nominal) else {})

    def observer(self, network: nn.Module, model: JointModel) -> LearnedObserver:
        self.check_rate(1 / model.dt)
        ideal = self.ideal_filter_settings if _ideal(model.constants) else {}
        inner = look_up(OBSERVERS, self.filter, "filter")(model, self.filter_settings | ideal)
        return LearnedObserver(model, network, inner, self.features, self.outputs)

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


def _ideal(nominal: Records) -> bool:
    return not nominal["d_gain"].any()

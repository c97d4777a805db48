"""What a learned controller is made of, apart from its weights."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat
from torch import nn

from subtick.arrays import Records
from subtick.baselines.observers.alphabeta import AlphaBeta
from subtick.baselines.observers.ekf import Ekf
from subtick.baselines.observers.kalman import Kalman
from subtick.baselines.planners.mpc import Mpc
from subtick.control.controller import Controller
from subtick.control.model import JointModel
from subtick.control.observer import Observer
from subtick.errors import InputError
from subtick.learned.actor import Actor
from subtick.learned.features import FEATURES
from subtick.learned.networks import Recurrent
from subtick.learned.observer import LearnedObserver
from subtick.learned.outputs import OUTPUTS
from subtick.plugins import import_class, is_class_name

NETWORKS: dict[str, type[nn.Module]] = {"recurrent": Recurrent, "actor": Actor}
FILTERS: dict[str, type[Observer]] = {"alphabeta": AlphaBeta, "kalman": Kalman, "ekf": Ekf}


class Design(BaseModel):
    """All that it takes to rebuild the controller, so that retuning a baseline cannot change it."""

    model_config = ConfigDict(extra="forbid")

    network: str  # a name in NETWORKS, or module:Class
    network_args: dict[str, Any] = {}
    filter: Literal["alphabeta", "kalman", "ekf"]
    filter_settings: dict[str, FiniteFloat]
    planner_settings: dict[str, FiniteFloat]  # of mpc
    rates_hz: list[float] = Field(min_length=1)

    def build_network(self) -> nn.Module:
        found = NETWORKS.get(self.network)
        if found is None and not is_class_name(self.network):
            raise InputError(
                f"unknown network {self.network!r}; choose from {', '.join(NETWORKS)}, "
                "or give module:Class"
            )
        found = found or import_class(self.network)
        if not issubclass(found, nn.Module):
            raise InputError(f"{self.network} is neither a torch.nn.Module nor a subtick.Observer")
        try:
            return found(len(FEATURES), len(OUTPUTS), **self.network_args)
        except TypeError as error:
            raise InputError(
                f"{self.network} must take (features, outputs, **network_args): {error}"
            ) from error

    def observer(self, network: nn.Module) -> Callable[[JointModel], LearnedObserver]:
        inner, settings = FILTERS[self.filter], self.filter_settings
        return lambda model: LearnedObserver(model, network, inner(model, settings))

    def controller(self, network: nn.Module, nominal: Records, dt: float) -> Controller:
        """`mpc` with `network` as its observer, for arms with the `CONSTANTS` records `nominal`."""
        return Controller(
            partial(Mpc, settings=self.planner_settings), self.observer(network), nominal, dt
        )

    def serves(self, rate_hz: float) -> bool:
        return any(abs(rate_hz / rate - 1) <= 0.02 for rate in self.rates_hz)

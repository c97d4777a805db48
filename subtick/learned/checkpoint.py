"""A checkpoint: one safetensors file with a network's weights and all that it was trained with.

Loading one runs no code from it. A class of the user's is imported only when the user names it.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import safetensors.torch
import torch
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError
from torch import nn

from subtick.arm.ticks import Records
from subtick.baselines.controller import Controller
from subtick.baselines.ekf import Ekf
from subtick.baselines.kalman import Kalman
from subtick.baselines.model import JointModel
from subtick.baselines.mpc import Mpc
from subtick.baselines.observer import AlphaBeta, Observer
from subtick.errors import InputError, UntrainedRateError, explain
from subtick.files import check_size, check_version, write_whole
from subtick.learned.actor import Actor
from subtick.learned.features import FEATURES
from subtick.learned.networks import Recurrent
from subtick.learned.observer import LearnedObserver
from subtick.learned.outputs import OUTPUTS
from subtick.plugins import import_class, is_class_name

FORMAT_VERSION = 1
FILE_NAME = "observer.safetensors"
SHIPPED = Path(__file__).with_name("weights")
MAX_BYTES = 1_000_000_000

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

    def controller(self, network: nn.Module, told: Records, dt: float) -> Controller:
        """`mpc` with `network` as its observer, for arms with the `CONSTANTS` records `told`."""
        return Controller(
            partial(Mpc, settings=self.planner_settings), self.observer(network), told, dt
        )

    def serves(self, rate_hz: float) -> bool:
        return any(abs(rate_hz / rate - 1) <= 0.02 for rate in self.rates_hz)


@dataclass(frozen=True)
class Checkpoint:
    design: Design
    network: nn.Module
    training: dict[str, Any]  # the config, the versions, and the validation score

    def observer(self, rate_hz: float) -> Callable[[JointModel], LearnedObserver]:
        rates = self.design.rates_hz
        if not self.design.serves(rate_hz):
            raise UntrainedRateError(
                f"this network was trained for a rate of {', '.join(f'{r:g}' for r in rates)} Hz, "
                f"not {rate_hz:g}; use one of those, or run `subtick train --rate {rate_hz:g}`"
            )
        return self.design.observer(self.network)

    def save(self, path: Path) -> None:
        header = {"version": FORMAT_VERSION, "design": self.design.model_dump()}
        write_tensors(path, self.network.state_dict(), header | {"training": self.training})

    @classmethod
    def load(cls, path: Path, named_class: str | None = None) -> "Checkpoint":
        """Read `path`. A network that is not ours must be vouched for as `named_class`."""
        header, weights = read_tensors(path, FORMAT_VERSION)
        try:
            design = Design.model_validate(header.get("design"))
        except ValidationError as error:
            raise explain(f"{path} is not an observer's checkpoint", error) from error
        if named_class:
            design.network = named_class
        elif design.network not in NETWORKS:
            raise InputError(
                f"{path} holds weights for {design.network!r}, which is imported only if you name "
                f"it: write the observer as {design.network}@{path}"
            )
        else:
            with torch.device("meta"):  # sizes come from the file, so check them before allocating
                fit_weights(design.build_network(), weights, path, assign=True)
        network = design.build_network()
        fit_weights(network, weights, path)
        return cls(design, network.eval(), header.get("training", {}))

    @classmethod
    def find(cls, name: str) -> "Checkpoint":
        """By a shipped network's name, a path, `module:Class@path`, or `module:Class` alone."""
        named_class, _, place = name.partition("@")
        if not is_class_name(named_class):
            named_class, place = "", name
        path = Path(place) if place else _only_run_of(named_class)
        if name.isidentifier() and (shipped := SHIPPED / f"{name}.safetensors").exists():
            path = shipped
        return cls.load(path / FILE_NAME if path.is_dir() else path, named_class)


def fit_weights(network: nn.Module, weights: dict[str, Any], path: object, **how: bool) -> None:
    try:
        network.load_state_dict(weights, **how)
    except RuntimeError as error:
        first = " ".join(str(error).splitlines()[1:2]).strip().rstrip(". ")[:300]
        raise InputError(
            f"the weights in {path} do not fit the network ({first}); "
            "if its class has changed since training, restore it or train again"
        ) from error


def _only_run_of(named_class: str) -> Path:
    """The one training run of this class, up to two folders below the working folder."""
    found = [
        path
        for pattern in (f"*/{FILE_NAME}", f"*/*/{FILE_NAME}")
        for path in sorted(Path().glob(pattern))
        if _network_in(path) == named_class
    ]
    if len(found) != 1:
        raise InputError(
            f"expected one training run of {named_class} below the working folder, found "
            f"{', '.join(str(path.parent) for path in found) or 'none'}; train one with "
            f"`subtick train --network {named_class}`, or choose one as {named_class}@FOLDER"
        )
    return found[0]


def _network_in(path: Path) -> str | None:
    try:
        return str(read_tensors(path, FORMAT_VERSION)[0]["design"]["network"])
    except (InputError, KeyError):  # another run's broken file is no reason to stop
        return None


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], header: dict[str, Any]) -> None:
    apart = {name: tensor.detach().clone().contiguous() for name, tensor in tensors.items()}
    write_whole(path, safetensors.torch.save(apart, {"subtick": json.dumps(header)}))


def read_tensors(path: Path, newest: int) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    """The header and the tensors of a file from `write_tensors`."""
    check_size(path, MAX_BYTES)
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = dict(json.loads((file.metadata() or {})["subtick"]))
            check_version(path, header.get("version"), newest)
            return header, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is cut short, or is not a subtick checkpoint: {error}") from error

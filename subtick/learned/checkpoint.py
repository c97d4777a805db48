"""A checkpoint: one safetensors file with a network's weights and all that it was trained with.

Loading one runs no code from it. A class of the user's is imported only when the user names it.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from torch import Tensor, nn

from subtick.baselines.tuning import from_version_1
from subtick.errors import InputError, explain
from subtick.learned.design import NETWORKS, Design
from subtick.learned.features import VERSION_1_FEATURES
from subtick.learned.outputs import VERSION_1_OUTPUTS
from subtick.learned.tensor_file import read_tensors, write_tensors
from subtick.plugins import is_class_name

FORMAT_VERSION = 3
FILE_NAME = "observer.safetensors"
SHIPPED = Path(__file__).with_name("weights")


@dataclass(frozen=True)
class Checkpoint:
    design: Design
    network: nn.Module
    training: dict[str, Any]  # the config, the versions, and the validation score
    slopes: dict[str, Tensor] = field(default_factory=dict)  # for training further; see JointSlopes

    def save(self, path: Path) -> None:
        header = {"version": FORMAT_VERSION, "design": self.design.model_dump()}
        parts = {"network": self.network.state_dict(), "slopes": self.slopes}
        tensors = {f"{part}.{name}": each for part in parts for name, each in parts[part].items()}
        write_tensors(path, tensors, header | {"training": self.training})

    @classmethod
    def load(cls, path: Path, named_class: str | None = None) -> "Checkpoint":
        """Read `path`. A network that is not ours must be vouched for as `named_class`."""
        header, weights = read_tensors(path, FORMAT_VERSION)
        design = stored_design(header, path)
        if named_class:
            design.network = named_class
        elif design.network not in NETWORKS:
            raise InputError(
                f"{path} holds weights for {design.network!r}, which is imported only if you name "
                f"it: write the observer as {design.network}@{path}"
            )
        slopes = _part(weights, "slopes.")
        if header["version"] >= 3 or "progress" in header:  # the latter is a run's latest state
            weights = _part(weights, "network.")
        network = design.build_network()
        fit_weights(network, weights, path)
        return cls(design, network.eval(), header.get("training", {}), slopes)

    @classmethod
    def find(cls, name: str) -> "Checkpoint":
        """By a shipped network's name or a path, after `module:Class@` or not; or by a class."""
        named_class, _, place = name.partition("@")
        if not is_class_name(named_class):
            named_class, place = "", name
        path = Path(place) if place else _only_run_of(named_class)
        if place.isidentifier() and (shipped := SHIPPED / f"{place}.safetensors").exists():
            path = shipped
        elif path.is_dir():
            path /= FILE_NAME
        if not path.is_file():
            raise InputError(f"there is no checkpoint at {path}; name a training run's folder")
        return cls.load(path, named_class)


def _part(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensors[name] for name in tensors if name.startswith(prefix)}


def stored_design(header: dict[str, Any], path: Path) -> Design:
    """The design in the header of a checkpoint, or of a run's state, of any version."""
    stored, first = header.get("design"), header["version"] == 1
    if first and isinstance(stored, dict):
        stored = stored | {"features": VERSION_1_FEATURES, "outputs": VERSION_1_OUTPUTS}
    try:
        design = Design.model_validate(stored)
    except ValidationError as error:
        raise explain(f"{path} is not an observer's checkpoint", error) from error
    if first:
        # The network corrects the model and the filter of its time, and its gate never parked.
        design.smooth_model = True
        design.filter_settings = from_version_1(design.filter, design.filter_settings)
        design.planner_settings["worthwhile_ticks"] = 0.1
    return design


def fit_weights(network: nn.Module, weights: dict[str, Any], path: object) -> None:
    try:
        network.load_state_dict(weights)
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

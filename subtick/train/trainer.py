"""What every kind of training run shares: stages, validation and checkpoints.

A run is a row of stages. Each depends on the seed, the weights and the optimiser alone, and ends
with a validation and a checkpoint, so a resumed run ends just as an unbroken one does.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass

import torch
from torch import nn

from subtick.arm.constants import DEFAULT, as_records
from subtick.baselines.tuning import shipped_settings
from subtick.controllers import Recipe
from subtick.envs.suites import get_suite
from subtick.errors import InputError, NotFiniteError
from subtick.learned.checkpoint import Checkpoint, fit_weights, stored_design
from subtick.learned.design import Design, signature
from subtick.learned.tensor_file import read_tensors, write_tensors
from subtick.train.config import Config
from subtick.train.dashboard import Dashboard
from subtick.train.run_folder import FORMAT_VERSION, RunFolder
from subtick.train.validation import Validation

_SHORTEST_STAGE = 25  # updates
_LOST = 10  # times the best validation error; two such validations in a row end the run


@dataclass
class Progress:
    """Errors are geometric means over the validation suites."""

    update: int = 0
    rms_mrad: float = math.inf  # at the last validation
    best_mrad: float = math.inf
    mpca_mrad: float = math.inf
    filter_mrad: float = math.inf  # of `Config.baseline`
    best_update: int = -1  # unknown in a run of version 1
    lead: str = ""  # of the last validation, in words

    def describe(self) -> str:
        return f"update {self.update}: {self.rms_mrad:.3f} mrad on validation, {self.lead}"


def design_for(config: Config) -> Design:
    """That of `start_from`, or else with the settings that are tuned for the filter today."""
    own = config.model_dump(include={"network", "network_args", "filter", "rates_hz", "rate_span"})
    if config.start_from:
        earlier = Checkpoint.find(config.start_from).design
        if earlier.role != config.role or config.features:
            raise InputError(
                f"a run from {config.start_from} keeps its features, and trains its {earlier.role}"
            )
        settings = earlier.planner_settings | config.planner_settings
        return earlier.model_copy(update=own | {"planner_settings": settings})
    first = get_suite(config.suites[0] if config.suites else DEFAULT)
    constants = as_records(first.nominal(config.constants))
    # A network forecasts better than its filter, so it bears the plan of a shipped network.
    like = config.filter if config.algo == "ppo" else "hybrid" if config.filter == "ekf" else "gru"
    recipe, rate_hz = Recipe.of(f"mpc+{like}"), config.rates_hz[0]
    servos = {"": constants} | (
        {"ideal_": as_records("so101")} if constants["d_gain"].any() else {}
    )
    for kind, nominal in servos.items():
        planner = recipe.settings(nominal, 1 / rate_hz)[0] | config.planner_settings
        own[f"{kind}planner_settings"] = planner if config.role == "observer" else {}
        own[f"{kind}filter_settings"] = shipped_settings("mpc", config.filter, nominal, rate_hz)[1]
    names = signature(config.network, config.role, config.features)
    return Design.model_validate(own | names | {"role": config.role})


class Trainer(ABC):
    slopes = nn.Module()  # what is trained beside the network, and kept with it

    def __init__(self, config: Config, folder: RunFolder) -> None:
        self.config, self.folder, self.design = config, folder, design_for(config)
        if folder.latest.exists():
            stored = stored_design(read_tensors(folder.latest, FORMAT_VERSION)[0], folder.latest)
            self.design = stored.model_copy(update={"network": config.network})
        torch.manual_seed(config.seed)
        self.network = self.design.build_network()
        self._prepare()
        self.progress = self._restore() if folder.latest.exists() else self._start()
        self.record = folder.begin(config)
        self.dashboard = Dashboard(folder.path, self.progress.update)
        self.validation = Validation(config, self.dashboard)
        self.progress.filter_mrad, self.progress.mpca_mrad = self.validation.baselines_mrad

    def run(self, show: Callable[[Progress], None]) -> None:
        config, progress = self.config, self.progress
        if not self.folder.latest.exists():
            self._end_stage()
        stage = min(config.validate_every, max(config.updates // 10, _SHORTEST_STAGE))
        show(progress)
        while progress.update < config.updates:
            for _ in self._stage(min(progress.update + stage, config.updates)):
                show(progress)
            self._end_stage()
            show(progress)

    @abstractmethod
    def _prepare(self) -> None:
        """Set up all that trains `self.network`."""

    @abstractmethod
    def _stage(self, until: int) -> Iterator[None]:
        """Train until `progress.update` is `until`, yielding after each update."""

    @abstractmethod
    def _tensors(self) -> dict[str, torch.Tensor]:
        """The live tensors that a resumed run must get back."""

    def _end_stage(self) -> None:
        progress, before = self.progress, self.progress.rms_mrad
        scored = self.validation.score(progress.update, self.design, self.network.eval())
        progress.rms_mrad, progress.lead = scored
        last = self.config.keep == "last" and progress.update == self.config.updates
        if last or progress.rms_mrad < progress.best_mrad:
            progress.best_mrad, progress.best_update = progress.rms_mrad, progress.update
            training = self.record | {"validation": asdict(progress)}
            slopes = self.slopes.state_dict()
            Checkpoint(self.design, self.network, training, slopes).save(self.folder.best)
        if min(before, progress.rms_mrad) > _LOST * progress.best_mrad:
            raise NotFiniteError(f"the validation error has grown to {progress.rms_mrad:.3g} mrad")
        header = {"design": self.design.model_dump(), "progress": asdict(progress)}
        weights = {f"network.{name}": each for name, each in self.network.state_dict().items()}
        write_tensors(
            self.folder.latest, weights | self._tensors(), {"version": FORMAT_VERSION} | header
        )

    def _start(self) -> Progress:
        if self.config.start_from:
            earlier = Checkpoint.find(self.config.start_from)
            fit_weights(self.network, earlier.network.state_dict(), self.config.start_from)
            fit_weights(self.slopes, earlier.slopes, self.config.start_from)
        return Progress()

    def _restore(self) -> Progress:
        header, stored = read_tensors(self.folder.latest, FORMAT_VERSION)
        tensors = self._tensors()
        if any(k not in stored or stored[k].shape != v.shape for k, v in tensors.items()):
            raise InputError(
                f"{self.config.network} has changed since {self.folder.latest} was saved"
            )
        for name, tensor in tensors.items():
            tensor.copy_(stored[name])
        return Progress(**header["progress"])

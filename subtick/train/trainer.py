"""What every kind of training run shares: stages, validation and checkpoints.

A run is a row of stages. Each depends on the seed, the weights and the optimiser alone, and ends
with a validation and a checkpoint, so a resumed run ends just as an unbroken one does.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass

import torch

from subtick.arm.constants import load_constants
from subtick.baselines.tuning import shipped_settings
from subtick.errors import InputError, NotFiniteError
from subtick.learned.checkpoint import Checkpoint, fit_weights
from subtick.learned.design import Design
from subtick.learned.tensor_file import read_tensors, write_tensors
from subtick.train.config import Config
from subtick.train.run_folder import FORMAT_VERSION, RunFolder
from subtick.train.validation import Board

_SHORTEST_STAGE = 25  # updates
_LOST = 10  # times the best validation error; two such validations in a row end the run


@dataclass
class Progress:
    update: int = 0
    rms_mrad: float = math.inf  # at the last validation
    best_mrad: float = math.inf
    mpca_mrad: float = math.inf

    def describe(self) -> str:
        return (
            f"update {self.update}: {self.rms_mrad:.3f} mrad on validation, "
            f"{self.mpca_mrad / self.rms_mrad:.2f} times below mpca"
        )


def design_for(config: Config) -> Design:
    """The planner and the inner filter take the settings that are tuned for them today."""
    constants = load_constants(config.constants or "so101")
    planner, inner = shipped_settings("mpc", config.filter, constants, config.rates_hz[0])
    return Design(
        **config.model_dump(include={"network", "network_args", "filter", "rates_hz"}),
        filter_settings=inner,
        planner_settings=planner | config.planner_settings,
    )


class Trainer(ABC):
    def __init__(self, config: Config, folder: RunFolder) -> None:
        self.config, self.folder, self.design = config, folder, design_for(config)
        if folder.latest.exists():
            stored = read_tensors(folder.latest, FORMAT_VERSION)[0]["design"]
            self.design = Design(**stored | {"network": config.network})
        torch.manual_seed(config.seed)
        self.network = self.design.build_network()
        self._prepare()
        self.progress = self._restore() if folder.latest.exists() else self._start()
        self.record = folder.begin(config)
        self.board = Board(folder.path, config.rates_hz[0], config.constants, self.progress.update)
        self.progress.mpca_mrad = self.board.mpca_mrad

    def run(self, show: Callable[[Progress], None]) -> None:
        config, progress = self.config, self.progress
        if not self.folder.latest.exists():
            self._end_stage()
        stage = min(config.validate_every, max(config.updates // 10, _SHORTEST_STAGE))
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
        progress.rms_mrad = self.board.validate(progress.update, self.design, self.network.eval())
        if progress.rms_mrad < progress.best_mrad:
            progress.best_mrad = progress.rms_mrad
            training = self.record | {"validation": asdict(progress)}
            Checkpoint(self.design, self.network, training).save(self.folder.best)
        if min(before, progress.rms_mrad) > _LOST * progress.best_mrad:
            raise NotFiniteError(f"the validation error has grown to {progress.rms_mrad:.3g} mrad")
        header = {"design": self.design.model_dump(), "progress": asdict(progress)}
        write_tensors(self.folder.latest, self._tensors(), {"version": FORMAT_VERSION} | header)

    def _start(self) -> Progress:
        if self.config.start_from:
            earlier = Checkpoint.find(self.config.start_from)
            fit_weights(self.network, earlier.network.state_dict(), self.config.start_from)
        return Progress()

    def _restore(self) -> Progress:
        header, stored = read_tensors(self.folder.latest, FORMAT_VERSION)
        tensors = self._tensors()
        if {k: v.shape for k, v in stored.items()} != {k: v.shape for k, v in tensors.items()}:
            raise InputError(
                f"{self.config.network} has changed since {self.folder.latest} was saved"
            )
        for name, tensor in tensors.items():
            tensor.copy_(stored[name])
        return Progress(**header["progress"])

"""The training loop.

A run is a row of stages. Each depends on the seed, the weights and the optimiser alone, and ends
with a validation and a checkpoint, so a resumed run ends just as an unbroken one does.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from subtick.arm.constants import as_records, load_constants
from subtick.arm.ticks import period
from subtick.baselines.settings import shipped_settings
from subtick.errors import InputError, NotFiniteError
from subtick.learned.checkpoint import Checkpoint, Design, fit_weights, read_tensors, write_tensors
from subtick.train.board import Board
from subtick.train.config import Config
from subtick.train.curriculum import Curriculum, controller_around
from subtick.train.run_folder import FORMAT_VERSION, RunFolder
from subtick.train.soap import Soap

_WARM_UP = 50  # updates
_LOG_EVERY = 25  # updates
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


class DivergedError(InputError):
    pass


def train(
    config: Config,
    out: Path,
    resume: bool = False,
    show: Callable[[Progress], None] = lambda progress: None,
) -> Progress:
    """Train into the folder `out`, whose `observer.safetensors` is the best by validation."""
    folder = RunFolder(out)
    folder.check(config, resume)
    with _quick_torch():
        torch.manual_seed(config.seed)
        design = design_for(config)
        if folder.latest.exists():
            design = Design(**read_tensors(folder.latest, FORMAT_VERSION)[0]["design"])
            design.network = config.network
        trainer = _Trainer(config, design, folder)
        try:
            trainer.run(show)
        except NotFiniteError as error:
            raise DivergedError(
                f"training diverged at update {trainer.progress.update}: {error}. "
                + (f"The best checkpoint stays in {folder.best}. " if folder.best.exists() else "")
                + "Try a lower learning_rate."
            ) from error
        finally:
            trainer.board.close(config.model_dump(), trainer.progress.best_mrad)
    return trainer.progress


def design_for(config: Config) -> Design:
    """The planner and the inner filter take the settings that are tuned for them today."""
    constants = load_constants(config.constants or "so101")
    planner, inner = shipped_settings("mpc", config.filter, constants, config.rates_hz[0])
    return Design(
        **config.model_dump(include={"network", "network_args", "filter", "rates_hz"}),
        filter_settings=inner,
        planner_settings=planner | config.planner_settings,
    )


class _Trainer:
    def __init__(self, config: Config, design: Design, folder: RunFolder) -> None:
        self.config, self.design, self.folder = config, design, folder
        self.network = design.build_network()
        self.optimiser = Soap(self.network.parameters(), config.weight_decay)
        self.curriculum = Curriculum(config, design, self.network)
        self.progress = self._restore() if folder.latest.exists() else self._start()
        self.record = folder.begin(config)
        self.board = Board(folder.path, config.rates_hz[0], config.constants, self.progress.update)
        self.progress.mpca_mrad = self.board.mpca_mrad

    def run(self, show: Callable[[Progress], None]) -> None:
        config, progress = self.config, self.progress
        if not self.folder.latest.exists():
            self._end_stage()
        stage = min(config.validate_every, max(config.updates // 10, _LOG_EVERY))
        while progress.update < config.updates:
            for _ in self._stage(min(progress.update + stage, config.updates)):
                show(progress)
            self._end_stage()
        show(progress)

    def _stage(self, until: int) -> Iterator[None]:
        config, progress = self.config, self.progress
        self.network.train()
        torch.manual_seed(config.seed << 32 | progress.update)
        lessons = self.curriculum.lessons(progress.update)
        figures, arm_steps, started = defaultdict(list), 0, time.perf_counter()
        while progress.update < until:
            lesson = next(lessons)
            lesson.loss.backward()
            norm = nn.utils.clip_grad_norm_(self.network.parameters(), config.max_gradient).item()
            if not math.isfinite(norm):
                raise NotFiniteError("the gradient holds a NaN or an infinity")
            warmth, left = (progress.update + 1) / _WARM_UP, 1 - progress.update / config.updates
            learning_rate = config.learning_rate * min(warmth, left)
            self.optimiser.step(learning_rate)
            progress.update += 1

            arm_steps += lesson.arm_steps
            general = {"loss/total": lesson.loss.item(), "train/gradient_norm": norm}
            for tag, value in (general | lesson.figures).items():
                figures[tag].append(value)
            if progress.update % _LOG_EVERY == 0 or progress.update == until:
                means = {tag: float(np.mean(figures.pop(tag))) for tag in list(figures)}
                means["train/learning_rate"] = learning_rate
                means["train/arm_steps_per_s"] = arm_steps / (time.perf_counter() - started)
                self.board.log(progress.update, means)
            yield

    def _end_stage(self) -> None:
        progress, before = self.progress, self.progress.rms_mrad
        told, dt = as_records(load_constants("so101")), period(self.config.rates_hz[0])
        controller = controller_around(self.network.eval(), self.design, told, dt)
        progress.rms_mrad = self.board.validate(progress.update, controller)
        if progress.rms_mrad < progress.best_mrad:
            progress.best_mrad = progress.rms_mrad
            training = self.record | {"validation": asdict(progress)}
            Checkpoint(self.design, self.network, training).save(self.folder.best)
        if min(before, progress.rms_mrad) > _LOST * progress.best_mrad:
            raise NotFiniteError(f"the validation error has grown to {progress.rms_mrad:.3g} mrad")
        header = {"design": self.design.model_dump(), "progress": asdict(progress)}
        write_tensors(self.folder.latest, self._tensors(), {"version": FORMAT_VERSION} | header)

    def _tensors(self) -> dict[str, torch.Tensor]:
        parts = {"network": self.network.state_dict(), "optimiser": self.optimiser.state}
        return {f"{part}.{name}": tensor for part in parts for name, tensor in parts[part].items()}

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


@contextmanager
def _quick_torch() -> Iterator[None]:
    """Small networks run fastest on one thread, and in bfloat16 products where the CPU has them."""
    threads, precision = torch.get_num_threads(), torch.get_float32_matmul_precision()
    torch.set_num_threads(1)
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        torch.set_float32_matmul_precision(precision)

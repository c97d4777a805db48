"""A training run, from a config to a folder."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from subtick.errors import InputError, NotFiniteError
from subtick.train.closed_loop import ClosedLoopTrainer
from subtick.train.config import Config
from subtick.train.run_folder import RunFolder
from subtick.train.trainer import Progress, Trainer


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
        trainer = _trainer_class(config)(config, folder)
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


def _trainer_class(config: Config) -> type[Trainer]:
    if config.algo == "ppo":
        from subtick.train.ppo import PpoTrainer  # SB3 is slow to import

        return PpoTrainer
    return ClosedLoopTrainer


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

"""A training run, from a config to a folder."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from subtick.envs.suites import Suite, SuiteSource
from subtick.errors import InputError, NotFiniteError
from subtick.learned.runner import one_thread
from subtick.plugins import name_of
from subtick.train.closed_loop import ClosedLoopTrainer
from subtick.train.config import Config
from subtick.train.losses import Window
from subtick.train.run_folder import RunFolder
from subtick.train.trainer import Progress, Trainer


class DivergedError(InputError):
    pass


def train_observer(
    out: str | Path,
    *,
    suites: Sequence[SuiteSource] | SuiteSource = (),
    network: str | type[nn.Module] | None = None,
    loss: str | Callable[[Window], Tensor] | None = None,
    resume: bool = False,
    **settings: Any,
) -> str:
    """Train a network, as `subtick train` does. Returns the name of the controller that has it.

    Args:
        out: the run's folder, which must be new.
        suites: to train and validate on; by default, a wide mixture of arms.
        network: a `torch.nn.Module` class of your own, in place of `Recurrent`.
        loss: a term of your own, which is added to the built-in ones. It gets a `Window`, and
            returns one number as a tensor.
        resume: whether to continue the run in `out`.
        settings: any other key of a training config, such as `updates`, or `algo="end_to_end"` for
            a whole controller.
    """
    sources = [suites] if isinstance(suites, str | Path | Suite | dict) else suites
    stored = RunFolder(Path(out)).config if resume else None
    config = Config.load(
        stored,
        suites=[_for_config(suite, Config.load(stored).suites) for suite in sources] or None,
        network=name_of(network) if callable(network) else network,
        loss=name_of(loss) if callable(loss) else loss,
        **{name: str(each) if isinstance(each, Path) else each for name, each in settings.items()},
    )
    if train(config, Path(out), resume).best_update == 0:
        warnings.warn(
            f"training did not improve on its first weights, which {out} holds", stacklevel=2
        )
    return config.controller_name(Path(out))


def _for_config(suite: SuiteSource, stored: Sequence[Any]) -> str | dict[str, Any]:
    """A table where that can repeat the run. A resumed run keeps the name that it began with."""
    if isinstance(suite, Suite):
        name = name_of(suite)
        return name if name in stored else suite.as_table() or name
    return suite if isinstance(suite, dict) else str(suite)


def train(
    config: Config,
    out: Path,
    resume: bool = False,
    show: Callable[[Progress], None] = lambda progress: None,
) -> Progress:
    """Train into the folder `out`, whose `observer.safetensors` is the best by validation."""
    folder = RunFolder(out)
    with folder.claim(config, resume), one_thread():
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
            trainer.dashboard.close(config.model_dump(), trainer.progress.best_mrad)
    return trainer.progress


def _trainer_class(config: Config) -> type[Trainer]:
    if config.algo == "ppo":
        from subtick.train.ppo import PpoTrainer  # SB3 is slow to import

        return PpoTrainer
    return ClosedLoopTrainer

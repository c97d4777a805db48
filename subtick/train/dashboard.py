"""What a training run shows in TensorBoard."""

from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from subtick.charts import Chart


class Dashboard:
    def __init__(self, folder: Path, start: int = 0) -> None:
        """Earlier events after update `start` are hidden, since a resumed run redoes them."""
        self._writer = SummaryWriter(str(folder), purge_step=start + 1 if start else None)

    def log(self, update: int, figures: dict[str, float]) -> None:
        for tag, value in figures.items():
            self._writer.add_scalar(tag, value, update)

    def show(self, update: int, tag: str, chart: Chart) -> None:
        self._writer.add_figure(tag, chart, update)
        self._writer.flush()

    def close(self, config: dict[str, Any], best_mrad: float) -> None:
        """Enter the run in the table of hyperparameters."""
        plain = {k: v if isinstance(v, int | float | str) else str(v) for k, v in config.items()}
        self._writer.add_hparams(plain, {"validation/best_rms_mrad": best_mrad}, run_name=".")
        self._writer.close()

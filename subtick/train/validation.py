"""Closed-loop validation, and the TensorBoard tags that every kind of training run shares."""

from pathlib import Path
from typing import Any

import numpy as np
from torch import nn
from torch.utils.tensorboard import SummaryWriter

from subtick.arm.constants import ConstantsSource
from subtick.controllers import make_controller
from subtick.envs.draws import Draws
from subtick.envs.suites import get_suite
from subtick.eval.metrics import Scores
from subtick.eval.plots import tracking_figure
from subtick.eval.rollout import Rollout, run_episodes
from subtick.learned.design import Design

_EPISODES = 48  # of each suite


class Board:
    """Scores a controller beside `mpca` on validation episodes, and writes to TensorBoard."""

    def __init__(
        self, folder: Path, rate_hz: float, constants: ConstantsSource | None, start: int = 0
    ) -> None:
        """Earlier events after update `start` are hidden, since a resumed run redoes them."""
        self._writer = SummaryWriter(str(folder), purge_step=start + 1 if start else None)
        draws = Draws.of("validation", 0, np.arange(_EPISODES))
        self._episodes, self._baseline = {}, {}
        for name in ("drift", "load") if constants else ("drift", "load", "sticky"):
            suite = get_suite(name)
            self._episodes[name] = episodes = suite.draw(draws, rate_hz, constants)
            mpca = make_controller("mpca", constants or suite.constants, rate_hz)
            self._baseline[name] = run_episodes(mpca, episodes, "fast")
        self.mpca_mrad = _overall(self._baseline)

    def log(self, update: int, figures: dict[str, float]) -> None:
        for tag, value in figures.items():
            self._writer.add_scalar(tag, value, update)

    def validate(self, update: int, design: Design, network: nn.Module) -> float:
        """The RMS error in mrad, as a geometric mean over the suites."""
        rollouts = {}
        for name, episodes in self._episodes.items():
            controller = design.controller(network, episodes.nominal, episodes.dt)
            rollouts[name] = run_episodes(controller, episodes, "fast")
            ours, mpca = (Scores.of(each[name]).summary() for each in (rollouts, self._baseline))
            for figure in ("rms_mrad", "jitter_mrad", "estimate_rms_mrad", "saturated_share"):
                tag = f"validation_{name}/{figure}"
                self.log(update, {tag: ours[figure], f"{tag}_mpca": mpca[figure]})
        rms_mrad = _overall(rollouts)
        overall = {"rms_mrad": rms_mrad, "rms_mrad_mpca": self.mpca_mrad}
        overall["times_below_mpca"] = self.mpca_mrad / rms_mrad
        self.log(update, {f"validation/{name}": value for name, value in overall.items()})

        moving = int(np.argmax(self._episodes["load"].family))
        pair = {"mpca": self._baseline["load"], "this run": rollouts["load"]}
        plot = tracking_figure({name: each.trace(moving) for name, each in pair.items()})
        self._writer.add_figure("validation/tracking", plot, update)
        self._writer.flush()
        return rms_mrad

    def close(self, config: dict[str, Any], best_mrad: float) -> None:
        """Enter the run in the table of hyperparameters."""
        plain = {k: v if isinstance(v, int | float | str) else str(v) for k, v in config.items()}
        self._writer.add_hparams(plain, {"validation/best_rms_mrad": best_mrad}, run_name=".")
        self._writer.close()


def _overall(rollouts: dict[str, Rollout]) -> float:
    return float(np.exp(np.mean([np.log(Scores.of(each).rms_mrad) for each in rollouts.values()])))

"""The closed-loop trainer: one lesson, one step of the optimiser."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from subtick.errors import InputError, NotFiniteError
from subtick.train.sampler import Sampler
from subtick.train.soap import Soap
from subtick.train.trainer import Trainer

_WARM_UP = 50  # updates
_LOG_EVERY = 25  # updates


class ClosedLoopTrainer(Trainer):
    def _prepare(self) -> None:
        self.optimiser = Soap(self.network.parameters(), self.config.weight_decay)
        if not self.optimiser.weights:
            raise InputError(f"{self.config.network} has no parameters to train")
        self.sampler = Sampler(self.config, self.design, self.network)

    def _stage(self, until: int) -> Iterator[None]:
        config, progress = self.config, self.progress
        self.network.train()
        torch.manual_seed(config.seed << 32 | progress.update)
        losses = self.sampler.losses(progress.update)
        figures, arm_steps, started = defaultdict(list), 0, time.perf_counter()
        while progress.update < until:
            lesson = next(losses)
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

    def _tensors(self) -> dict[str, torch.Tensor]:
        parts = {"network": self.network.state_dict(), "optimiser": self.optimiser.state}
        return {f"{part}.{name}": tensor for part in parts for name, tensor in parts[part].items()}

"""The closed-loop trainer: each update is one window of steps, and one step of the optimiser."""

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
from subtick.train.workers import gradients

_WARM_UP = 50  # updates
_LOG_EVERY = 25  # updates


class ClosedLoopTrainer(Trainer):
    def _prepare(self) -> None:
        self.weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        if not self.weights:
            raise InputError(f"{self.config.network} has no parameters to train")
        self.optimiser = Soap(self.weights, self.config.learning_rate, self.config.weight_decay)
        self.sampler = Sampler(self.config, self.design, self.network)

    def _stage(self, until: int) -> Iterator[None]:
        config, progress = self.config, self.progress
        self.network.train()
        figures, started = defaultdict(list), time.perf_counter()
        first, arm_steps = progress.update, 0.0
        with gradients(self.sampler, self.weights, first) as take_gradient:
            while progress.update < until:
                found = take_gradient()
                norm = nn.utils.clip_grad_norm_(self.weights, config.max_gradient).item()
                if not math.isfinite(norm):
                    raise NotFiniteError("the gradient holds a NaN or an infinity")
                share = min((progress.update + 1) / _WARM_UP, 1 - progress.update / config.updates)
                rate = self.optimiser.param_groups[0]["lr"] = config.learning_rate * share
                self.optimiser.step()
                progress.update += 1

                for each in found:
                    arm_steps += each.pop("arm_steps")
                    for tag, value in (each | {"train/gradient_norm": norm}).items():
                        figures[tag].append(value)
                if progress.update % _LOG_EVERY == 0 or progress.update == until:
                    means = {tag: float(np.mean(figures.pop(tag))) for tag in list(figures)}
                    means["train/learning_rate"] = rate
                    means["train/arm_steps_per_s"] = arm_steps / (time.perf_counter() - started)
                    self.dashboard.log(progress.update, means)
                yield

    def _tensors(self) -> dict[str, torch.Tensor]:
        tensors = {f"network.{name}": each for name, each in self.network.state_dict().items()}
        for index, weight in enumerate(self.weights):
            state = self.optimiser.state[weight]
            tensors |= {f"optimiser.{index}.{name}": each for name, each in state.items()}
        return tensors | {"optimiser.updates": self.optimiser.updates}

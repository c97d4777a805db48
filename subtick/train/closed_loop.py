"""The trainer of observers and of `neural`: an update is one window, and one optimiser step."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from subtick.errors import InputError, NotFiniteError
from subtick.train.end_to_end import end_to_end_losses
from subtick.train.joint_slopes import JointSlopes
from subtick.train.losses import closed_loop_losses
from subtick.train.sampler import Losses, Sampler
from subtick.train.soap import Soap
from subtick.train.trainer import Trainer
from subtick.train.workers import gradients

_WARM_UP = 50  # updates
_SLOPES_KNOWN_AFTER = 400  # updates; until then, a network learns gently from them
_LOG_EVERY = 25  # updates


class ClosedLoopTrainer(Trainer):
    def _prepare(self) -> None:
        config = self.config
        weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        if not weights:
            raise InputError(f"{config.network} has no parameters to train")
        groups: list[dict[str, Any]] = [{"params": weights, "warm_up": _WARM_UP}]
        losses: Losses = closed_loop_losses
        if config.algo == "end_to_end":
            self.slopes = JointSlopes()
            groups[0]["warm_up"] = min(_SLOPES_KNOWN_AFTER, max(config.updates // 3, _WARM_UP))
            groups.append({"params": list(self.slopes.parameters()), "warm_up": _WARM_UP // 5})
            losses = partial(end_to_end_losses, self.slopes)
        self.weights = [weight for group in groups for weight in group["params"]]
        self.optimiser = Soap(groups, config.learning_rate, config.weight_decay)
        self.sampler = Sampler(config, self.design, self.network, losses)

    def _stage(self, until: int) -> Iterator[None]:
        progress = self.progress
        self.network.train()
        figures, started = defaultdict(list), time.perf_counter()
        first, arm_steps = progress.update, 0.0
        with gradients(self.sampler, self.weights, first) as take_gradient:
            while progress.update < until:
                found = take_gradient()
                norm, rate = self._descend()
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

    def _descend(self) -> tuple[float, float]:
        """Step the optimiser; returns the norm of the network's gradient, and its learning rate."""
        config, update = self.config, self.progress.update
        for group in reversed(self.optimiser.param_groups):
            norm = nn.utils.clip_grad_norm_(group["params"], config.max_gradient).item()
            if not math.isfinite(norm):
                raise NotFiniteError("the gradient holds a NaN or an infinity")
            share = min((update + 1) / group["warm_up"], 1 - update / config.updates)
            group["lr"] = config.learning_rate * share
        self.optimiser.step()
        return norm, group["lr"]

    def _tensors(self) -> dict[str, torch.Tensor]:
        tensors = self.network.state_dict(prefix="network.")
        tensors |= self.slopes.state_dict(prefix="slopes.")
        for index, weight in enumerate(self.weights):
            state = self.optimiser.state[weight]
            tensors |= {f"optimiser.{index}.{name}": each for name, each in state.items()}
        return tensors | {"optimiser.updates": self.optimiser.updates}

"""An observer in which a network corrects a classical filter."""

from typing import Any

import numpy as np
import torch
from torch import nn

from subtick.arm.ticks import JOINTS, Floats, Mask
from subtick.baselines.model import JointModel
from subtick.baselines.observer import Estimate, Observer
from subtick.errors import InputError
from subtick.learned.features import MEMORY, describe
from subtick.learned.outputs import OUTPUTS, correct, knot_shares


class LearnedObserver(Observer):
    """Around `alphabeta`, the network is the whole disturbance filter; around `ekf`, a hybrid.

    Where the network predicts readings clearly worse than the filter does, `trust` (arms, 5) falls
    from 1 to 0 and takes its corrections with it.
    """

    def __init__(self, model: JointModel, network: nn.Module, inner: Observer) -> None:
        super().__init__(model)
        self.network, self.inner = network, inner
        self.state: Any = None  # the network's: a tensor or a tuple of them, with the arms first
        self.trust = np.ones((model.arms, JOINTS))
        self.knots = knot_shares(model.steps, model.dt)
        self._memory = np.zeros((model.arms, JOINTS), MEMORY)

    def reset(self, fresh: Mask, reading: Floats) -> None:
        self.inner.reset(fresh, reading)
        self._memory[fresh] = 0
        self._memory["reading"][fresh] = self._memory["angle"][fresh] = reading[fresh]
        rows = torch.from_numpy(np.flatnonzero(fresh))
        self.change_state(lambda part: part.index_fill(0, rows, 0))

    def change_state(self, change: Any) -> None:
        """Apply `change` to each tensor of the network's state."""
        if isinstance(self.state, torch.Tensor):
            self.state = change(self.state)
        elif self.state is not None:
            self.state = tuple(map(change, self.state))

    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        outputs = self.think(self.describe(reading, seen))
        return self.correct(outputs.detach().numpy(), seen)

    def describe(self, reading: Floats, seen: Mask) -> np.ndarray:
        """Step the inner filter; returns the features, (arms, 5, F)."""
        model, self._filtered = self.model, tuple(self.inner.observe(reading, seen))
        known = model.joints, model.course, model.dt, self._memory
        return describe(*known, reading, seen, *self._filtered, self.inner.innovation)

    def think(self, features: np.ndarray) -> torch.Tensor:
        """Step the network. Only one that is being trained records a graph."""
        with torch.set_grad_enabled(self.network.training):
            self.outputs, self.state = self.network(torch.from_numpy(features), self.state)
        expected = self.model.arms, JOINTS, len(OUTPUTS)
        if self.outputs.shape != expected:
            raise InputError(
                f"expected the network's outputs as {expected}, got {tuple(self.outputs.shape)}"
            )
        return self.outputs

    def correct(self, outputs: np.ndarray, seen: Mask) -> Estimate:
        """Apply `outputs` (arms, 5, outputs) to the inner filter's estimate."""
        estimate = self.angle, self.speed, self.w
        known = self.model.course, self.model.dt, self.knots, self._memory
        filtered = self.inner.innovation, self._filtered
        if not correct(*known, outputs, seen, *filtered, estimate, self.trust):
            raise NotFiniteError("the network's outputs hold a NaN or an infinity")
        self.innovation = self._memory["miss"]
        return Estimate(*estimate)


class NotFiniteError(InputError):
    pass

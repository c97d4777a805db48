"""A linear backward pass through code that torch cannot see into.

Every quantity in a loss is its true value plus a carrier, `slope · (outputs − outputs.detach())`.
The carrier is zero, but has the gradient.
"""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from subtick.arm.units import MRAD
from subtick.arrays import Floats
from subtick.control.controller import Controller
from subtick.learned.observer import LearnedObserver
from subtick.learned.outputs import pull_back


class SurrogateGradient:
    """A window's network outputs, with the slopes by them of a few quantities."""

    def __init__(self, controller: Controller, slopes: list[Floats]) -> None:
        """Each of `slopes` is (arms, 5, 2 + steps), by the estimate's angle, speed and w."""
        self._observer = cast(LearnedObserver, controller.observer)
        self._slopes = np.stack(slopes, axis=2) / MRAD
        self._outputs: list[Tensor] = []
        self._pulled: list[np.ndarray] = []

    def record(self) -> None:
        observer, outputs = self._observer, self._observer.outputs
        self._outputs.append(outputs)
        course, values = observer.model.course, outputs.detach().numpy()
        self._pulled.append(pull_back(course, observer.knots, values, self._slopes))

    def cut(self) -> Tensor:
        """End the window. Returns the carriers, (quantities, steps, arms, 5) in mrad."""
        outputs, pulled = torch.stack(self._outputs), torch.from_numpy(np.array(self._pulled))
        self._outputs, self._pulled = [], []
        self._observer.change_state(Tensor.detach)
        return (pulled * (outputs - outputs.detach())[..., None, :]).sum(-1).movedim(-1, 0)


def in_mrad(rows: list) -> Tensor:
    return torch.from_numpy((np.array(rows) / MRAD).astype(np.float32))

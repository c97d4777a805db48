"""A surrogate gradient through code that torch cannot see into.

Every quantity in a loss is its true value plus a term `slope · (outputs − outputs.detach())`, which
is zero but has the gradient.
"""

from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from subtick.arm.units import MRAD
from subtick.arrays import Floats
from subtick.control.controller import Controller
from subtick.learned.observer import LearnedObserver
from subtick.learned.outputs import OUTPUTS, pull_back


class Surrogates(NamedTuple):
    """Zeros with gradients, and the network's own outputs. Each has the axes (steps, arms, 5)."""

    quantities: Tensor  # mrad, one for each of the slopes, along a first axis
    corrections: dict[str, Tensor]  # by output, in its unit
    outputs: dict[str, Tensor]  # by name


class SurrogateGradient:
    """A window's network outputs, with the slopes by them of a few quantities."""

    def __init__(self, controller: Controller, slopes: list[Floats]) -> None:
        """Each of `slopes` is (arms, 5, 2 + steps), by the estimate's angle, speed and w."""
        self._observer = cast(LearnedObserver, controller.observer)
        self._slopes = np.stack(slopes, axis=2) / MRAD
        self._outputs: list[Tensor] = []
        self._pulled: list[np.ndarray] = []

    def record(self) -> None:
        observer = self._observer
        self._outputs.append(observer.runner.outputs)
        course = observer.model.course
        self._pulled.append(pull_back(course, observer.knots, observer.corrections, self._slopes))

    def cut(self) -> Surrogates:
        """End the window."""
        runner = self._observer.runner
        given, names = runner.given, runner.output_names
        outputs = torch.stack(self._outputs)
        pulled = torch.from_numpy(np.array(self._pulled)[..., list(map(OUTPUTS.index, given))])
        self._outputs, self._pulled = [], []
        runner.detach()
        zeros = (outputs - outputs.detach())[..., : len(given)]
        return Surrogates(
            (pulled[..., :-1, :] @ zeros[..., None])[..., 0].movedim(-1, 0),
            dict(zip(given, (pulled[..., -1, :] * zeros).unbind(-1), strict=True)),
            dict(zip(names, outputs.unbind(-1), strict=True)),
        )


def as_tensor(rows: list | Floats, unit: float = MRAD) -> Tensor:
    return torch.from_numpy((np.array(rows) / unit).astype(np.float32))

"""An observer in which a network corrects a classical filter."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask
from subtick.control.model import JointModel
from subtick.control.observer import Estimate, Observer
from subtick.errors import InputError, NotFiniteError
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
        self.innovation = self._memory["miss"]

    def reset(self, fresh: Mask, reading: Floats) -> None:
        self.inner.reset(fresh, reading)
        self._memory[fresh] = 0
        self._memory["reading"][fresh] = self._memory["angle"][fresh] = reading[fresh]
        rows = torch.from_numpy(np.flatnonzero(fresh))
        self.change_state(lambda part: part.index_fill(0, rows, 0))

    def change_state(self, change: Callable[[torch.Tensor], torch.Tensor]) -> None:
        """Apply `change` to each tensor of the network's state."""
        if isinstance(self.state, torch.Tensor):
            self.state = change(self.state)
        elif self.state is not None:
            self.state = tuple(map(change, self.state))

    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        features, learning = torch.from_numpy(self.look(reading, seen)), self.network.training
        with torch.set_grad_enabled(learning):
            result = self.network(features, self.state)
        self.outputs, self.state = _checked(result, self.model.arms)
        # A network in training keeps full trust: it must meet its mistakes to learn from them.
        return self.apply(self.outputs.detach().numpy(), wary=not learning)

    def look(self, reading: Floats, seen: Mask) -> NDArray[np.float32]:
        """Step the inner filter; returns the features, (arms, 5, F)."""
        model, (angle, speed, w) = self.model, self.inner.observe(reading, seen)
        self._evidence = seen, self.inner.innovation, (angle, speed, w)
        return describe(
            model.joints, model.course, model.dt, self._memory, reading, *self._evidence
        )

    def apply(self, outputs: NDArray[np.float32], wary: bool = True) -> Estimate:
        """The inner filter's last estimate, corrected by `outputs` (arms, 5, outputs)."""
        estimate = self.angle, self.speed, self.w
        known = self.model.course, self.model.dt, self.knots, self._memory, outputs
        if not correct(*known, *self._evidence, estimate, self.trust, wary):
            raise NotFiniteError("the network's outputs hold a NaN or an infinity")
        return Estimate(*estimate)


def _checked(result: Any, arms: int) -> tuple[torch.Tensor, Any]:
    """What a network returned, or an error that says how it broke the hook."""
    if not isinstance(result, tuple) or len(result) != 2:
        raise InputError("the network's forward(features, state) must return (outputs, state)")
    (outputs, state), expected = result, (arms, JOINTS, len(OUTPUTS))
    if outputs.shape != expected:
        raise InputError(
            f"expected the network's outputs as {expected}, got {tuple(outputs.shape)}"
        )
    for part in () if state is None else state if isinstance(state, tuple | list) else (state,):
        if part.shape[:1] != (arms,):
            raise InputError(
                f"each tensor of the network's state needs the {arms} arms as its first axis, so "
                f"that one arm can be reset; got shape {tuple(part.shape)}"
            )
    return outputs.float(), state

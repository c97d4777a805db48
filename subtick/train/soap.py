"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each weight matrix's gradients.

On networks this small it costs little, and needs several times fewer updates than Adam.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.95, 0.99
_REFRESH_EVERY = 20  # updates between eigendecompositions
_LONGEST_SIDE = 1024  # a longer side of a matrix keeps its own axes


class Soap(torch.optim.Optimizer):
    """Its state is all tensors and exists from the start, so a safetensors file can fill it."""

    def __init__(self, params: Iterable[Any], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})
        self.updates = torch.zeros(())
        for weight in (weight for group in self.param_groups for weight in group["params"]):
            shape, state = _as_matrix(weight).shape, self.state[weight]
            state |= {"mean": torch.zeros(shape), "square": torch.zeros(shape)}
            for side, size in enumerate(shape):
                if size <= _LONGEST_SIDE:
                    state |= {
                        f"gram{side}": torch.zeros(size, size),
                        f"basis{side}": torch.eye(size),
                    }

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        updates = int(self.updates.add_(1))
        for group in self.param_groups:
            size = group["lr"] * (1 - _MEMORY**updates) ** 0.5 / (1 - _MOMENTUM**updates)
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                gradient, state = _as_matrix(weight.grad), self.state[weight]
                mean = state["mean"].lerp_(gradient, 1 - _MOMENTUM)
                square = state["square"].lerp_(_turn(state, gradient) ** 2, 1 - _MEMORY)
                direction = _turn(state, _turn(state, mean) / (square.sqrt() + 1e-10), back=True)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(direction.view_as(weight), alpha=size)
                for side, rows in enumerate((gradient, gradient.T)):
                    if f"gram{side}" in state:
                        state[f"gram{side}"].addmm_(rows, rows.T, beta=_MEMORY)
                        if updates % _REFRESH_EVERY == 0:
                            _refresh(state, side)


def _turn(state: dict[str, Tensor], matrix: Tensor, back: bool = False) -> Tensor:
    """`matrix` in a weight's eigenbasis, or `back` from it."""
    if (left := state.get("basis0")) is not None:
        matrix = (left if back else left.T) @ matrix
    if (right := state.get("basis1")) is not None:
        matrix = matrix @ (right.T if back else right)
    return matrix


def _refresh(state: dict[str, Tensor], side: int) -> None:
    """Take a new basis, and carry the second moments over to it."""
    old, square = state[f"basis{side}"], state["square"]
    new = torch.linalg.eigh(state[f"gram{side}"].double()).eigenvectors.float()
    overlap = (new.T @ old) ** 2
    square.copy_(square @ overlap.T if side else overlap @ square)
    old.copy_(new)


def _as_matrix(tensor: Tensor) -> Tensor:
    return tensor.reshape(len(tensor) if tensor.ndim else 1, -1)

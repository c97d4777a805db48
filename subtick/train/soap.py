"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each weight matrix's gradients.

On networks this small it costs little, and needs several times fewer updates than Adam.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.95, 0.99
_REFRESH_EVERY = 20  # updates between eigendecompositions
_LONGEST_SIDE = 1024  # a longer side of a matrix keeps its own axes


class Soap:
    """`state` is a flat table of tensors, so that it can be stored in a safetensors file."""

    def __init__(self, weights: Iterable[Tensor], weight_decay: float) -> None:
        self.weights = [weight for weight in weights if weight.requires_grad]
        self.weight_decay = weight_decay
        self.state = {"updates": torch.zeros(())}
        for i, weight in enumerate(self.weights):
            shape = _as_matrix(weight).shape
            self.state |= {f"{i}.mean": torch.zeros(shape), f"{i}.square": torch.zeros(shape)}
            for side, size in enumerate(shape):
                if size <= _LONGEST_SIDE:
                    self.state[f"{i}.gram{side}"] = torch.zeros(size, size)
                    self.state[f"{i}.basis{side}"] = torch.eye(size)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Apply the gradients, and clear them."""
        updates = int(self.state["updates"].add_(1))
        size = learning_rate * (1 - _MEMORY**updates) ** 0.5 / (1 - _MOMENTUM**updates)
        for i, weight in enumerate(self.weights):
            if weight.grad is None:
                continue
            gradient, weight.grad = _as_matrix(weight.grad), None
            mean = self.state[f"{i}.mean"].lerp_(gradient, 1 - _MOMENTUM)
            square = self.state[f"{i}.square"].lerp_(self._turn(i, gradient) ** 2, 1 - _MEMORY)
            direction = self._turn(i, self._turn(i, mean) / (square.sqrt() + 1e-10), back=True)
            weight.mul_(1 - learning_rate * self.weight_decay)
            weight.sub_(direction.view_as(weight), alpha=size)
            for side, rows in enumerate((gradient, gradient.T)):
                if f"{i}.gram{side}" in self.state:
                    self.state[f"{i}.gram{side}"].addmm_(rows, rows.T, beta=_MEMORY)
                    if updates % _REFRESH_EVERY == 0:
                        self._refresh(i, side)

    def _turn(self, i: int, matrix: Tensor, back: bool = False) -> Tensor:
        """`matrix` in weight i's eigenbasis, or `back` from it."""
        if (left := self.state.get(f"{i}.basis0")) is not None:
            matrix = (left if back else left.T) @ matrix
        if (right := self.state.get(f"{i}.basis1")) is not None:
            matrix = matrix @ (right.T if back else right)
        return matrix

    def _refresh(self, i: int, side: int) -> None:
        """Take a new basis, and carry the second moments over to it."""
        old, gram = self.state[f"{i}.basis{side}"], self.state[f"{i}.gram{side}"]
        new = torch.linalg.eigh(gram.double()).eigenvectors.float()
        overlap, square = (new.T @ old) ** 2, self.state[f"{i}.square"]
        square.copy_(square @ overlap.T if side else overlap @ square)
        old.copy_(new)


def _as_matrix(tensor: Tensor) -> Tensor:
    return tensor.reshape(len(tensor) if tensor.ndim else 1, -1)

"""Our network. It uses the same hook as a user's: `forward(features, state) → (outputs, state)`."""

import torch
from torch import Tensor, nn
from torch.nn.functional import glu, silu

from subtick.arm.ticks import JOINTS
from subtick.learned.features import DT


class Recurrent(nn.Module):
    """One GRU for all five joints, told which joint it serves and what the others have seen."""

    def __init__(self, features: int, outputs: int, width: int = 64) -> None:
        super().__init__()
        self.encode = nn.Linear(features, width, bias=False)
        self.joint = nn.Parameter(torch.zeros(JOINTS, width))
        self.arm = nn.Linear(width, width, bias=False)
        self.cell = nn.GRUCell(width, width)
        self.mix = nn.Linear(2 * width, 2 * width)
        self.decode = nn.Linear(width, outputs)
        nn.init.zeros_(self.decode.weight)  # so that training starts from the inner filter
        nn.init.zeros_(self.decode.bias)

    def forward(self, features: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        """`features` (arms, 5, F) and `state` (arms, 5, width) to outputs (arms, 5, outputs)."""
        if state is None:
            state = features.new_zeros(len(features), *self.joint.shape)
        context = self.joint + self.arm(state.mean(dim=1, keepdim=True))
        seen = silu(self.encode(features) + context)
        stepped = self.cell(seen.flatten(0, 1), state.flatten(0, 1)).view_as(state)
        # A shorter step moves the state less, so that its memory is in seconds at every rate.
        pace = features[0, 0, DT].item() ** 0.5
        state = stepped if pace > 0.999 else torch.lerp(state, stepped, pace)
        return self.decode(glu(self.mix(torch.cat([seen, state], dim=-1)))), state

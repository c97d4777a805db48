"""Our network. It uses the same hook as a user's: `forward(features, state) → (outputs, state)`."""

import torch
from torch import Tensor, nn

from subtick.arm.units import JOINTS
from subtick.learned.features import DT


class Recurrent(nn.Module):
    """One GRU for all five joints, told which joint it serves and what the others see.

    It is the default network. Subclass it to add features, outputs or a loss of your own.
    """

    dt_place: int | None = DT  # among the features, if the step's length is one

    def __init__(self, features: int, outputs: int, width: int = 64) -> None:
        super().__init__()
        self.encode = nn.Linear(features, 2 * width, bias=False)
        self.joint = nn.Parameter(torch.zeros(JOINTS, 2 * width))
        self.gather = nn.Linear(JOINTS * width, width // 2, bias=False)
        self.spread = nn.Linear(width // 2, JOINTS * width, bias=False)
        self.cell = nn.GRUCell(width, width)
        self.mix = nn.Linear(2 * width, 2 * width)
        self.decode = nn.Linear(width, outputs)
        nn.init.zeros_(self.decode.weight)  # so that training starts from the inner filter
        nn.init.zeros_(self.decode.bias)

    def forward(self, features: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        """`features` (arms, 5, F) and `state` (arms, 5, width) to outputs (arms, 5, outputs)."""
        seen = nn.functional.glu(self.encode(features) + self.joint)
        if state is None:
            state = torch.zeros_like(seen)
        # A payload shows on three joints at once, and so is found a step sooner by all of them.
        seen = seen + self.spread(
            nn.functional.silu(self.gather((seen + state).flatten(1)))
        ).view_as(seen)
        stepped = self.cell(seen.flatten(0, 1), state.flatten(0, 1)).view_as(state)
        # A shorter step moves the state less, so that its memory lasts about as long at every rate.
        if self.dt_place is None:
            state = stepped
        else:
            share = features[:, :1, self.dt_place, None].detach().clamp(max=1).sqrt()
            state = torch.lerp(state, stepped, share)
        return self.decode(nn.functional.glu(self.mix(torch.cat([seen, state], dim=-1)))), state

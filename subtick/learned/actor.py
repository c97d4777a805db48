"""The network that `subtick train --algo ppo` trains: the mean of PPO's policy."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from subtick.errors import look_up
from subtick.learned.outputs import OUTPUTS

ACTIONS = ("angle", "speed", "w", "friction")
ACTION_LIMIT = 8.0  # beyond this, the bound on the outputs leaves nothing to gain


def spread_actions(actions: Sequence[str], outputs: int) -> Tensor:
    """The matrix (actions, outputs) that puts each named action in its place among `OUTPUTS`."""
    rows = dict(zip(OUTPUTS, torch.eye(outputs, device="cpu"), strict=False))
    return torch.stack([look_up(rows, name, "action") for name in actions])


class Actor(nn.Module):
    """An MLP without memory, which sees each joint alone and fills the outputs named `actions`."""

    def __init__(
        self, features: int, outputs: int, width: int = 64, actions: Sequence[str] = ACTIONS
    ) -> None:
        super().__init__()
        self.width, self.actions, self._spread = width, actions, spread_actions(actions, outputs)
        self.hidden = nn.Sequential(
            nn.Linear(features, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()
        )
        self.decode: nn.Module = nn.Linear(width, len(actions))

    def forward(self, features: Tensor, state: None) -> tuple[Tensor, None]:
        action = self.decode(self.hidden(features)).clamp(-ACTION_LIMIT, ACTION_LIMIT)
        return action @ self._spread, state

"""Your own observer: subtick train --network my_observer:Tiny --out runs/tiny"""

from torch import nn


class Tiny(nn.Module):
    def __init__(self, features, outputs, width=32):
        super().__init__()
        self.cell = nn.GRUCell(features, width)
        self.head = nn.Linear(width, outputs)
        nn.init.zeros_(self.head.weight)  # zero outputs leave the inner filter as it is
        nn.init.zeros_(self.head.bias)

    def forward(self, features, state):  # (arms, 5, features), and None at first
        arms = len(features)
        state = self.cell(features.flatten(0, 1), None if state is None else state.flatten(0, 1))
        state = state.unflatten(0, (arms, 5))
        return self.head(state), state

"""A linear model of the features: subtick train --network linear:Linear --out runs/linear"""

from torch import nn


class Linear(nn.Module):
    """No memory and no hidden layer: what is left of the gain when the network is taken away."""

    def __init__(self, features, outputs):
        super().__init__()
        self.map = nn.Linear(features, outputs)
        nn.init.zeros_(self.map.weight)
        nn.init.zeros_(self.map.bias)

    def forward(self, features, state):
        return 0.1 * self.map(features), state

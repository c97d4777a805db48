"""A learned Kalman gain, in the manner of KalmanNet (Revach et al., 2022).

    subtick train --network learned_gain:LearnedGain --filter kalman --out runs/gain

The network never outputs an estimate. It chooses the gain K of an otherwise linear update,

    correction ← fade · correction + K · innovation

and the correction is added to the Kalman filter's angle, speed and torque.
"""

import torch
from torch import nn

from subtick.learned.features import FEATURES
from subtick.learned.outputs import OUTPUTS

INNOVATIONS = [FEATURES.index("innovation"), FEATURES.index("own_innovation")]
CORRECTED = [OUTPUTS.index(name) for name in ("angle", "speed", "w")]


class LearnedGain(nn.Module):
    def __init__(self, features, outputs, width=32):
        super().__init__()
        self.cell = nn.GRUCell(features, width)
        self.gain = nn.Linear(width, len(CORRECTED) * len(INNOVATIONS))
        self.fade = nn.Parameter(torch.zeros(len(CORRECTED)))
        self.register_buffer("place", torch.eye(outputs)[CORRECTED])
        nn.init.zeros_(self.gain.weight)
        nn.init.zeros_(self.gain.bias)

    def forward(self, features, state):
        arms = len(features)
        hidden, correction = state or (features.new_zeros(arms, 5, self.cell.hidden_size), 0)
        hidden = self.cell(features.flatten(0, 1), hidden.flatten(0, 1)).view_as(hidden)
        gain = self.gain(hidden).unflatten(-1, (len(CORRECTED), len(INNOVATIONS)))
        update = (gain * features[..., None, INNOVATIONS]).sum(-1)
        correction = self.fade.sigmoid() * correction + 0.3 * update
        return correction @ self.place, (hidden, correction)

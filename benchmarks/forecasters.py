"""A learned forecaster of a hand's next actions, against the linear one that subtick ships.

    python benchmarks/forecasters.py DATASET

DATASET is Ghosty2003/Techin517. The network learns from episodes 0 to 19, on which the linear one
was tuned. There, each is also given as much trust as keeps the arm's acceleration under 1.5 times
that of `direct`. Both are then scored on episodes 20 to 49, in closed loop on `teleop` arms.
"""

import sys
from unittest.mock import patch

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from tables import publish
from torch import nn

import subtick
from subtick.control.reference import Reference
from subtick.logs import read_targets

PAST, AHEAD = 8, 6  # steps
UNIT = 0.01  # rad a step


def train(paths):
    """From one joint's last moves to its next ones. It is odd, as a hand has no favourite way."""
    moves = [np.diff(path.target, axis=0) / UNIT for path in paths]
    rows = np.vstack(
        [sliding_window_view(m, PAST + AHEAD, 0).reshape(-1, PAST + AHEAD) for m in moves]
    )
    past, ahead = torch.tensor(rows, dtype=torch.float32).split([PAST, AHEAD], dim=1)
    torch.manual_seed(0)
    layers = nn.Linear(PAST, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, AHEAD)
    network = nn.Sequential(*layers)
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=3000)

    def predict(moves):
        return (network(moves) - network(-moves)).cumsum(-1)

    for batch in torch.randint(len(past), (3000, 512)):
        optimiser.zero_grad()
        nn.functional.mse_loss(predict(past[batch]), ahead[batch].cumsum(-1)).backward()
        optimiser.step()
        schedule.step()

    @torch.no_grad()
    def forecast(reference, first):
        moves = np.diff(reference.sent[..., first - PAST - 1 : first]) / UNIT
        ahead = predict(torch.tensor(moves, dtype=torch.float32)).numpy() * UNIT
        rows = np.minimum(np.arange(reference.expected.shape[-1] - first), AHEAD - 1)
        reference.expected[..., first:] += reference.settings.trust * ahead[..., rows]

    return forecast


def score(name, paths, split, forecast=Reference.forecast, trust=Reference.settings.trust):
    """RMS error in mrad, and RMS acceleration."""
    settings = Reference.settings._replace(trust=trust)
    with patch.multiple(Reference, forecast=forecast, settings=settings):
        suite = subtick.Suite("lerobot", preview=0)
        row = subtick.evaluate(name, suite, paths=paths, split=split, engine="fast").rows[0]
    return np.array([row["rms_mrad"], row["accel_rms"]])


def main(dataset, name="learned"):
    seen, unseen = (
        [
            p
            for side in ("left", "right")
            for p in read_targets(dataset, side, episodes=chosen).paths
        ]
        for chosen in ("0-19", "20-49")
    )
    plain, rows = (score("direct", seen, "validation"), score("direct", unseen, "test")), []
    for label, forecast in {"linear": Reference.forecast, "MLP": train(seen)}.items():
        trusts = np.linspace(0.15, 0.75, 4)
        accels = [score(name, seen, "validation", forecast, t)[1] / plain[0][1] for t in trusts]
        trust = np.interp(1.45, accels, trusts)
        error, accel = score(name, unseen, "test", forecast, trust) / plain[1]
        cells = f"{trust:.2f}", f"{error:.2f}", f"{accel:.2f}"
        headings = "trust", "error over `direct`'s", "acceleration over `direct`'s"
        rows.append({"forecaster": label} | dict(zip(headings, cells, strict=True)))
    publish("forecasters", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])

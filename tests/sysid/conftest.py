import numpy as np
import pytest

from subtick.arm.constants import as_records
from subtick.arm.plant import Plant
from subtick.arm.units import TICK
from subtick.logs import Segment


@pytest.fixture(scope="session")
def draw_servos():
    """An arm whose joints all differ from `so101`, and from each other."""

    def draw(seed):
        rng = np.random.default_rng(seed)
        servos = as_records("so101")
        for name, share in {"kp": 0.2, "damping": 0.2, "dead_time": 0.3, "dry": 0.5}.items():
            servos[name] *= rng.uniform(1 - share, 1 + share, 5)
        servos["load_share"], servos["stiction"] = rng.uniform(0, [[0.25], [0.5]], (2, 5))
        return servos

    return draw


@pytest.fixture(scope="session")
def record():
    """Log a simulated arm at 30 Hz. `push(row)` is an outside torque in N·m.

    A `settled` arm has long had the first goal, as a free run assumes.
    """

    def run(servos, goal, push=None, settled=False):
        plant, arm, angles = Plant(1, 1 / 30), np.arange(1), []
        plant.place(arm, servos[None], goal[:1], np.zeros(1), goal[:1] if settled else None)
        for row, now in enumerate(goal):
            angles.append(plant.get("encoder")[0])
            if push:
                plant.blocks["push"][0, :, 0] = push(row)
            plant.step(now[None])
        reading = np.rint(np.array(angles) / TICK) * TICK
        return Segment("simulated", 1 / 30, goal, reading, np.ones(len(goal), bool))

    return run

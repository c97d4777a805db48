import numpy as np


def sway(time, rng):
    return np.sin(2 * time)[:, None] * rng.uniform(-0.3, 0.3, 5)


def tug(time, angle, speed):
    return 0.1 * (time > 3)[:, None] - 0.05 * angle

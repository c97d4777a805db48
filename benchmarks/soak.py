"""A simulated hour for each controller, on one arm of `lerobot` for each path family."""

import resource

import numpy as np
from tables import publish

from subtick import make_controller
from subtick.arm.units import MRAD
from subtick.envs.draws import Draws
from subtick.envs.simulation import Simulation
from subtick.envs.suites import SUITES

NAMES = "pi", "mpca", "mpc+ekf", "fitted+ekf", "learned"
MINUTE = 1800  # steps


def soak(name, episodes):
    """Each minute's RMS error in mrad, and the process's peak memory after it in kB."""
    controller, sim = make_controller(name), Simulation(episodes)
    for minute in range(60):
        squares = 0.0
        for k in range(minute * MINUTE, (minute + 1) * MINUTE):
            sim.step(controller.step(sim.reading, sim.preview(13), sim.goal))
            squares += np.square(sim.angle - episodes.targets[:, k + 1]).sum()
        rms = np.sqrt(squares / MINUTE / sim.angle.size) / MRAD
        yield rms, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def row(name, episodes):
    rms, memory = np.array(list(soak(name, episodes))).T
    errors = {"first 10 minutes": rms[:10].mean(), "last 10": rms[-10:].mean(), "worst": rms.max()}
    cells = {heading: f"{error:.2f}" for heading, error in errors.items()}
    return {"controller": f"`{name}`", **cells, "kB grown": f"{memory[-1] - memory[0]:.0f}"}


if __name__ == "__main__":
    hour = SUITES["lerobot"].draw(Draws.of("validation", 0, np.arange(4)), 30, path_s=3600)
    publish("soak", [row(name, hour) for name in NAMES])

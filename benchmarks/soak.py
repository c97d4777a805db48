"""A simulated hour for each controller, on four arms of `lerobot` for each path family."""

import resource

import numpy as np
from tables import publish

from subtick import make_controller
from subtick.arm.units import MRAD
from subtick.envs.draws import Draws
from subtick.envs.simulation import Simulation
from subtick.envs.suites import SUITES

CLASSICAL, NETWORKS = ("pi", "mpca", "mpc+ekf", "fitted+ekf"), ("learned", "neural")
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


def figures(name, episodes):
    rms, memory = np.array(list(soak(name, episodes))).T
    errors = {"second minute": rms[1], "last 10": np.sqrt(np.mean(rms[-10:] ** 2))}
    return errors, {"worst": f"{rms.max():.2f}", "kB grown": f"{memory[-1] - memory[0]:.0f}"}


def rows(episodes):
    found = {name: figures(name, episodes) for name in CLASSICAL + NETWORKS}
    for name, (errors, others) in found.items():
        row = {"controller": f"`{name}`"}
        for span, error in errors.items():
            best = min(found[each][0][span] for each in CLASSICAL)
            row[span] = f"{error:.2f}" + f" ({best / error:.2f} ×)" * (name in NETWORKS)
        yield row | others


if __name__ == "__main__":
    hour = SUITES["lerobot"].draw(Draws.of("test", 0, np.arange(16)), 30, path_s=3600)
    publish("soak", list(rows(hour)))

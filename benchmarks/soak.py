"""A simulated hour for each controller, on one arm of `load` for each path family."""

import resource

import numpy as np

from subtick import make_controller
from subtick.arm.units import MRAD
from subtick.envs.draws import Draws
from subtick.envs.simulation import Simulation
from subtick.envs.suites import SUITES

NAMES = (
    "direct",
    "inv",
    "pi",
    "solve",
    "mpc",
    "mpca",
    "mpc+ekf",
    "fitted+ekf",
    "mpc+gru",
    "learned",
)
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


def main():
    episodes = SUITES["load"].draw(Draws.of("validation", 0, np.arange(4)), 30, path_s=3600)
    print("| mrad | first 10 minutes | last 10 | worst minute | memory grown after the first, kB |")
    print("|---|--:|--:|--:|--:|")
    for name in NAMES:
        rms, memory = np.array(list(soak(name, episodes))).T
        cells = rms[:10].mean(), rms[-10:].mean(), rms.max()
        print(
            f"| `{name}` | {' | '.join(f'{c:.2f}' for c in cells)} | {memory[-1] - memory[0]:.0f} |"
        )


if __name__ == "__main__":
    main()

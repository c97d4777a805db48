"""Write the simulated tables and plots of docs/results.md, from test episodes on MuJoCo.

python benchmarks/results.py [suites] [grid] [factors] [firmware]
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from firmware import FirmwareArms
from tables import CLASSICAL, ROOT, best_classical, publish, ratio

import subtick
from subtick.arm.units import MRAD
from subtick.charts import figure_text
from subtick.envs.draws import Draws
from subtick.envs.simulation import Simulation
from subtick.envs.suites import SUITES
from subtick.rms import rms

NAMES = ["direct", *CLASSICAL, "mpc+gru", "learned"]
CASES = [
    *((suite, 30) for suite in SUITES),
    ("lerobot", 60),
    *(("drift", r) for r in (50, 60, 100)),
]
HEADLINE = {
    "direct": "the target as the goal, as LeRobot sends it",
    "pi": "feedforward with PI feedback",
    "mpca": "model-predictive control with a tuned Kalman filter",
    "best classical": "the best of six, with extended Kalman and particle filters among them",
    "learned": "model-predictive control with the shipped network",
}
PLANNERS = ["inv", "pi", "solve", "fitted", "mpc"]
OBSERVERS = ["raw", "w_hat", "eso", "kalman", "ekf", "particle", "gru", "hybrid"]
FACTORS = {
    "bits": [8, 10, 12, 14],
    "backlash": [0, 0.005, 0.015, 0.03],
    "delay": [0, 0.01, 0.025, 0.05],
    "payload": [0, 0.2, 0.4, 0.6],
    "preview": [0, 0.05, 0.1, 0.3],
}


def score(case):
    suite, rate_hz = case
    results = subtick.evaluate(NAMES, suite, seeds=5 if rate_hz == 30 else 2, rate_hz=rate_hz)
    return {entry.controller: entry.scores for entry in results.entries}


def suites(pool):
    labels = [f"`{suite}`" + f", {rate_hz} Hz" * (rate_hz != 30) for suite, rate_hz in CASES]
    scored = dict(zip(labels, pool.map(score, CASES), strict=True))
    for cells in errors, leads, costs:
        publish(cells.__name__, [{"suite": label} | cells(each) for label, each in scored.items()])

    def cell(name, scores):
        return figure_text(scores[name if name in scores else best_classical(scores)].rms_mrad)

    shown = [f"`{suite}`" for suite in ("lerobot", "teleop", "chunks", "load")]
    rows = [
        {"controller": f"`{name}`" if name in NAMES else name, "is": meaning}
        | {label: cell(name, scored[label]) for label in shown}
        for name, meaning in HEADLINE.items()
    ]
    publish("headline", rows)
    picture = subtick.evaluate(["direct", "pi", "mpca", "mpc+ekf", "learned"], seeds=5).plot()
    (ROOT / "docs/img/errors.png").write_bytes(picture.as_bytes())


def errors(scores):
    return {f"`{name}`": figure_text(each.rms_mrad) for name, each in scores.items()}


def leads(scores):
    best = best_classical(scores)
    lost = np.mean(scores["learned"].squares > scores[best].squares)
    return {
        "below `mpca`": ratio(scores["mpca"], scores["learned"]),
        "best classical": f"`{best}`",
        "below it": ratio(scores[best], scores["learned"]),
        "episodes lost to it": f"{lost:.0%}",
    }


def costs(scores):
    mpca, learned, direct = (scores[name].summary() for name in ("mpca", "learned", "direct"))
    figures = {"estimate": "estimate_rms_mrad", "jitter": "jitter_mrad"}
    cells = {name: f"{mpca[key]:.2f} → {learned[key]:.2f}" for name, key in figures.items()}
    accels = (each["accel_rms"] / direct["accel_rms"] for each in (mpca, learned))
    return (
        {"reading": f"{mpca['reading_rms_mrad']:.2f}"}
        | cells
        | {"acceleration over `direct`'s": "{:.2f} → {:.2f}".format(*accels)}
    )


def grid_row(planner):
    table = subtick.evaluate([f"{planner}+{each}" for each in OBSERVERS], "lerobot").table
    cells = zip(OBSERVERS, table.rms_mrad, strict=True)
    return {"planner": f"`{planner}`"} | {f"`{name}`": figure_text(error) for name, error in cells}


def grid(pool):
    publish("grid", list(pool.map(grid_row, PLANNERS)))


def factor_row(factor):
    results = subtick.evaluate([*CLASSICAL, "learned"], "lerobot", vary={factor: FACTORS[factor]})
    (ROOT / f"docs/img/{factor}.png").write_bytes(results.plot().as_bytes(dpi=90))
    row = {"factor": f"`{factor}`"}
    for n, value in enumerate(FACTORS[factor]):
        scores = {e.controller: e.scores for e in results.entries if e.value == value}
        lead = ratio(scores[best_classical(scores)], scores["learned"])
        row["&nbsp;" * (n + 1)] = f"at {value:g}: {lead}"
    return row


def factors(pool):
    publish("factors", list(pool.map(factor_row, FACTORS)))


def firmware_row(name):
    episodes = SUITES["lerobot"].draw(Draws.of("test", 0, np.arange(96)), 30)
    row, targets = {"controller": f"`{name}`"}, episodes.targets
    for label, arms in ("our plant", Simulation(episodes)), ("the second", FirmwareArms(episodes)):
        controller, misses = subtick.make_controller(name), []
        for k in range(episodes.steps):
            arms.step(controller.step(arms.reading, targets[:, k : k + episodes.rows]))
            misses.append(arms.angle - targets[:, k + 1])
        row[label] = figure_text(rms(misses[episodes.lead_in :]) / MRAD)
    return row


def firmware(pool):
    publish("firmware", list(pool.map(firmware_row, ["pi", "mpca", "mpc+ekf", "learned"])))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (suites, grid, factors, firmware)}
    with ProcessPoolExecutor() as pool:
        for name in sys.argv[1:] or parts:
            parts[name](pool)

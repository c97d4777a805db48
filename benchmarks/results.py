"""Write the simulated tables and plots of docs/results.md, from test episodes on MuJoCo.

python benchmarks/results.py [suites] [rates] [holds] [grid] [factors] [firmware]
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from desk import default_desk, verdict
from firmware import FirmwareArms
from tables import CLASSICAL, NETWORKS, ROOT, best_classical, publish, ratio

import subtick
from subtick.arm.units import MRAD
from subtick.charts import figure_text
from subtick.envs.draws import Draws
from subtick.envs.simulation import Simulation
from subtick.envs.suites import SUITES
from subtick.rms import rms

NAMES = ["direct", *CLASSICAL, "mpc+gru", *NETWORKS]
FEW = ["direct", "pi", "mpca", "mpc+ekf", *NETWORKS]
REAL = "lerobot", "teleop", "chunks", "odd", "settled"
IDEAL = "nominal", "study", "drift", "load", "sticky", "unseen", "heldout"
SHOWN = "lerobot", "teleop", "chunks", "load"
CASES = [
    *((suite, 30) for suite in REAL),
    ("lerobot", 60),
    ("stiff", 60),
    ("stiff", 100),
    *((suite, 30) for suite in IDEAL),
]
RATES = [
    *(("chunks", "lerobot", rate_hz) for rate_hz in (30, 60, 100)),
    *(("teleop", servos, 60) for servos in ("lerobot", "stiff")),
]
HEADLINE = {
    "direct": "the target as the goal, as LeRobot sends it",
    "pi": "feedforward with PI feedback",
    "mpca": "model-predictive control with a tuned Kalman filter",
    "mpc+ekf": "the same with a tuned extended Kalman filter",
    "learned": "the same with a network that corrects that filter",
    "neural": "a network that chooses the goals itself",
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
    if suite == "settled":  # each episode is twenty times as long
        results = subtick.evaluate(NAMES, suite, episodes=24, engine="fast")
    else:
        seeds = 5 if suite in (*SHOWN, "drift") and rate_hz == 30 else 1
        results = subtick.evaluate(NAMES, suite, seeds=seeds, rate_hz=rate_hz)
    return {entry.controller: entry.scores for entry in results.entries}


def suites(pool):
    labels = [f"`{suite}`" + f", {rate_hz} Hz" * (rate_hz != 30) for suite, rate_hz in CASES]
    scored = dict(zip(labels, pool.map(score, CASES), strict=True))
    for cells in errors, leads, costs:
        publish(cells.__name__, [{"suite": label} | cells(each) for label, each in scored.items()])

    checks, rows = default_desk(), []
    for name, meaning in HEADLINE.items():
        row = {"controller": f"`{name}`", "is": meaning}
        for label in (f"`{suite}`" for suite in SHOWN):
            row[label] = figure_text(scored[label][name].rms_mrad)
        own = [check for check in checks if check.controller == name]
        rows.append(row | {"the desk": verdict(own) if own else ""})
    publish("headline", rows)
    (ROOT / "docs/img/errors.png").write_bytes(subtick.evaluate(FEW, seeds=5).plot().as_bytes())


def errors(scores):
    return {f"`{name}`": figure_text(each.rms_mrad) for name, each in scores.items()}


def leads(scores):
    best = best_classical(scores)
    lost = np.mean(scores["learned"].squares > scores[best].squares)
    return (
        {"best classical": f"`{best}`"}
        | {f"`{name}`": ratio(scores[best], scores[name]) for name in NETWORKS}
        | {"episodes that `learned` loses": f"{lost:.0%}"}
    )


def costs(scores):
    direct, row = scores["direct"].summary(), {}
    for name in "mpc+ekf", *NETWORKS:
        figures = scores[name].summary()
        accel = figures["accel_rms"] / direct["accel_rms"]
        row[f"`{name}`"] = f"{figure_text(figures['jitter_mrad'])}; {accel:.2f}"
    estimates = (scores[name].summary()["estimate_rms_mrad"] for name in ("mpc+ekf", "learned"))
    row["reading"] = f"{scores['mpc+ekf'].summary()['reading_rms_mrad']:.2f}"
    return row | {"estimates": "{:.2f} → {:.2f}".format(*estimates)}


def rate_row(case):
    suite, constants, rate_hz = case
    table = subtick.evaluate(FEW, suite, constants=constants, rate_hz=rate_hz).table
    cells = {f"`{name}`": figure_text(each) for name, each in zip(FEW, table.rms_mrad, strict=True)}
    return {"suite": f"`{suite}`", "constants": f"`{constants}`", "Hz": rate_hz} | cells


def rates(pool):
    publish("rates", list(pool.map(rate_row, RATES)))


def hold_row(name):
    (figures,) = subtick.evaluate(name, "holds", episodes=80).rows
    headings = {
        "goal_reversals_per_s": "goal reversals a second",
        "wander_mrad": "wander, mrad",
        "hold_torque_nm": "motor torque, N·m",
        "rms_mrad": "error, mrad",
    }
    return {"controller": f"`{name}`"} | {
        heading: figure_text(figures[key]) for key, heading in headings.items()
    }


def holds(pool):
    publish("holds", list(pool.map(hold_row, FEW)))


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
    publish("firmware", list(pool.map(firmware_row, FEW[1:])))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (suites, rates, holds, grid, factors, firmware)}
    with ProcessPoolExecutor() as pool:
        for name in sys.argv[1:] or parts:
            parts[name](pool)

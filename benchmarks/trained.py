"""Train the networks of docs/results.md that do not ship, and write their table.

    python benchmarks/trained.py FOLDER

Runs and tunings that FOLDER already holds are used again. It takes half an hour without them.
"""

import sys
from pathlib import Path

from tables import publish, ratio

import subtick
from subtick.charts import figure_text
from subtick.train.tune import tune


def row(folder, name, suite, updates=None):
    """Without `updates`, it is the default run, which seeds.py also trains."""
    run, tuning = folder / name, folder / f"{name}-ekf.toml"
    if not run.exists():
        subtick.train_observer(run, suites=[suite] * bool(updates), updates=updates)
    if updates and not tuning.exists():
        tune("mpc+ekf", suites=[suite], episodes=32).write(tuning)
    names, settings = ["mpc+ekf", f"mpc+{run}"], [tuning] * bool(updates)
    results = subtick.evaluate(names, suite, seeds=2, settings=settings)
    (ekf, ours), figures = (entry.scores for entry in results.entries), results.rows[1]
    return {
        "trained": f"{updates} updates on the suite" if updates else "by `subtick train`",
        "suite": f"`{suite.name}`",
        "RMS": figure_text(ours.rms_mrad),
        "below `mpc+ekf`": ratio(ekf, ours),
        "estimate": figure_text(figures["estimate_rms_mrad"]),
        "reading": figure_text(figures["reading_rms_mrad"]),
    }


if __name__ == "__main__":
    runs = [
        ("seed-0", subtick.Suite("lerobot")),
        ("lerobot-10", subtick.Suite("lerobot", bits=10), 2000),
        ("load-10", subtick.Suite("load", bits=10), 1000),
    ]
    publish("trained", [row(Path(sys.argv[1]).absolute(), *each) for each in runs])

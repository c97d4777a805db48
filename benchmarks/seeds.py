"""The luck of training: the default run on three seeds, scored on the same test episodes.

    python benchmarks/seeds.py FOLDER

Runs that FOLDER already holds are continued, or used as they are.
"""

import sys
from pathlib import Path

import numpy as np
from tables import publish, ratio

import subtick

SEEDS, SUITES, BASELINE = range(3), ("lerobot", "load"), "mpc+ekf"


def trained(folder, seed):
    run = folder / f"seed-{seed}"
    return subtick.train_observer(run, seed=seed, resume=(run / "resume.safetensors").exists())


def rows(names):
    table = [{"seed": seed} for seed in (*SEEDS, "standard deviation")]
    for suite in SUITES:
        results = subtick.evaluate([BASELINE, *names], suite, seeds=2)
        baseline, *runs = (entry.scores for entry in results.entries)
        for row, scores in zip(table, runs, strict=False):
            row[f"`{suite}`, mrad"] = f"{scores.rms_mrad:.3f}"
            row[f"below `{BASELINE}` on `{suite}`"] = ratio(baseline, scores)
        table[-1][f"`{suite}`, mrad"] = f"{np.std([run.rms_mrad for run in runs], ddof=1):.3f}"
    return table


if __name__ == "__main__":
    publish("seeds", rows([trained(Path(sys.argv[1]).absolute(), seed) for seed in SEEDS]))

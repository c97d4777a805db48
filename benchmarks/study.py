"""Write the tables and the plots of docs/study.md.

python benchmarks/study.py
"""

import shutil
import tempfile
from dataclasses import astuple
from pathlib import Path

import numpy as np
from tables import ROOT, publish

from subtick.study.results import run_study
from subtick.study.rows import FULL
from subtick.study.shift import RECIPES

HEADINGS = "offline", "closed loop, rounded", "closed loop, perfect", "feedback"


def figure_row(row):
    ours = f"{row.ours:.3g}" + " (missed)" * (row.verdict == "MISSED")
    return {"figure": row.figure, "the series": row.series, "ours": ours, "accepted": row.accept}


def network_row(name, outcome):
    medians = (f"{np.median(each):.3g}" for each in astuple(outcome))
    return {"trained on": name} | dict(zip(HEADINGS, medians, strict=True))


if __name__ == "__main__":
    study = run_study(FULL)
    publish("study", list(map(figure_row, study.rows)))
    publish("history", [network_row(name, study.outcomes[each]) for name, each in RECIPES.items()])
    with tempfile.TemporaryDirectory() as folder:
        for picture in study.write(Path(folder))[1:]:
            shutil.copy(picture, ROOT / "docs" / "img")

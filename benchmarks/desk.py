"""Write the tables of docs/desk.md.

    python benchmarks/desk.py FOLDER [verdicts] [hands] [replays]

FOLDER holds the public logs and their fits, as for real_arms.py.
"""

import sys
from pathlib import Path

from real_arms import ARMS, UNSEEN
from tables import NETWORKS, publish

from subtick.charts import figure_text
from subtick.desk import SCENARIOS, Setup, report, run_desk
from subtick.desk.motions import recorded_hand
from subtick.logs import read_targets

NAMES = ["pi", "mpca", "mpc+ekf", *NETWORKS]
SEED = 100  # nothing was developed or tuned on its arms and paths


def column(check):
    return f"`{check.controller}`" if check.follow == "target" else "`demonstration`"


def verdict(checks):
    failed = sum(not check.passed for check in checks)
    return f"fails {failed} of {len(checks)}" if failed else "passes"


def default_desk():
    """Publish what `subtick desk --seed 100` prints. Returns its checks."""
    checks, rows = run_desk(NAMES, Setup(seed=SEED), jobs=None), {}
    for check in report.worst(checks):
        bound = SCENARIOS[check.scenario].bounds[check.figure]
        terms = [f"{bound.times:g} × plain"] * bool(bound.times) + [f"{bound.plus:g}"] * bool(
            bound.plus
        )
        about = {
            "scenario": f"`{check.scenario}`",
            "figure": f"{check.figure.replace('_', ' ')}, {check.unit}",
            "at most": " + ".join(terms).removeprefix("1 × "),
        }
        cell = f"{figure_text(check.ours)} ({figure_text(check.plain)})"
        row = rows.setdefault((check.scenario, check.figure), about)
        row[column(check)] = cell if check.passed else f"**{cell}**"
    publish("desk", list(rows.values()))
    return checks


def verdicts(folder):
    runs = {"`--servos stiff --effort short`": (Setup(servos="stiff", seed=SEED), None, "short")}
    for arm, label in ARMS.items():
        runs[f"`preview` around the fit of {label}"] = (
            Setup(folder / f"{arm}.toml", seed=SEED),
            ["preview"],
            "usual",
        )
    rows = []
    for label, (setup, scenarios, effort) in runs.items():
        checks = run_desk(NAMES, setup, scenarios, effort, jobs=None)
        cells = {
            f"`{name}`": verdict([check for check in checks if check.controller == name])
            for name in NAMES
        }
        rows.append({"desk": label} | cells)
    publish("desk-verdicts", rows)


def hands(folder):
    recorded = {
        side: recorded_hand(read_targets(folder / "lerobot-v3", side, episodes=UNSEEN).paths)
        for side in ("left", "right")
    }
    rows = {}
    for servos, names in ("stock", NAMES), ("stiff", NETWORKS):
        setup = Setup(servos=servos, seed=SEED)
        checks = run_desk(names, setup, ["hand"], "thorough", recorded, ["loose"], jobs=None)
        for check in (check for check in checks if check.follow == "target"):
            about = {"hand": f"{check.case}, {len(recorded[check.case]) / 1800:.0f} min"}
            row = rows.setdefault((servos, check.case), about | {"servos": servos})
            if check.figure == "error":
                row["plain, mrad"] = figure_text(check.plain)
                row[column(check)] = f"{check.ours / check.plain:.2f}"
            else:
                row[column(check)] += f"; {check.share:.2f}"
    publish("desk-hands", list(rows.values()))


def replays(folder):
    rows = []
    for arm, label in ARMS.items():
        if arm == "sage":
            paths = read_targets(folder / "sage" / "check").paths
        else:
            paths = read_targets(folder / "lerobot-v3", arm, episodes=UNSEEN).paths
        setup, recorded = Setup(arm=folder / f"{arm}.toml"), {arm: recorded_hand(paths, 120)}
        checks = run_desk(["pi"], setup, ["replay", "laden_replay"], "usual", recorded, ["exact"])
        headings = "empty, mm", "reversals a second", "with 200 g, mm"
        cells = (f"{figure_text(check.ours)} ({figure_text(check.plain)})" for check in checks)
        rows.append({"twin of": label} | dict(zip(headings, cells, strict=True)))
    publish("desk-replays", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (verdicts, hands, replays)}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))

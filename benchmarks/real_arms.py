"""Write the tables of docs/results.md that rest on public logs of real arms.

    python benchmarks/real_arms.py FOLDER

FOLDER holds the logs and their fits, laid out as docs/training.md does for the shipped weights.
"""

import sys
from pathlib import Path

from tables import CLASSICAL, best_classical, publish, ratio

import subtick
from subtick.charts import figure_text
from subtick.logs import read_logs, read_targets
from subtick.sysid.replay import score_logs

ARMS = {"sage": "SAGE's arm", "left": "Techin517, left", "right": "Techin517, right"}
UNSEEN = "20-49"  # episodes that no fit, tuning or training has seen


def scores_of(results):
    return {entry.controller: entry.scores for entry in results.entries}


def fitted_row(folder, arm):
    given = {name: name for name in ("direct", *CLASSICAL, "learned")}
    given["default"] = subtick.make_controller("learned")
    scores = scores_of(subtick.evaluate(given, "drift", constants=folder / f"{arm}.toml"))
    best = best_classical(scores)
    return {
        "arm": ARMS[arm],
        **{f"`{name}`": figure_text(scores[name].rms_mrad) for name in ("direct", "pi", "mpca")},
        "best classical": figure_text(scores[best].rms_mrad),
        "`learned`": figure_text(scores["learned"].rms_mrad),
        "below the best": ratio(scores[best], scores["learned"]),
        "`learned` without the fit": figure_text(scores["default"].rms_mrad),
    }


def replay_row(folder, arm):
    if arm == "sage":
        logs = read_logs(folder / "sage" / "check")
    else:
        logs = read_logs(folder / "lerobot-v3", side=arm, episodes=UNSEEN)
    figures = score_logs(logs.segments, folder / f"{arm}.toml")
    return {
        "log": ARMS[arm],
        "goal minus reading": figure_text(figures["command_rms_mrad"]),
        "free run": figure_text(figures["free_run_rms_mrad"]),
        **{f"`{name}`": figure_text(error) for name, error in figures["forecast_rms_mrad"].items()},
    }


def hands_row(folder, side):
    paths = read_targets(folder / "lerobot-v3", side, episodes=UNSEEN).paths
    names = "direct", "pi", "mpca", "mpc+ekf", "learned"
    scores = scores_of(subtick.evaluate(names, "lerobot", paths=paths, preview_s=0))
    plain = scores.pop("direct")
    return {"hand": side, "`direct`, mrad": figure_text(plain.rms_mrad)} | {
        f"`{name}`": f"{ours.rms_mrad / plain.rms_mrad:.2f}; {ours.accel_rms / plain.accel_rms:.2f}"
        for name, ours in scores.items()
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    publish("fitted", [fitted_row(folder, arm) for arm in ARMS])
    publish("replay", [replay_row(folder, arm) for arm in ARMS])
    publish("hands", [hands_row(folder, side) for side in ("left", "right")])

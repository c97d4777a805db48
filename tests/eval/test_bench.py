import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from subtick import evaluate, make_controller
from subtick.arm.units import TICK
from subtick.envs.draws import Draws
from subtick.envs.suites import SUITES
from subtick.eval.metrics import Scores
from subtick.eval.rollout import run_episodes
from subtick.eval.statistics import ratio_interval
from subtick.logs import TargetPath

TINY = Path(__file__).parents[1] / "released/0.2.0/sweep/tiny/seed-0"  # trained at 30 Hz


@pytest.fixture(scope="module")
def rollout():
    episodes = SUITES["drift"].draw(Draws.of("test", 0, np.arange(40)), 30)
    return run_episodes(make_controller("direct", "so101"), episodes, "fast")


def test_figures_of_a_made_up_rollout(rollout):
    angle = rollout.target + np.array([3e-3, 0, 0, 0, 4e-3])
    angle[:16] += 1  # the lead-in does not count
    swing = np.where(np.arange(195) // 5 % 2, 10, -10)[:, None, None]
    goal = np.rint(rollout.target[:-1] / TICK).astype(int) + swing
    figures = Scores.of(
        replace(rollout, angle=angle, goal=goal, estimate=angle[:-1] + 2e-4)
    ).summary()
    assert figures["rms_mrad"] == pytest.approx(5**0.5)
    assert figures["joint_rms_mrad"]["wrist_roll"] == pytest.approx(4)
    assert figures["estimate_rms_mrad"] == pytest.approx(0.2)
    assert figures["hold_reversals_per_s"] == pytest.approx(6)
    assert figures["jitter_mrad"] == pytest.approx(20 * TICK * 1e3 / 5**0.5, rel=0.01)


def test_a_raw_reading_is_off_by_the_rounding(rollout):
    assert Scores.of(rollout).summary()["estimate_rms_mrad"] == pytest.approx(0.443, rel=0.03)


def test_ratio_intervals_are_paired_and_cover_the_truth(rollout):
    scores, rng = Scores.of(rollout), np.random.default_rng(0)
    halved = replace(scores, joint_squares=scores.joint_squares / 4)
    assert ratio_interval(scores, halved) == pytest.approx((2, 2))
    covered = []
    for _ in range(60):
        a, b = (replace(scores, joint_squares=rng.gamma(2, size, (40, 5))) for size in (4, 1))
        low, high = ratio_interval(a, b)
        covered.append(low < 2 < high)
    assert 0.85 <= np.mean(covered) < 1


def test_closed_loop_scores_agree_between_the_engines():
    bench = ["mpca", "learned"], ["sticky", "unseen"], 16
    reference, fast = (evaluate(*bench, engine=name).rows for name in ("mujoco", "fast"))
    assert [r["rms_mrad"] for r in fast] == pytest.approx(
        [r["rms_mrad"] for r in reference], rel=0.03
    )


def test_recorded_paths_count_for_their_own_length():
    paths = [
        TargetPath(str(n), 0.02, np.outer(np.arange(n) * 0.004, np.ones(5))) for n in (51, 201)
    ]
    both, first = (
        evaluate("mpca", "drift", paths=chosen).entries[0].scores for chosen in (paths, paths[:1])
    )
    assert both.steps.tolist() == [30, 120]
    assert both.squares[0] == pytest.approx(first.squares[0])


def test_a_new_process_prints_the_same_json_and_nothing_else(cli):
    arguments = ["bench", "--controllers", "learned", "--episodes", "4", "--seed", "7", "--json"]
    there = subprocess.run(
        [sys.executable, "-m", "subtick", *arguments], capture_output=True, check=True
    )
    ours, theirs = (json.loads(text)["results"] for text in (cli(*arguments)[1], there.stdout))
    assert [row["episode_rms_mrad"] for row in ours] == [row["episode_rms_mrad"] for row in theirs]
    assert [row["suite"] for row in ours] == ["lerobot", "drift", "load"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--controllers", "mpca,nope"], "nope"),
        (["--controllers", ""], "one or more"),
        (["--suites", "dirft"], "dirft"),
        (["--episodes", 0], "episodes"),
        (["--episodes", 10**9], "episodes"),
        (["--seed", -1], "seed"),
        (["--seed", 2**70], "seed"),
        (["--rate", 5], "rate"),
        (["--controllers", f"mpc+{TINY}", "--rate", 45], "trained for"),
        (["--vary", "backlash"], "FACTOR=A,B"),
        (["--vary", "slop=1,2"], "unknown factor"),
        (["--vary", "bits=10,10"], "different values"),
        (["--vary", "rate=30,5"], "rate"),
        (["--vary", "bits=9", "--vary", "kp=9", "--vary", "dry=0"], "one or two"),
        (["--preview", -1], "preview"),
        (["--constants", "missing.toml"], "missing.toml"),
    ],
)
def test_bad_input_exits_2_with_one_message(cli, arguments, cause):
    status, output, message = cli("bench", *arguments)
    assert (status, output, message.count("\n")) == (2, "", 1)
    assert cause in message

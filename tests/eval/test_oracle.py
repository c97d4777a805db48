from itertools import combinations

import pytest

import subtick
from subtick.controllers import TRUTHS
from subtick.eval.statistics import ratio_interval


def scores(names, suite, episodes):
    results = subtick.evaluate(names, suite, episodes, split="validation", engine="fast")
    return [entry.scores for entry in results.entries]


@pytest.mark.parametrize("suite", ["lerobot", "load"])
def test_more_truth_is_never_significantly_worse(suite):
    choices = [set(each) for count in range(4) for each in combinations(TRUTHS, count)]
    names = ["+true_".join(["mpc+ekf", *truths]) for truths in choices]
    found = list(zip(choices, scores(names, suite, 12), strict=True))
    for (less, worse), (more, better) in combinations(found, 2):
        if less < more:
            assert ratio_interval(worse, better)[1] > 1, (less, more)
    assert found[-1][1].rms_mrad < found[0][1].rms_mrad / 1.4


@pytest.mark.parametrize(
    ("truth", "factors"),
    [("constants", {"kp": 8}), ("load", {"payload": 0.4}), ("state", {"bits": 9})],
)
def test_each_truth_cures_its_own_ignorance(truth, factors):
    names = [*(f"mpca+true_{each}" for each in TRUTHS), "mpca"]
    errors = [each.rms_mrad for each in scores(names, subtick.Suite("nominal", **factors), 8)]
    assert errors[TRUTHS.index(truth)] == min(errors) < errors[-1] / 1.5


def test_an_oracle_is_tuned_like_any_controller(cli, tmp_path):
    options, file = ["--suites", "load", "--episodes", 4], tmp_path / "oracle.toml"
    assert cli("tune", "mpc+oracle", *options, "--trials", 6, "--out", file)[0] == 0
    assert cli("bench", "--controllers", "mpc+oracle", *options, "--settings", file)[0] == 0


def test_only_the_benchmark_hands_out_the_truth():
    with pytest.raises(subtick.InputError, match="handed the truth"):
        subtick.make_controller("mpca+true_load")
    with pytest.raises(subtick.InputError, match="unknown truth 'future'"):
        subtick.evaluate("mpca+true_future")

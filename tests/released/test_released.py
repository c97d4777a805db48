"""Files that release 0.1.0 (commit 8cbc990) wrote still open, and give what they gave then.

`gave.json` holds what that release made of them. Never write any of these files again.
"""

import json
import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from subtick.arm.constants import as_records
from subtick.learned.checkpoint import Checkpoint
from subtick.logs import read_logs

RELEASE = Path(__file__).with_name("0.1.0")
GAVE = json.loads((RELEASE / "gave.json").read_text())


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "release"))


def bench(cli, controller, *options, suite="load"):
    command = "bench", "--controllers", controller, "--suites", suite, "--episodes", 16, "--json"
    status, output, errors = cli(*command, *options)
    assert status == 0, errors
    return json.loads(output)["results"][0]["rms_mrad"]


@pytest.mark.parametrize("suite", GAVE["direct"])
def test_a_published_suite_keeps_its_arms_and_paths(cli, suite):
    assert bench(cli, "direct", suite=suite) == pytest.approx(GAVE["direct"][suite], rel=1e-6)


def test_constants_describe_the_same_arm(cli):
    """That release left out `zero`, and its acceleration limit followed a slightly other law."""
    text = Path("arm.toml").read_text()
    zeros = [joint.get("zero", 0) for joint in list(tomllib.loads(text).values())[1:]]
    assert as_records("arm.toml")["zero"].tolist() == zeros
    Path("arm.toml").write_text(re.sub(r"(?m)^zero .*", "", text))
    rms = bench(cli, "direct", "--constants", "arm.toml")
    assert rms == pytest.approx(GAVE["constants"], rel=2e-5)


def test_settings_track_as_well_as_they_did_and_at_most_5_percent_better(cli):
    rms = bench(cli, "mpc+ekf", "--settings", "settings.toml")
    assert 0.95 < rms / GAVE["settings"] < 1.01


def test_a_checkpoint_holds_the_same_network():
    features = torch.linspace(1, 0, 5 * 61).reshape(1, 5, 61)
    outputs = Checkpoint.find("./run").network(features, None)[0]
    assert outputs[0, 1].tolist() == pytest.approx(GAVE["outputs"], abs=1e-5)


def test_a_checkpoint_tracks_within_15_percent_of_what_it_did(cli):
    assert bench(cli, "mpc+./run") == pytest.approx(GAVE["checkpoint"], rel=0.15)


def test_a_run_resumes(cli):
    status, _, errors = cli("train", "--resume", "--updates", 325, "--out", "run")
    assert status == 0, errors
    assert "update 325" in errors
    assert bench(cli, "mpc+./run") < 1.05 * GAVE["checkpoint"]


def test_a_log_reads_the_same():
    (segment,) = read_logs("log.csv").segments
    sums = [len(segment.goal), segment.dt, np.abs(segment.goal).sum(), segment.reading.sum()]
    assert sums == pytest.approx(GAVE["log"], rel=1e-9)


def test_results_keep_their_fields_and_give_way_to_a_new_report(cli):
    def fields():
        document = json.loads(Path("report/results.json").read_text())
        columns = pd.read_csv("report/results.csv").columns
        return {*document, *document["bench"], *document["results"][0], *columns}

    before = fields()
    assert cli("bench", "--controllers", "direct", "--episodes", 4, "--out", "report")[0] == 0
    assert before <= fields()

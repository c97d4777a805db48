"""Files that release 0.2.0 (commit 168cca1) wrote still open, and give what they gave then.

`gave.json` holds what that release made of them. Never write any of these files again.
"""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from subtick import evaluate
from subtick.arm.constants import as_records
from subtick.arm.units import JOINT_NAMES
from subtick.errors import InputError
from subtick.learned.checkpoint import Checkpoint
from subtick.logs import read_logs, read_targets

RELEASE = Path(__file__).with_name("0.2.0")
GAVE = json.loads((RELEASE / "gave.json").read_text())
RUN = "sweep/tiny/seed-0"


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "release"))


def rms(controller, suite="lerobot", **options):
    return evaluate(controller, suite, 16, **options).rows[0]["rms_mrad"]


@pytest.mark.parametrize("suite", GAVE["direct"])
def test_a_published_suite_or_a_suite_file_keeps_its_arms_and_paths(suite):
    assert rms("direct", suite) == pytest.approx(GAVE["direct"][suite], rel=1e-6)


def test_constants_describe_the_same_arm():
    stored, servos = tomllib.loads(Path("arm.toml").read_text()), as_records("arm.toml")
    for joint, servo in zip(JOINT_NAMES, servos, strict=True):
        assert {name: servo[name] for name in stored[joint]} == stored[joint]
    assert rms("direct", "drift", constants="arm.toml") == pytest.approx(GAVE["constants"], 1e-4)


def test_settings_track_as_well_as_they_did_and_at_most_5_percent_better():
    assert 0.95 < rms("mpc+ekf", settings="settings.toml") / GAVE["settings"] < 1.01


def test_a_checkpoint_holds_the_same_network():
    features = torch.linspace(1, 0, 5 * GAVE["features"]).reshape(1, 5, -1)
    outputs = Checkpoint.find(RUN).network(features, None)[0]
    assert outputs[0, 1].tolist() == pytest.approx(GAVE["outputs"], abs=1e-5)


def test_a_checkpoint_tracks_within_8_percent_of_what_it_did():
    assert rms(f"mpc+{RUN}") == pytest.approx(GAVE["checkpoint"], rel=0.08)


def test_a_run_resumes(cli, quick_validation):
    status, _, errors = cli("train", "--resume", "--updates", 125, "--out", RUN)
    assert status == 0, errors
    assert "update 125" in errors
    assert rms(f"mpc+{RUN}/resume.safetensors") < 1.05 * GAVE["checkpoint"]


def test_a_sweep_knows_its_finished_run(cli):
    shutil.copy(f"{RUN}/config.toml", "tiny.toml")
    how = "--seeds", 1, "--suites", "lerobot", "--episodes", 4, "--out", "sweep", "--json"
    (before,) = json.loads(Path("sweep/sweep.json").read_text())["results"]
    status, output, errors = cli("sweep", "tiny.toml", *how)
    assert (status, errors.splitlines()[0]) == (0, "1 of 1 runs are finished already")
    (after,) = json.loads(output)["results"]
    assert before.keys() <= after.keys()
    assert after["rms_mrad"] == pytest.approx(before["rms_mrad"], rel=0.01)


def test_a_log_reads_the_same():
    (segment,) = read_logs("log.csv").segments
    sums = [len(segment.goal), segment.dt, np.abs(segment.goal).sum(), segment.reading.sum()]
    assert sums == pytest.approx(GAVE["log"], rel=1e-9)


def test_a_dataset_tells_its_bridged_episodes():
    """Episodes 1, 2 and 4 hold the plug-in's readings of a simulated arm; 0 and 3 are plain."""
    assert len(read_targets("dataset").paths) == 5
    assert [each.name for each in read_logs("dataset").segments] == ["dataset #0", "dataset #3"]
    with pytest.raises(InputError, match="recorded through"):
        read_logs("dataset", episodes="1,2,4")


def test_results_keep_their_fields_and_give_way_to_a_new_report(cli):
    def fields():
        document = json.loads(Path("report/results.json").read_text())
        columns = pd.read_csv("report/results.csv").columns
        return {*document, *document["bench"], *document["results"][0], *columns}

    before = fields()
    assert cli("bench", "--controllers", "direct", "--episodes", 4, "--out", "report")[0] == 0
    assert before <= fields()

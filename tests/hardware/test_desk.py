"""The desk: what ships passes its short form, and what is rough or forceful does not."""

import json

import numpy as np
import pytest

import subtick
from subtick.desk import Setup, report, run_desk
from subtick.desk.motions import recorded_hand
from subtick.desk.verdicts import CONTROLLERS
from subtick.hardware.envelope import Envelope
from subtick.logs import read_targets


class Restless(subtick.Planner):
    def plan(self, estimate):
        self.steps = getattr(self, "steps", 0) + 1
        return self.model.reference.action + 0.004 * (-1) ** self.steps


def failures(checks):
    return [report.describe(check) for check in checks if not check.passed]


@pytest.mark.parametrize("name", CONTROLLERS)
def test_the_short_desk_is_passed(name):
    assert failures(run_desk([name], effort="short")) == []


def test_every_callers_pace_is_borne():
    assert failures(run_desk(["mpca"], scenarios=["pace"])) == []


def test_without_the_envelope_a_press_fails(monkeypatch):
    monkeypatch.setattr(Envelope, "limit", lambda self, wanted, *_: wanted)
    checks = run_desk(["mpca"], scenarios=["press"], effort="short")
    assert "rebound" in {check.figure for check in checks if not check.passed}


def test_a_recorded_hand_and_its_replay(public_data):
    paths = read_targets(public_data / "lerobot-v3", side="right", episodes="20-23").paths
    hands = {"right": recorded_hand(paths, 40)}
    scenarios = ["hand", "replay", "laden_replay"]
    assert failures(run_desk(["mpca"], Setup(), scenarios, "short", hands)) == []


def test_a_users_planner_that_cannot_hold_still_fails_and_is_drawn(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(subtick, "Restless", Restless, raising=False)
    asked = "--controllers", "subtick:Restless", "--scenarios", "hold,seam", "--effort", "short"
    status, out, _ = cli("desk", *asked, "--json", "--out", tmp_path / "desk")
    found = json.loads(out)
    failed = [check for check in found["checks"] if not check["passed"]]
    assert (status, found["passed"]) == (1, False)
    assert {(each["scenario"], each["follow"]) for each in failed} == {("hold", "target")}
    assert np.allclose([each["ours"] for each in failed if each["figure"] == "reversals"], 60, 0.02)
    assert json.loads((tmp_path / "desk/desk.json").read_text()) == found
    assert (tmp_path / "desk/01-hold-reversals-subtick-Restless.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--scenarios", "juggle"], "unknown scenario"),
        (["--effort", "some"], "unknown effort"),
        (["--controllers", "pi,pi"], "each controller once"),
        (["--controllers", "mpcx"], "unknown controller"),
        (["--payload", 5], "rated payload"),
        (["--servos", "soft"], "unknown kind of servos"),
    ],
)
def test_bad_input_is_refused(cli, args, message):
    status, _, errors = cli("desk", *args)
    assert (status, message in errors) == (2, True)

"""The desk: how what ships fares on its short form, and that what is rough or forceful fails."""

import functools
import json

import numpy as np
import pytest

import subtick
from subtick.arm.links import JOINT_RANGE
from subtick.desk import SCENARIOS, Driver, Rig, Setup, report, run_desk
from subtick.desk.motions import recorded_hand
from subtick.desk.rig import through
from subtick.desk.scenario import errors, roughness
from subtick.desk.verdicts import CONTROLLERS
from subtick.hardware.envelope import Envelope
from subtick.logs import read_targets
from subtick.rms import rms

NOT_YET = ["table", "preview", "hand", "step", "stall"]  # docs/desk.md has the figures


class Restless(subtick.Planner):
    def plan(self, estimate):
        self.steps = getattr(self, "steps", 0) + 1
        return self.model.reference.action + 0.004 * (-1) ** self.steps


def failures(checks):
    return [report.describe(check) for check in checks if not check.passed]


@functools.cache
def short_desk():
    return run_desk(CONTROLLERS, effort="short")


@pytest.mark.parametrize("scenario", [name for name in SCENARIOS if name not in NOT_YET])
def test_the_short_desk_is_passed(scenario):
    checks = [check for check in short_desk() if check.scenario == scenario]
    assert checks
    assert failures(checks) == []


@pytest.mark.parametrize("scenario", NOT_YET)
def test_what_some_controllers_still_fail_is_within_twice_its_bound(scenario):
    assert max(check.share for check in short_desk() if check.scenario == scenario) < 2


def test_every_callers_pace_is_borne():
    assert failures(run_desk(["mpca"], scenarios=["pace"])) == []


def test_without_the_envelope_a_press_fails(monkeypatch):
    monkeypatch.setattr(Envelope, "limit", lambda self, wanted, *_: wanted)
    checks = run_desk(["mpc+ekf"], scenarios=["press"])
    assert "rebound" in {check.figure for check in checks if not check.passed}


@pytest.fixture(scope="module")
def hand(public_data):
    """Recordings that nothing was tuned on."""
    paths = read_targets(public_data / "lerobot-v3", side="right", episodes="20-23").paths
    return recorded_hand(paths).clip(*JOINT_RANGE.T)


@pytest.mark.parametrize("name", ["pi", "mpca", "learned"])
def test_a_recorded_hand_one_action_a_step(hand, name):
    motion, seconds, figures = through(hand, 1 / 30), len(hand) / 30, []
    for driver in Driver(), Driver(name):
        rig = Rig(driver, "ordinary", Setup(rate_hz=30))
        rig.start(hand[0], seconds=seconds)
        tape = rig.play(motion, seconds)
        figures.append([rms(errors(tape, motion)), roughness(tape)])
    error, acceleration = np.divide(*figures[::-1])
    assert acceleration < 1.5
    assert error < (0.65 if name == "learned" else 0.9)


def test_a_recording_is_replayed_as_it_was_made(hand):
    checks = run_desk(["pi"], Setup(), ["replay", "laden_replay"], "short", {"right": hand[:900]})
    assert checks
    assert failures(checks) == []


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
    status, _, said = cli("desk", *args)
    assert (status, message in said) == (2, True)

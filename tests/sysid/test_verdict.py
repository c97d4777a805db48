"""Logs that mislead: each ends in a verdict that names its cause, and in no constants."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from subtick.arm.constants import BUILT_IN, as_records
from subtick.arm.units import TICK
from subtick.hardware.motions import built_in_path
from subtick.logs import LogWriter
from subtick.sysid.excitation import excitation
from subtick.sysid.fitting import fit_arm
from subtick.sysid.verdict import judge

RELEASED_FIT = Path(__file__).parents[1] / "released" / "0.2.0" / "arm.toml"


@pytest.fixture(scope="module")
def log(record):
    return record(as_records("lerobot"), excitation(30, 20))


@pytest.fixture
def fit(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(segment, *options):
        Path("log.csv").unlink(missing_ok=True)
        with LogWriter(Path("log.csv")) as writer:
            for row, both in enumerate(zip(segment.goal, segment.reading, strict=True)):
                writer.write(row * segment.dt, *both)
        status, output, errors = cli("fit", "log.csv", "--no-advice", *options)
        return status, (output or errors).strip().splitlines()[-1]

    return run


def old_zeros(log):
    def turn(angle):
        return angle * [1, -1, 1, 1, 1] + np.array([0, 1024, 1024, 0, 0]) * TICK

    return replace(log, goal=turn(log.goal), reading=turn(log.reading))


def through_the_bridge(log):
    """A dataset holds the targets, which the arm followed closely."""
    target = built_in_path("multisine", 30, 20, 0)
    noise = np.random.default_rng(0).normal(0, TICK, target.shape)
    return replace(log, goal=target, reading=np.rint((target + noise) / TICK) * TICK)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (old_zeros, "old calibration"),
        (through_the_bridge, "through the bridge"),
        (lambda log: replace(log, dt=1 / 45), "clock is probably wrong"),
        (lambda log: replace(log, reading=np.degrees(log.reading)), "different units"),
    ],
)
def test_a_misleading_log_gives_its_cause_and_no_constants(fit, log, spoil, cause):
    status, last_line = fit(spoil(log))
    assert (status, Path("arm.toml").exists()) == (2, False)
    assert cause in last_line


@pytest.mark.parametrize(
    ("share", "cause"),
    [
        ([0.6, 0, 0, 0.6, 0.6], "shoulder_lift never follows its goal; elbow_flex never"),
        ([0.8, 1, 1, 0.8, 0.8], "wrist_roll would need"),
    ],
)
def test_a_log_of_goals_that_the_servos_never_got_is_not_usable(fit, record, share, cause):
    """The model can follow such a log closely, with constants that no servo has."""
    move = np.linspace(0, [-284, -228, 228, 284, 114], 750)
    log = record(as_records("lerobot"), np.rint(move * share) * TICK)
    status, last_line = fit(replace(log, goal=np.rint(move) * TICK))
    assert (status, Path("arm.toml").exists()) == (2, False)
    assert cause in last_line


def test_one_joint_that_the_model_misses_keeps_the_defaults(log):
    """Its 35 mrad are a small share of all joints' goal minus reading."""
    knocks = np.rint(32 * np.sin(np.arange(len(log.goal)) / 3))[:, None] * [0, 0, 0, 0, TICK]
    fit = fit_arm([replace(log, reading=log.reading + knocks)])
    assert list(fit.idle) == [4]
    assert fit.constants[4] == BUILT_IN["lerobot"][4] != fit.constants[3]
    assert judge(fit).usable


def test_a_log_of_stiff_servos_is_usable_and_invents_no_acceleration_limit(record):
    fit = fit_arm([record(as_records("stiff"), excitation(30, 20))], 0, 32, goal_profile=False)
    assert judge(fit).usable, judge(fit)
    assert {(joint.p_gain, joint.acceleration) for joint in fit.constants} == {(32, 0)}


def test_a_fit_loses_no_file(fit, log):
    Path("arm.toml").write_text(edited := RELEASED_FIT.read_text().replace("kp = ", "kp = 1", 1))
    Path("arm.fit.png").write_text("mine")
    assert fit(log)[0] == 0
    assert Path("arm.earlier-1.toml").read_text() == edited != Path("arm.toml").read_text()
    assert Path("arm.fit.earlier-1.png").read_text() == "mine"

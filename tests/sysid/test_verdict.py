"""Logs that mislead: each ends in a verdict that names its cause, and in no constants."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from subtick.arm.constants import as_records
from subtick.arm.units import TICK
from subtick.hardware.motions import built_in_path
from subtick.logs import LogWriter
from subtick.sysid.excitation import excitation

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
        status, output, errors = cli("fit", "log.csv", *options)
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


def test_a_fit_loses_no_file(fit, log):
    Path("arm.toml").write_text(edited := RELEASED_FIT.read_text().replace("kp = ", "kp = 1", 1))
    Path("arm.fit.png").write_text("mine")
    assert fit(log)[0] == 0
    assert Path("arm.earlier-1.toml").read_text() == edited != Path("arm.toml").read_text()
    assert Path("arm.fit.earlier-1.png").read_text() == "mine"

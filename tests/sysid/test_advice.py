import re
from functools import partial

import numpy as np
import pytest

from subtick import advice
from subtick.arm.constants import as_records
from subtick.arm.dynamics import tip_position
from subtick.arm.units import JOINT_NAMES, TICK
from subtick.desk import Check, Setup, run_desk
from subtick.hardware.motions import built_in_path
from subtick.logs import LogWriter, read_logs
from subtick.rms import rms


def test_a_fit_ends_with_the_tips_errors_and_the_flags(cli, tmp_path, monkeypatch, record):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(advice, "run_desk", partial(run_desk, scenarios=["long_roll"]))
    log = record(as_records("lerobot"), np.rint(built_in_path("hand", 30, 11, 0) / TICK) * TICK)
    with LogWriter(tmp_path / "log.csv") as writer:
        for row, both in enumerate(zip(log.goal, log.reading, strict=True)):
            writer.write(row / 30, *both)
    status, output, errors = cli("fit", "log.csv", "--out", "my arm.toml")
    assert status == 0, output + errors

    rows = re.findall(r"(?m)^ (?:plain LeRobot|follow=\w+) +([\d. ]+)$", output)
    plain, target, demonstration = (list(map(float, row.split())) for row in rows)
    logged = rms(np.linalg.norm(tip_position(log.goal) - tip_position(log.reading), axis=1))
    assert plain[0] == pytest.approx(1e3 * logged, rel=0.1)
    assert plain[2] == 0
    assert max(target[:2]) < 0.7 * plain[0] < plain[1]
    assert demonstration[2] < 1
    assert demonstration[3] < 0.4 * plain[3]
    flags = "--robot.type=subtick --robot.follow=target '--robot.constants=my arm.toml'"
    assert f"{flags} --robot.controller=learned\n" in output


def test_an_arm_that_was_fitted_stiff_is_advised_on_lerobots_registers(monkeypatch, record):
    monkeypatch.setattr(advice, "run_desk", lambda *_, **__: [])
    log = record(as_records("lerobot"), built_in_path("multisine", 30, 3, 0))
    stiff, stock = (advice.advise(name, [log], name == "stiff") for name in ("stiff", "lerobot"))
    for way in ("plain LeRobot", "follow=demonstration"):
        assert stiff.from_actions[way] == pytest.approx(stock.from_actions[way], rel=0.01)


@pytest.mark.parametrize(
    ("shares", "controller", "constants", "said"),
    [
        ([0.9], "learned", "arm.toml", "pass the short desk"),
        ([1.1, 0.9], "mpca", "arm.toml", "--robot.controller=mpca"),
        ([1.1, 1.1, 0.9], "learned", "lerobot", "The fit does not"),
        ([1.2, 3.0, 1.15], "learned", "arm.toml", "nothing passes"),
        ([9.0, 9.0, 1.15], "learned", "lerobot", "nothing passes"),
    ],
)
def test_what_fails_the_desk_is_not_recommended(monkeypatch, shares, controller, constants, said):
    """Each run of the desk finds the next of the `shares` of its one bound."""
    left = iter(shares)

    def desk(names, setup, **_):
        assert setup.arm == "arm.toml"
        trial = "hold", "on a tick", "exact", "wander", "mrad"
        failing = Check(*names, "target", *trial, next(left), 0, 1)
        return [failing, failing._replace(follow="demonstration", ours=0)]

    monkeypatch.setattr(advice, "run_desk", desk)
    target, demonstration = advice.choose(Setup("arm.toml", "arm.toml"))
    assert (target.driver.controller, target.setup.constants) == (controller, constants)
    assert said in advice.Advice([target], 0, {}, {}).as_text()
    assert ("--robot.constants" in target.flags) == (constants != "lerobot")
    assert demonstration.flags.endswith("--robot.constants=arm.toml")


def test_the_motions_of_the_bridges_own_log_are_its_targets(tmp_path):
    target = np.rint(built_in_path("multisine", 30, 3, 0) / TICK) * TICK
    with LogWriter(tmp_path / "log.csv", [f"{joint}.target" for joint in JOINT_NAMES]) as writer:
        for row, now in enumerate(target):
            writer.write(row / 30, now + 20 * TICK, now, now.tolist())
    recording = read_logs(tmp_path / "log.csv")
    np.testing.assert_allclose(recording.actions[0].goal, target, atol=1e-9)
    np.testing.assert_allclose(recording.segments[0].goal, target + 20 * TICK, atol=1e-9)

"""`subtick run` and `subtick excite` on the simulated arm, judged by their logs."""

import errno
import json
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from subtick import InputError
from subtick.arm.dynamics import tip_position
from subtick.arm.links import JOINT_RANGE
from subtick.arm.units import TICK
from subtick.hardware import SimulatedFollower
from subtick.hardware.motions import BUILT_IN, built_in_path, transit
from subtick.hardware.simulated_arm import REST
from subtick.logs import LogWriter, read_logs, write_goals
from subtick.sysid.excitation import CENTRE, excitation

REHEARSAL = "--sim", "--json", "--constants", "so101"


@pytest.fixture
def run(cli, tmp_path):
    """Rehearse; returns the exit status, the JSON, stderr and the log."""

    def rehearse(*args, name="log.csv"):
        status, out, err = cli("run", *REHEARSAL, "--out", tmp_path / name, *args)
        log = pd.read_csv(tmp_path / name) if (tmp_path / name).exists() else None
        return status, out and json.loads(out), err, log

    return rehearse


@pytest.fixture
def on_read(monkeypatch):
    """Call `act(robot, time)` before each read. Returns the list that the robot will be in."""

    def install(act):
        read, robots = SimulatedFollower.read_ticks, []

        def patched(robot):
            robots[:] = [robot]
            act(robot, robot.clock.perf_counter())
            return read(robot)

        monkeypatch.setattr(SimulatedFollower, "read_ticks", patched)
        return robots

    return install


def columns(log, kind):
    return log.filter(regex=rf"\.{kind}$").to_numpy()


def test_controllers_take_turns_and_the_scores_are_the_logs(run):
    status, report, _, log = run("--controllers", "direct,pi,mpca", "--duration", 4)
    assert status == 0
    order = ["direct", "pi", "mpca", "pi", "direct"]
    assert [leg["controller"] for leg in report["legs"]] == order
    scored = log[log.phase == "path"].groupby("leg")
    for leg, (_, rows) in zip(report["legs"], scored, strict=True):
        error = columns(rows, "pos") - columns(rows, "target")
        assert leg["reading_rms_mrad"] == pytest.approx(1e3 * np.sqrt(np.mean(error**2)), 1e-3)
    gains = [result["gain"] for result in report["results"]]
    assert 1 == gains[0] < 3 < gains[1] < 15 < gains[2]
    assert np.abs(columns(log, "pos")[[0, -2]] - REST).max() < 0.03
    assert np.allclose(np.diff(log.time[:-1]), 1 / 30, atol=2e-6)  # the last row stops the arm


@pytest.mark.parametrize(("name", "rate"), [("mpca", 30), ("learned", 30), ("mpca", 100)])
def test_lost_reads_and_stalls_cause_no_jump_cost_under_10_mrad_and_leave_the_log_whole(
    run, monkeypatch, tmp_path, name, rate
):
    args = "--controllers", name, "--rate", rate, "--duration", 15
    _, calm, _, _ = run(*args, name="calm.csv")
    send, received = SimulatedFollower.send_action, []

    def spy(robot, action):
        sent = send(robot, action)
        received.append(robot.clock.goal * TICK)
        return sent

    monkeypatch.setattr(SimulatedFollower, "send_action", spy)
    status, report, _, log = run(*args, "--sim-faults", "drops,stall")
    leg, usual = report["legs"][0], calm["legs"][0]
    assert status == 0
    assert leg["events"]["late"] >= 2  # the stalls, and the lost reads
    assert log[log.phase == "path"].filter(like=".pos").isna().any(axis=1).sum() >= 4
    assert leg["reading_rms_mrad"] < usual["reading_rms_mrad"] + 10

    sent = log[~np.isnan(columns(log, "goal")[:, 0])]
    steps = np.abs(np.diff(columns(sent, "goal"), axis=0)).max(axis=1)
    after_fault = sent.event.notna().rolling(3).max().to_numpy()[1:] == 1
    assert 1e3 * steps[after_fault].max() <= usual["largest_goal_step_mrad"]
    assert np.allclose(columns(sent, "goal"), received[: len(sent)], atol=1e-6)
    assert len(received) - len(sent) <= 2  # the hold at the end
    (segment,) = read_logs(tmp_path / "log.csv").segments
    assert segment.duration == pytest.approx(
        np.ptp(log.time[log["elbow_flex.pos"].notna()]), abs=0.1
    )


@pytest.mark.parametrize("which", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_holds_the_arm_and_keeps_the_log(run, on_read, which):
    robots = on_read(lambda robot, time: time > 2 and signal.raise_signal(which))
    status, report, err, log = run("--release")
    assert (status, report["finished"]) == (1, False)
    assert "interrupted. The torque is still on" in err
    assert list(log.phase.unique()) == ["move", "hold"]
    robots[0].clock.sleep(3)
    assert np.abs(robots[0].clock.angle - columns(log, "pos")[-2]).max() < 0.04


def test_a_pulled_cable_ends_the_run_with_one_message(run, on_read):
    def pull(robot, time):
        if time > 6:
            raise ConnectionError

    on_read(pull)
    status, _, err, log = run()
    assert (status, "no reading from the arm" in err) == (1, True)
    assert log[log.time.between(6.2, 7.9)].filter(like=".goal").isna().all(axis=None)


def test_a_joint_that_cannot_follow_ends_the_run(run, on_read):
    def block(robot, time):
        robot.clock.stops[:, 2] = REST[2]

    on_read(block)
    status, _, err, _ = run()
    assert (status, "elbow_flex is" in err) == (1, True)


def test_a_full_disk_holds_the_arm(run, on_read, monkeypatch):
    write = LogWriter.write

    def fill_up(log, time, *row):
        if time > 2:
            raise OSError(errno.ENOSPC, "No space left on device", str(log.path))
        write(log, time, *row)

    monkeypatch.setattr(LogWriter, "write", fill_up)
    robots = on_read(lambda robot, time: None)
    status, _, err, log = run("--release")
    assert (status, "No space left" in err) == (2, True)
    robots[0].clock.sleep(3)
    assert np.abs(robots[0].clock.angle - columns(log, "pos")[-1]).max() < 0.1


def test_a_recorded_path_is_played_at_the_runs_rate_within_the_range(run, tmp_path):
    time = np.arange(150) / 50
    write_goals(tmp_path / "path.csv", 1 / 50, CENTRE + np.outer(time, [0.8, 0, 0, 0.1, 0]))
    status, _, err, log = run("--path", tmp_path / "path.csv", "--controllers", "mpca")
    assert (status, "shoulder_pan: the path is cut" in err) == (0, True)
    played = columns(log[log.phase == "path"], "target")
    assert np.allclose(played[:, 0], np.minimum(0.8 * np.arange(90) / 30, 1.92), atol=TICK)


def test_excite_sends_the_excitation_tick_for_tick(cli, tmp_path):
    status, _, _ = cli(
        "excite", "--sim", "--duration", 20, "--rate", 60, "--out", tmp_path / "e.csv"
    )
    log = pd.read_csv(tmp_path / "e.csv")
    assert status == 0
    assert np.allclose(columns(log[log.phase == "path"], "goal"), excitation(60, 20), atol=1e-6)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--rate", 60, "--sim-faults", "slow"], "too long for 60 Hz; give --rate"),
        (["--controllers", "pi,pi"], "name each controller once"),
        (["--controllers", "pi,mpcx"], "unknown controller"),
        (["--path", "circle"], "unknown path"),
        (["--sim-faults", "smoke"], "unknown fault"),
        (["--max-step", 12], "largest step"),
        (["--duration", 1e9], "duration"),
        (["--port", "COM3"], "or --sim alone"),
    ],
)
def test_bad_input_is_refused_before_the_arm_moves(run, args, message):
    status, _, err, log = run(*args)
    assert (status, log) == (2, None)
    assert message in err


def test_nothing_is_compiled_once_the_arm_is_connected(tmp_path):
    script = """
import gc, pathlib, sys, numba
from subtick.hardware import SimulatedFollower, motions, session

def compiled():
    kernels = (k for k in gc.get_objects() if type(k) is numba.core.registry.CPUDispatcher)
    return {(k.py_func.__qualname__, str(types)) for k in kernels for types in k.signatures}

robot = SimulatedFollower(faults=["drops", "stall"])
robot.clock.sleep(0.1)
path = motions.built_in_path("reach", 30, 2, 0)
run = session.Session(robot, [path], ["pi", "mpca", "learned"], "so101", 30)
before = compiled()
run.run(pathlib.Path(sys.argv[1]))
assert before and compiled() == before, compiled() - before
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "log.csv"], check=True)


@given(st.sampled_from(BUILT_IN), st.integers(0, 1000))
def test_built_in_paths_keep_clear_of_the_table(name, seed):
    assert tip_position(built_in_path(name, 30, 30, seed))[:, 2].min() > 0.04


@given(st.tuples(*(st.floats(low, high) for low, high in JOINT_RANGE)))
def test_a_move_is_slow_and_goes_no_nearer_the_table(pose):
    start = np.array(pose)
    try:
        move = transit(start, CENTRE, 1 / 30)
    except InputError:
        assume(False)
    height = tip_position(move)[:, 2]
    assert np.allclose(move[[0, -1]], [start, CENTRE])
    assert height.min() > min(height[0], 0.03) - 0.006
    assert np.abs(np.diff(move, axis=0)).max() * 30 <= 0.801


def test_a_move_that_would_scrape_the_table_goes_over_it_or_is_refused():
    near, far = np.array([0, 0.8, -0.9, 1.4, 0]), np.array([0, 0.5, 1.3, -1.5, 0])
    for move, clear in ((np.linspace(near, far), False), (transit(near, far, 1 / 30), True)):
        assert (tip_position(move)[:, 2].min() > 0) == clear
    with pytest.raises(InputError, match="start with the arm folded"):
        transit(np.array([0, 0.42, 1.67, 1.49, 0]), CENTRE, 1 / 30)


def test_a_trial_reports_the_arm_beside_its_prediction(cli, tmp_path):
    status, table, _ = cli("trial", "--sim", "--duration", 24, "--out", tmp_path)
    report = json.loads((tmp_path / "trial.json").read_text())
    errors = {
        kind: {row["controller"]: row["reading_rms_mrad"] for row in scores["results"]}
        for kind, scores in report["scores"].items()
    }
    print(table)
    assert (status, report["kind"], "simulated" in table) == (0, "simulated", True)
    assert errors["measured_fitted"]["learned"] < errors["measured_fitted"]["direct"] / 5
    assert errors["predicted_fitted"]["direct"] == pytest.approx(
        errors["measured_fitted"]["direct"], rel=0.25
    )
    assert "not empty" in cli("trial", "--sim", "--out", tmp_path)[2]

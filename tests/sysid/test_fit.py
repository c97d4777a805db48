from dataclasses import replace

import numpy as np
import pytest

from subtick.arm.constants import BUILT_IN, as_records, from_records, load_constants
from subtick.arm.parameters import NO_STOP, max_accel
from subtick.arm.units import MRAD, TICK
from subtick.errors import InputError
from subtick.logs import LogWriter, read_logs
from subtick.rms import rms
from subtick.sysid.excitation import excitation
from subtick.sysid.fitting import fit_arm
from subtick.sysid.free_run import command_rms, free_run, free_run_errors
from subtick.sysid.stretches import as_runs, cut


def assert_recovered(constants, servos, lag_share=0.05):
    found = as_records(constants)
    lag = servos["damping"] / servos["kp"]
    assert found["damping"] / found["kp"] == pytest.approx(lag, rel=lag_share)
    assert found["dead_time"] == pytest.approx(servos["dead_time"], abs=0.003)


def test_the_excitation_reveals_lag_and_dead_time(draw_servos, record):
    servos = draw_servos(0)
    fit = fit_arm([record(servos, excitation())])
    assert_recovered(fit.constants, servos)
    assert as_records(fit.constants)["band"] == pytest.approx(servos["band"], abs=TICK)
    assert rms(fit.held_out_rms) < TICK / 2
    assert not {"damping", "dead_time"} & {name for joint in fit.undetermined for name in joint}


def test_the_excitation_reveals_the_real_servos_backlash_and_acceleration(record):
    servos = as_records("lerobot")
    servos["backlash"] = 0.009, 0.008, 0.008, 0.008, 0.007
    servos["acceleration"], servos["kp"], servos["dry"] = 200, 18, 0.1
    found = as_records(fit_arm([record(servos, excitation(30, 60))]).constants)
    assert found["backlash"] == pytest.approx(servos["backlash"], abs=TICK)
    assert max_accel(found) == pytest.approx(max_accel(servos), rel=0.15)


def test_a_contact_does_not_bend_the_constants(draw_servos, record):
    servos = draw_servos(1)
    pressed = np.array([0, -0.8, -0.6, -0.3, 0])
    log = record(servos, excitation(30, 90), lambda row: pressed * (row % 900 > 790))
    assert_recovered(fit_arm([log]).constants, servos, lag_share=0.1)


def test_a_stop_is_found_and_the_free_run_keeps_to_it(draw_servos, record):
    goal = excitation(30, 40) + np.rint(np.array([1.7, 0, 0, 0, 0]) / TICK) * TICK
    log = record(draw_servos(2), goal)
    log = replace(log, reading=np.minimum(log.reading, [1240 * TICK, 9, 9, 9, 9]))
    fit = fit_arm([log])
    assert fit.constants[0].high_stop == pytest.approx(1240 * TICK, abs=TICK)
    assert [joint.high_stop - joint.low_stop for joint in fit.constants[1:]] == [2 * NO_STOP] * 4
    assert free_run(fit.constants, log)[:, 0].max() == pytest.approx(1240 * TICK)


def test_held_out_readings_never_reach_the_fit(draw_servos, record):
    log = record(draw_servos(3), excitation(30, 20))
    fit, reading = fit_arm([log]), log.reading.copy()
    for stretch in fit.held_out:
        reading[stretch.start : stretch.stop] += 20 * TICK
    spoilt = fit_arm([replace(log, reading=reading)])
    assert spoilt.constants == fit.constants
    assert spoilt.held_out_rms == pytest.approx(20 * TICK, rel=0.1)


def test_every_row_is_either_fitted_or_held_out(draw_servos, record):
    log = record(draw_servos(0), excitation(30, 20))
    fitted, held_out = cut([log, log.rows(0, 100)])
    counted = sum(run.measured.sum() for run in as_runs(fitted) + as_runs(held_out))
    assert counted == len(log.goal) + 100


def test_slow_one_way_motion_leaves_the_dead_time_open(draw_servos, record):
    goal = np.rint(np.linspace(0, 0.2, 600) / TICK)[:, None] * np.full(5, TICK)
    fit = fit_arm([record(draw_servos(4), goal)])
    assert "dead_time" in fit.undetermined[0]


def test_logs_that_say_nothing_are_refused(draw_servos, record):
    log = record(draw_servos(0), excitation(30, 20))
    with pytest.raises(InputError, match="needs 5 s"):
        fit_arm([log.rows(0, 100)])
    with pytest.raises(InputError, match="no joint can be fitted: shoulder_pan never follows"):
        fit_arm([replace(log, reading=0 * log.reading)])


def test_the_free_run_of_the_true_constants_is_the_log(draw_servos, record):
    servos = draw_servos(5)
    log = record(servos, excitation(30, 20), settled=True)
    assert rms(free_run_errors(from_records(servos), log)) < 1.5 * MRAD
    assert rms(free_run_errors(BUILT_IN["study"], log)) > 10 * MRAD


def test_the_command_names_idle_joints_and_guards_other_files(tmp_path, cli, draw_servos, record):
    goal = excitation(30, 20) * [1, 1, 1, 1, 0]
    log = record(draw_servos(6), goal)
    with LogWriter(tmp_path / "log.csv") as writer:
        for row, reading in enumerate(log.reading * [0, 1, 1, 1, 1]):
            writer.write(row / 30, goal[row], reading)
    out = tmp_path / "arm.toml"
    status, said, _ = cli("fit", writer.path, "--out", out, "--no-advice")
    assert status == 0
    assert "shoulder_pan: never follows its goal" in said
    assert "wrist_roll: never moves" in said
    constants = load_constants(out)
    assert constants[0] == constants[4] == BUILT_IN["lerobot"][0] != constants[1]
    assert (tmp_path / "arm.fit.png").read_bytes().startswith(b"\x89PNG")

    out.write_text("mine = 1")
    status, _, said = cli("fit", writer.path, "--out", out)
    assert (status, out.read_text()) == (2, "mine = 1")
    assert "not an earlier output" in said


def test_a_real_arm_on_episodes_that_the_fit_never_saw(public_data):
    def episodes(numbers):
        return read_logs(public_data / "lerobot-v3", side="right", episodes=numbers).segments

    constants = fit_arm(episodes("0-19")).constants
    shares = [
        rms(free_run_errors(constants, each)) / rms(command_rms([each]))
        for each in episodes("20-49")
    ]
    assert np.median(shares) <= 0.13

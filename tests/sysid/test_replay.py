import json
from dataclasses import replace

import numpy as np
import pytest

from subtick.arm.constants import BUILT_IN, as_records
from subtick.arm.units import TICK
from subtick.baselines.tuning import SHIPPED, Tuned
from subtick.controllers import Recipe
from subtick.learned.checkpoint import Checkpoint
from subtick.logs import LogWriter, Segment, read_logs
from subtick.sysid.excitation import excitation
from subtick.sysid.free_run import free_run
from subtick.sysid.replay import score_logs
from subtick.sysid.replay_batch import forecast_errors, make_replay_batches

TOLD = BUILT_IN["so101"]


def exact_log(rate_hz):
    goal = excitation(rate_hz, 45)
    blank = Segment("exact", 1 / rate_hz, goal, goal, np.ones(len(goal), bool))
    return replace(blank, reading=free_run(TOLD, blank))


def write(segment, path):
    with LogWriter(path, []) as log:
        for k, (goal, reading) in enumerate(zip(segment.goal, segment.reading, strict=True)):
            log.write(k * segment.dt, goal, reading, [])
    return path


def test_the_true_constants_explain_a_log_and_others_do_not(cli, tmp_path):
    log = write(exact_log(30), tmp_path / "log.csv")
    true, wrong = (
        json.loads(cli("replay", log, "--constants", name, "--observer", "raw", "--json")[1])
        for name in ("so101", "study")
    )
    assert true["free_run_rms_mrad"] < 0.5 < 5 < wrong["free_run_rms_mrad"]
    forecasts = true["forecast_rms_mrad"]
    assert forecasts["learned"] < forecasts["kalman"] < true["command_rms_mrad"]
    assert "raw" in forecasts


@pytest.mark.parametrize("observer", ["kalman", "hybrid"])
def test_a_forecast_knows_no_later_reading_or_goal(observer):
    log = exact_log(30).rows(0, 300)
    reading, goal = log.reading.copy(), log.goal.copy()
    reading[198:] += 5 * TICK  # the forecast of row 200 is made at row 197,
    goal[200:] += 50 * TICK  # and may know the goals up to row 199
    controller = Recipe.of(f"replay+{observer}").controller(as_records(TOLD), 1 / 30)
    before, after = (
        forecast_errors(controller, make_replay_batches(TOLD, [each])[0]) + each.reading[3:]
        for each in (log, replace(log, reading=reading, goal=goal))
    )
    assert len(before) == 297
    assert after[:198] == pytest.approx(before[:198], abs=1e-12)
    assert after[198] != pytest.approx(before[198], abs=1e-4)


def test_a_joint_that_ignores_its_goal_is_left_out(cli, tmp_path):
    log = exact_log(30).rows(0, 600)
    log = write(
        replace(log, reading=log.reading * [1, 1, 1, 1, 0] + [0, 0, 0, 0, 652 * TICK]),
        tmp_path / "a.csv",
    )
    _, output, notes = cli("replay", log, "--constants", "so101", "--json")
    assert "wrist_roll never follows its goal" in notes
    assert json.loads(output)["free_run_rms_mrad"] < 2


def test_tuning_on_a_log_improves_the_filters_forecast_of_it(cli, tmp_path):
    log, file = write(exact_log(30).rows(0, 600), tmp_path / "a.csv"), tmp_path / "tuned.toml"
    told = "--constants", "sticky"
    assert cli("tune", "--logs", log, *told, "--trials", 30, "--out", file)[0] == 0
    before, after = (
        json.loads(cli("replay", log, *told, "--json", *more)[1])["forecast_rms_mrad"]
        for more in ((), ("--settings", file))
    )
    assert after["kalman"] < 0.97 * before["kalman"]
    assert after["ekf"] == before["ekf"]


def test_training_on_a_log_beats_the_ekfs_forecast_of_it_and_serves_its_rate(
    cli, tmp_path, quick_validation
):
    log, config = write(exact_log(40), tmp_path / "log.csv"), tmp_path / "c.toml"
    replay = "replay", log, "--constants", "sticky", "--json"
    config.write_text("log_share = 0.8\narms = 12\nupdates = 100")
    train = "train", "--config", config, "--logs", log, "--out", tmp_path / "run"
    assert "needs --constants" in cli(*train)[2]
    assert cli(*train, "--constants", "sticky")[0] == 0
    assert Checkpoint.find(str(tmp_path / "run")).design.rates_hz == [30, 40]
    run = str(tmp_path / "run" / "resume.safetensors")
    forecasts = json.loads(cli(*replay, "--observer", run)[1])["forecast_rms_mrad"]
    assert forecasts[run] < 0.9 * forecasts["ekf"]
    elsewhere = "replay", write(exact_log(60).rows(0, 300), tmp_path / "60.csv"), *replay[2:]
    assert "trained for a rate of 30, 40 Hz" in cli(*elsewhere, "--observer", run)[2]


def test_the_network_forecasts_a_real_arm_better_than_the_filters(public_data):
    fitted = Tuned.read(SHIPPED / "replay+ekf_sage_50hz.toml").constants
    figures = score_logs(read_logs(public_data / "sage" / "check").segments, fitted)
    print(figures["free_run_rms_mrad"], figures["forecast_rms_mrad"])
    forecasts = figures["forecast_rms_mrad"]
    assert figures["free_run_rms_mrad"] < 3.3
    assert forecasts["learned"] < min(forecasts["kalman"], forecasts["ekf"]) / 1.1

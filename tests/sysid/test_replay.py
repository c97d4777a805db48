import json
from dataclasses import replace

import numpy as np
import pytest

from subtick.arm.constants import BUILT_IN
from subtick.arm.units import TICK
from subtick.controllers import make_replayer
from subtick.learned.checkpoint import Checkpoint
from subtick.logs import LogWriter, Segment
from subtick.sysid.excitation import excitation
from subtick.sysid.free_run import free_run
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
    before, after = (
        forecast_errors(make_replayer(observer, TOLD, 30), make_replay_batches(TOLD, [each])[0])
        + each.reading[3:]
        for each in (log, replace(log, reading=reading, goal=goal))
    )
    assert len(before) == 297
    assert after[:198] == pytest.approx(before[:198], abs=1e-12)
    assert after[198] != pytest.approx(before[198], abs=1e-4)


def test_training_on_a_log_improves_its_forecast_and_serves_its_rate(cli, tmp_path):
    log, config = write(exact_log(40), tmp_path / "log.csv"), tmp_path / "c.toml"
    replay = "replay", log, "--constants", "sticky", "--json"
    assert "learned is left out" in cli(*replay)[2]
    config.write_text("log_share = 0.8\narms = 12\nupdates = 100")
    train = "train", "--config", config, "--logs", log, "--out", tmp_path / "run"
    assert "needs --constants" in cli(*train)[2]
    assert cli(*train, "--constants", "sticky")[0] == 0
    assert Checkpoint.find(str(tmp_path / "run")).design.rates_hz == [30, 40]
    forecasts = json.loads(cli(*replay, "--observer", tmp_path / "run")[1])["forecast_rms_mrad"]
    assert forecasts[str(tmp_path / "run")] < 0.9 * forecasts["ekf"]


def test_the_network_forecasts_a_real_arm_better_than_the_filters(cli, tmp_path, public_data):
    arm = tmp_path / "arm.toml"
    assert cli("fit", public_data / "sage" / "fit", "--out", arm)[0] == 0
    figures = json.loads(
        cli("replay", public_data / "sage" / "check", "--constants", arm, "--json")[1]
    )
    print(figures["free_run_rms_mrad"], figures["forecast_rms_mrad"])
    forecasts = figures["forecast_rms_mrad"]
    assert figures["free_run_rms_mrad"] < 3.3
    assert forecasts["learned"] < min(forecasts["kalman"], forecasts["ekf"]) / 1.1

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from subtick.arm.units import JOINT_NAMES, TICK, to_ticks
from subtick.errors import InputError
from subtick.logs import Calibration, load_calibration, read_logs, read_targets
from subtick.logs.checks import WATERMARK_TICKS

LOW, HIGH = np.array([798, 842, 859, 872, 0]), np.array([3477, 3219, 3065, 3233, 4095])
MID, ZERO = (LOW + HIGH) / 2, (LOW + HIGH) // 2


def degrees(raw):
    return (raw - MID) * 360 / 4095


def norm(raw):
    return (raw - LOW) / (HIGH - LOW) * 200 - 100


def motors(low=LOW, high=HIGH, drive_mode=(0,) * 5):
    rows = zip(JOINT_NAMES, low, high, drive_mode, strict=True)
    return {n: {"range_min": int(a), "range_max": int(b), "drive_mode": d} for n, a, b, d in rows}


def ticks_of(recording):
    goal, reading = zip(*((each.goal, each.reading) for each in recording.segments), strict=True)
    return to_ticks(np.concatenate(goal)), to_ticks(np.concatenate(reading))


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize(
    ("said", "convert"),
    [
        ("signed ticks", lambda ticks: ticks),
        ("radians,", lambda ticks: (ticks * TICK).round(4)),
        ("radians from LeRobot", lambda ticks: np.radians(degrees(ticks + ZERO))),
        ("LeRobot's degrees", lambda ticks: degrees(ticks + ZERO).astype(np.float32)),
        ("unit: degrees", lambda ticks: ticks * 360 / 4096),
        ("2679, 2377, 2206, 2361, 4095", lambda ticks: norm(ticks + ZERO).astype(np.float32)),
    ],
)
def test_every_unit_gives_the_same_ticks(tmp_path, motion, as_frame, said, convert, calibrated):
    as_frame(*map(convert, motion)).to_csv(tmp_path / "log.csv", index=False)
    calibration = Calibration.from_motors(motors()) if calibrated else None
    recording = read_logs(tmp_path / "log.csv", calibration=calibration)
    assert np.array_equal(ticks_of(recording), motion)
    assert said in recording.notes[0]


def test_raw_ticks_take_their_zero_from_the_calibration(tmp_path, motion, as_frame):
    as_frame(*(each + ZERO for each in motion)).to_parquet(log := tmp_path / "log.parquet")
    (tmp_path / "arm.json").write_text(json.dumps(motors()))
    assert np.array_equal(ticks_of(read_logs(log, calibration=tmp_path / "arm.json")), motion)
    assert np.array_equal(ticks_of(read_logs(log)), np.array(motion) + ZERO - 2047)


def test_goals_between_ticks_are_truncated_as_lerobot_does(dataset, motion):
    root = dataset(degrees(motion[0] + ZERO + 0.7), degrees(motion[1] + ZERO))
    assert np.array_equal(ticks_of(read_logs(root)), motion)


@pytest.mark.parametrize("version", ["v2.0", "v2.1", "v3.0"])
def test_dataset_versions(dataset, motion, version):
    style = {} if version == "v3.0" else {"prefixes": ("main_",), "suffix": ""}
    root = dataset(*(norm(each + ZERO) for each in motion), version, **style)
    assert np.array_equal(ticks_of(read_logs(root)), motion)
    assert np.array_equal(ticks_of(read_logs(root / "data", episodes="1-2"))[1], motion[1][80:])
    with pytest.raises(InputError, match="choose from 0 to 2"):
        read_logs(root, episodes=[7])
    with pytest.raises(InputError, match="such as 0-19"):
        read_logs(root, episodes="2-1")


def test_two_arms_need_a_side(dataset, motion):
    both = (np.hstack([degrees(each + ZERO), degrees(ZERO - each)]) for each in motion)
    root = dataset(*both, prefixes=("left_", "right_"))
    assert np.array_equal(ticks_of(read_logs(root, side="right")), -np.array(motion))
    with pytest.raises(InputError, match="--side left"):
        read_logs(root)


def test_a_still_joint_does_not_hide_the_normalised_unit(dataset, motion):
    goal, reading = (np.where([1, 1, 1, 1, 0], each, 300) for each in motion)
    recording = read_logs(dataset(norm(goal + ZERO), norm(reading + ZERO)))
    assert np.array_equal(ticks_of(recording), (goal, reading))


def test_drive_mode_needs_the_calibration_and_a_foreign_one_is_refused(dataset, motion):
    sign = np.array([1, -1, 1, 1, 1])
    root = dataset(*(sign * norm(sign * each + ZERO) for each in motion))
    own = Calibration.from_motors(motors(drive_mode=(0, 1, 0, 0, 0)))
    assert np.array_equal(ticks_of(read_logs(root, calibration=own)), motion)
    with pytest.raises(InputError, match="not the ranges of this calibration"):
        read_logs(root, calibration=Calibration.from_motors(motors(low=LOW + 31)))


@pytest.mark.parametrize(("ahead", "which"), [(0, "same"), (1, "next")])
def test_a_copied_state_cannot_be_fitted_but_can_be_tracked(dataset, motion, ahead, which):
    state = degrees(motion[1] + ZERO)
    root = dataset(np.roll(state, -ahead, axis=0), state)
    with pytest.raises(InputError, match=f"copy of the {which} row's state"):
        read_logs(root)
    target = read_targets(root).paths[0].target
    assert target == pytest.approx(motion[1][ahead : 80 + ahead] * TICK, abs=1e-5)


def test_the_old_calibration_is_refused(tmp_path, dataset, motion, as_frame):
    old = [each * 360 / 4096 for each in motion]
    with pytest.raises(InputError, match="old calibration"):
        read_logs(dataset(*old, "v2.0"))
    as_frame(*(each + 135 for each in old)).to_csv(tmp_path / "log.csv")
    with pytest.raises(InputError, match="old calibration"):
        read_logs(tmp_path / "log.csv")
    (tmp_path / "old.json").write_text('{"homing_offset": [0], "motor_names": ["shoulder_pan"]}')
    with pytest.raises(InputError, match="old calibration"):
        load_calibration(tmp_path / "old.json")


@pytest.mark.parametrize(
    ("unit", "convert", "within"),
    [
        ("rad", lambda ticks: (ticks * TICK).round(3), 1),
        ("deg", lambda ticks: (ticks * 360 / 4096).round(), 7),
    ],
)
def test_an_ambiguous_unit_takes_the_option(tmp_path, motion, as_frame, unit, convert, within):
    as_frame(*map(convert, motion)).to_csv(log := tmp_path / "log.csv")
    with pytest.raises(InputError, match=r"ambiguous.*--unit"):
        read_logs(log)
    assert np.abs(np.array(ticks_of(read_logs(log, unit=unit))) - motion).max() <= within


def test_a_unit_that_the_grid_contradicts_is_refused(dataset, motion):
    with pytest.raises(InputError, match="in LeRobot's degrees, not in rad"):
        read_logs(dataset(*(degrees(each + ZERO) for each in motion)), unit="rad")


@given(st.integers(0, 1700), st.integers(2300, 4095), st.integers(0, 1), st.booleans())
def test_every_goal_survives_lerobots_float32_and_truncation(low, high, drive_mode, in_degrees):
    calibration = Calibration.from_motors(motors([low] * 5, [high] * 5, [drive_mode] * 5))
    unit, sign, mid = "deg" if in_degrees else "norm", 1 - 2 * drive_mode, (low + high) / 2
    raw = np.repeat(np.arange(low, high + 1)[:, None], 5, axis=1)
    read = (raw - mid) * 360 / 4095 if in_degrees else sign * (raw - mid) / (high - low) * 200
    ticks = calibration.to_ticks(read.astype(np.float32), unit)
    assert np.array_equal([ticks.min(axis=0), ticks.max(axis=0)], calibration.tick_range)

    action = calibration.from_ticks(ticks, unit).astype(np.float32).astype(float)
    bounded = np.clip(sign * action, -100, 100)
    sent = action * 4095 / 360 + mid if in_degrees else (bounded + 100) / 200 * (high - low) + low
    assert np.array_equal(sent.astype(int), raw)
    assert np.array_equal(calibration.goal_to_ticks(action, unit), ticks)


def test_public_recordings(public_data):
    sage = read_logs(public_data / "sage/fit")
    assert [round(1 / each.dt, 2) for each in sage.segments] == [49.85] * 8
    calibration = load_calibration(public_data / "calibrations/lerobot-v3-right-arm.json")
    _, reading = ticks_of(read_logs(public_data / "lerobot-v3", side="right"))
    assert len(reading) == 35_144
    # The elbow travels from stop to stop, which is what the calibration recorded.
    travel = [reading[:, 2].min(), reading[:, 2].max()]
    assert travel == pytest.approx(calibration.tick_range[:, 2], abs=10)


def test_a_dataset_as_a_download_leaves_it(dataset, motion, tmp_path):
    root = dataset(*(each * 360 / 4095 for each in motion))
    expected = read_logs(root).segments[0].reading
    (root / "data").rename(tmp_path / "blobs")
    (root / "data").symlink_to(tmp_path / "blobs")
    assert np.array_equal(read_logs(root).segments[0].reading, expected)

    (file,) = (tmp_path / "blobs").rglob("*.parquet")
    with pytest.raises(InputError, match=r"meta.info\.json is missing"):
        read_logs(file)
    file.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    with pytest.raises(InputError, match="git lfs pull"):
        read_logs(root)


def test_a_copied_state_is_named_before_its_unit_is_asked_for(dataset):
    state = np.random.default_rng(0).normal(0, 9, (240, 5))
    with pytest.raises(InputError, match="copy"):
        read_logs(dataset(state, state))


@pytest.mark.parametrize("convert", [degrees, norm])
@pytest.mark.parametrize("bridged", [[0], [0, 2]])
def test_marked_episodes_are_left_out_and_the_others_read_as_ever(
    dataset, motion, convert, bridged
):
    marked = np.isin(np.arange(240) // 80, bridged)
    goal, reading = motion[0] + 0.995, motion[1] + WATERMARK_TICKS * marked[:, None]
    root = dataset(convert(goal + ZERO), convert(reading + ZERO))
    recording = read_logs(root)
    assert np.array_equal(ticks_of(recording), np.array(motion)[:, ~marked])
    assert f"left out {len(bridged)} episodes" in recording.notes[-1]
    assert len(read_targets(root).paths) == 3


@pytest.mark.parametrize("command", [["fit"], ["replay", "--constants", "lerobot"]])
def test_a_dataset_that_names_a_mode_has_targets_and_no_goals(
    cli, dataset, motion, command, monkeypatch
):
    root = dataset(*(degrees(each + ZERO) for each in motion))
    monkeypatch.chdir(root.parent)
    info = json.loads((root / "meta/info.json").read_text())
    info["robot_type"] = "so_follower+subtick_target"
    (root / "meta/info.json").write_text(json.dumps(info))
    status, _, message = cli(*command, root)
    assert (status, "recorded through subtick's bridge" in message) == (2, True)
    assert len(read_targets(root).paths) == 3

import resource

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subtick.arm.units import JOINT_NAMES, TICK, to_ticks
from subtick.errors import InputError
from subtick.logs import LogWriter, read_logs, read_targets, write_goals


@pytest.fixture(scope="module")
def text(motion, as_frame):
    return as_frame(*(each * TICK for each in motion)).to_csv(index=False, float_format="%.6f")


@pytest.fixture
def read(tmp_path):
    def read(content):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / "log.csv").write_bytes(text.encode())
        return read_logs(tmp_path / "log.csv")

    return read


def decimal_commas(text):
    header, rows = text.replace(",", ";").split("\n", 1)
    return f"{header}\n{rows.replace('.', ',')}"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", "\t").upper(),
        lambda text: text.replace(",", " , "),
        lambda text: "Log of shoulder_pan, Monday\n\n" + text.replace("\n", "\n,,,\n\n", 3),
        lambda text: text.replace("\n", ",\n").replace("time", "Time (s)"),
        lambda text: "\n".join(text.splitlines()[:1] + text.splitlines()[:0:-1]),
        lambda text: text + "8.0,0.1,0.",
        decimal_commas,
    ],
)
def test_files_as_people_save_them(read, text, motion, save):
    (segment,) = read(save(text)).segments
    assert np.array_equal(to_ticks([segment.goal, segment.reading]), motion)
    assert segment.dt == pytest.approx(1 / 30, rel=1e-5)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: "", "is empty"),
        (lambda text: "a,b\n1,2\n", "no header that names the joints"),
        (lambda text: text.splitlines()[0], "no rows"),
        (lambda text: "\n".join(text.splitlines()[:9]), "longer log"),
        (lambda text: text.replace("elbow_flex.pos", "elbow"), "no column elbow_flex.pos"),
        (lambda text: text.replace("wrist_roll.goal", "TIME"), "time more than once"),
        (lambda text: text.replace("\n0.100000,", "\n0.1,oops"), "line 5: shoulder_pan.goal is"),
        (lambda text: text.replace("\n0.100000,", "\n0,1,"), "line 5: more cells"),
        (
            lambda text: text.replace("\n", ",2\n").replace("pos,2", "pos,subtick_log_version"),
            "upg",
        ),
    ],
)
def test_bad_files_name_the_cause(read, text, spoil, cause):
    with pytest.raises(InputError, match=cause):
        read(spoil(text))


@given(st.integers(0, 3000), st.integers(0, 12), st.text(max_size=6))
def test_damage_never_ends_in_a_traceback(tmp_path_factory, text, at, length, junk):
    log = tmp_path_factory.mktemp("damage") / "log.csv"
    log.write_text(text[:at] + junk + text[at + length :], encoding="utf-8")
    try:
        segments = read_logs(log).segments
    except InputError:
        return
    assert all(np.isfinite([each.goal, each.reading]).all() for each in segments)


def test_a_cut_parquet_file_and_milliseconds(tmp_path, read, motion, as_frame):
    as_frame(*motion).to_parquet(log := tmp_path / "log.parquet")
    log.write_bytes(log.read_bytes()[:-50])
    with pytest.raises(InputError, match="not a whole Parquet file"):
        read_logs(log)
    with pytest.raises(InputError, match="must be in seconds"):
        read(as_frame(*motion, time=np.arange(240) * 33))


def test_a_folder_may_mix_units_and_hold_other_tables(tmp_path, text, motion, as_frame):
    (tmp_path / "a.csv").write_text(text)
    as_frame(*motion).to_parquet(tmp_path / "b.parquet")
    (tmp_path / "scores.csv").write_text("a,b\n1,2\n")
    recording = read_logs([tmp_path, tmp_path / "a.csv"])
    assert np.array_equal(to_ticks([each.reading for each in recording.segments]), [motion[1]] * 2)
    assert "scores.csv" in recording.notes[0]


def test_a_long_gap_cuts_and_a_short_one_is_bridged(read, motion, as_frame):
    first, second = read(as_frame(*motion).drop([20, 21, *range(100, 130)])).segments
    assert np.flatnonzero(~first.measured).tolist() == [20, 21]
    assert np.abs(to_ticks(first.reading) - motion[1][:100]).max() <= 2
    assert np.array_equal(to_ticks(first.goal[19:23]), motion[0][[19, 19, 19, 22]])
    assert np.array_equal(to_ticks(second.reading), motion[1][130:])


@pytest.mark.parametrize(
    ("rate", "jitter", "dt"), [(30, 0.2, 1 / 30), (500, 0, 0.01), (10, 0, 0.05)]
)
def test_other_clocks_are_resampled_to_a_control_rate(read, as_frame, rate, jitter, dt):
    time = (np.arange(9 * rate) + np.random.default_rng(0).uniform(0, 2 * jitter, 9 * rate)) / rate
    time -= time[0]
    wave = np.rint(500 * np.sin(time))[:, None] * np.ones(5)
    (segment,) = read(as_frame(wave + 9, wave, time)).segments
    assert segment.dt == pytest.approx(dt, rel=0.01)
    truth = 500 * np.sin(np.arange(len(segment.goal)) * segment.dt)
    assert np.abs(segment.reading[:, 0] / TICK - truth).max() < 1.5


def test_wrap_around_is_undone(read, motion, as_frame):
    turned = np.array(motion) + np.array([0, 0, 0, 0, 1800])
    (segment,) = read(as_frame(*((turned + 2047) % 4096))).segments
    assert np.array_equal(to_ticks([segment.goal, segment.reading]), turned)


def test_the_writer_streams_and_never_overwrites(tmp_path, motion):
    log = tmp_path / "run.csv"
    with LogWriter(log, ["controller"]) as writer:
        for step, (goal, reading) in enumerate(zip(*motion, strict=True)):
            writer.write(step / 30, goal * TICK, None if step == 50 else reading * TICK, ["=x"])
        (segment,) = read_logs(log).segments
    assert np.flatnonzero(~segment.measured).tolist() == [50]
    assert np.array_equal(to_ticks(segment.goal), motion[0])
    assert log.read_text().endswith(",'=x,1\n")
    with pytest.raises(InputError, match="exists; move it"):
        LogWriter(log)


def test_a_full_disk_leaves_whole_rows(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with LogWriter(log := tmp_path / "run.csv") as writer:
        writer.write(0, np.zeros(5), np.zeros(5))
        before = log.read_bytes()
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 10, limits[1]))
        try:
            with pytest.raises(OSError, match=r"run\.csv"):
                writer.write(1, np.zeros(5), np.zeros(5))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert log.read_bytes() == before


def test_goals_alone_are_targets_but_not_a_recording(tmp_path, motion):
    write_goals(tmp_path / "path.csv", 1 / 30, motion[0] * 1e-3)
    assert read_targets(tmp_path / "path.csv").paths[0].target == pytest.approx(motion[0] * 1e-3)
    with pytest.raises(InputError, match=r"no JOINT\.pos"):
        read_logs(tmp_path / "path.csv")


def test_other_peoples_columns_and_units_give_the_same_log(tmp_path, motion):
    goal, reading = motion
    columns = {"Stamp": np.arange(len(goal)) * 1000 / 30}
    columns |= {f"cmd_{j}": goal[:, j % 5] * TICK for j in range(6)}
    columns |= {f"Enc[{j}]": np.degrees(reading[:, j % 5] * TICK) for j in range(6)}
    pd.DataFrame(columns).to_csv(tmp_path / "theirs.csv", sep=";", index=False)
    (tmp_path / "other.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=r"no header that names the joints.*--columns"):
        read_logs(tmp_path)
    mapping = {"columns": "time_ms=stamp,goal=cmd_*,reading=enc[*]"}
    with pytest.raises(InputError, match=r"different units.*--goal-unit"):
        read_logs(tmp_path, **mapping)
    (segment,) = read_logs(tmp_path, **mapping, unit="deg", goal_unit="rad").segments
    assert np.abs(np.array([segment.goal, segment.reading]) / TICK - motion).max() < 1
    assert segment.dt == pytest.approx(1 / 30)


def labelled(motion, labels, goal_order, reading_order):
    """A log whose joints and gripper have these `labels`, with its columns in these orders."""
    goal, reading = (np.column_stack([each, each[:, 0] // 2]) for each in motion)
    columns = {f"cmd_{labels[j]}": goal[:, j] for j in goal_order}
    columns |= {f"enc_{labels[j]}": reading[:, j] for j in reading_order}
    return pd.DataFrame({"time": np.arange(len(goal)) / 30} | columns)


@pytest.mark.parametrize(
    "labels",
    ["123456", "012345", "abcdef", range(8, 14), [*"12345", "gripper"], [*JOINT_NAMES, "jaw"]],
)
@given(goal_order=st.permutations(range(6)), reading_order=st.permutations(range(5)))
@settings(max_examples=5)
def test_numbered_columns_may_come_in_any_order(
    tmp_path_factory, motion, labels, goal_order, reading_order
):
    file = tmp_path_factory.mktemp("log") / "log.csv"
    labelled(motion, labels, goal_order, reading_order).to_csv(file)
    (segment,) = read_logs(file, columns="goal=cmd_*,reading=enc_*").segments
    assert np.array_equal(to_ticks([segment.goal, segment.reading]), motion)


WORDS = "base", "shoulder", "elbow", "wrist", "roll", "jaw"


@pytest.mark.parametrize(
    ("labels", "goal_order", "reading_order"),
    [
        (WORDS, [0, 2, 4, 1, 3], [0, 2, 4, 1, 3]),  # by the alphabet
        (WORDS, [0, 1, 2, 3, 4], [0, 3, 2, 1, 4]),
        ("123456", [0, 1, 3, 4, 5], [0, 1, 3, 4, 5]),
    ],
)
def test_columns_in_a_doubtful_order_are_refused(
    tmp_path, motion, labels, goal_order, reading_order
):
    file, mapping = tmp_path / "log.csv", "goal=cmd_*,reading=enc_*"
    labelled(motion, labels, range(6), range(6)).to_csv(file)
    assert np.array_equal(to_ticks(read_logs(file, columns=mapping).segments[0].goal), motion[0])
    labelled(motion, labels, goal_order, reading_order).to_csv(file)
    with pytest.raises(InputError, match="cannot tell the joint"):
        read_logs(file, columns=mapping)


def test_a_log_states_its_registers_and_may_hold_load_and_temperature(read, motion, as_frame):
    more = {"elbow_flex.load": -120, "elbow_flex.temperature": None}
    stiff = read(as_frame(*motion).assign(p_gain=32, acceleration=0, **more))
    plain = read(as_frame(*motion).assign(acceleration=254))
    assert [(each.p_gain, each.goal_profile) for each in (stiff, plain)] == [
        (32, False),
        (16, True),
    ]
    assert np.array_equal(stiff.segments[0].reading, plain.segments[0].reading)

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread
from rich.console import Console

from subtick.arm.units import TICK
from subtick.study import results, shift
from subtick.study.history import ASKED, InverseNet, Log, drive
from subtick.study.rows import ONE_EPISODE, QUICK, Row


@pytest.fixture(scope="module")
def study():
    return results.run_study(QUICK)


@pytest.fixture
def study_cli(cli, study, monkeypatch):
    monkeypatch.setattr(results, "run_study", lambda size, _: {QUICK: study}[size])
    return lambda *args: cli("study", "--quick", *args)


def test_every_figure_is_within_its_range(study):
    assert [row for row in study.rows if row.verdict == "MISSED"] == []
    assert sum(row.verdict == "ok" for row in study.rows) == 17


def test_rounding_meets_its_closed_forms(study):
    ours = {row.name: row.ours for row in study.rows}
    assert ours["reading"] == pytest.approx(1e3 * TICK / 12**0.5, rel=0.005)
    assert ours["blend"] == pytest.approx(1e3 * TICK / 24**0.5, rel=0.005)
    assert ours["accel_30hz"] == pytest.approx(TICK * 30**2)


def test_history_helps_offline_and_fails_in_closed_loop(study):
    ours = {row.name: row.ours for row in study.rows}
    assert ours["history_offline"] < 0.6
    assert ours["history_closed_loop"] > 20
    assert "Not amplified noise" in shift.conclusion(study.outcomes)
    assert "closed loop cures it" in shift.conclusion(study.outcomes)


@pytest.mark.parametrize(
    ("recipe", "change", "words"),
    [
        (shift.SERIES, {"rounded_mrad": [1]}, "did not fail"),
        (shift.SERIES, {"perfect_mrad": [1]}, "Amplified noise"),
        (shift.CLOSED, {"rounded_mrad": [99]}, "does not cure"),
        (shift.PERFECT, {"perfect_mrad": [99]}, "fails without rounding"),
    ],
)
def test_the_conclusion_follows_the_data(study, recipe, change, words):
    other = study.outcomes | {recipe: replace(study.outcomes[recipe], **change)}
    assert words in shift.conclusion(other)
    assert words not in shift.conclusion(study.outcomes)


@given(
    series=st.floats(0.1, 100), off=st.floats(-0.5, 0.5).filter(lambda x: abs(abs(x) - 0.1) > 1e-6)
)
def test_a_row_is_ok_only_within_its_share(series, off):
    row = Row.near("name", "figure", series, series * (1 + off), 0.1)
    assert row.verdict == ("ok" if abs(off) < 0.1 else "MISSED")


def test_a_nan_is_a_miss():
    assert Row("name", "figure", "1", float("nan"), high=2).verdict == "MISSED"


@pytest.mark.parametrize("rounded", [True, False])
def test_a_log_holds_the_moves_that_were_made(rounded):
    log = drive(None, ONE_EPISODE.test_episodes(), rounded, dither_ticks=3)
    ticks = log.inputs.reshape(-1, 5, log.inputs.shape[1]) / TICK
    np.testing.assert_allclose(ticks[:-1, :, ASKED], ticks[1:, :, ASKED + 1])
    assert np.allclose(ticks[..., ASKED], np.rint(ticks[..., ASKED])) == rounded


@pytest.mark.parametrize("history", [True, False])
def test_only_the_network_with_history_reads_past_goals(history):
    inputs = np.random.default_rng(0).normal(size=(2000, 15))
    inputs[:, 0] = 1  # the column of a joint
    offsets = np.abs(inputs[:, -1])
    net = InverseNet([Log(inputs, offsets, offsets)], history, updates=150, seed=0)
    assert (np.std(net(inputs) - offsets) < 0.2 * offsets.std()) == history


def test_json_stands_alone_and_out_holds_the_plots(study_cli, tmp_path):
    status, out, _ = study_cli("--json", "--out", tmp_path / "new")
    assert status == 0
    assert json.loads(out) == json.loads((tmp_path / "new" / "study.json").read_text())
    assert {row["verdict"] for row in json.loads(out)["figures"]} == {"ok", "reported"}
    pictures = [imread(path) for path in (tmp_path / "new").glob("*.png")]
    assert len(pictures) == 5
    assert all(np.ptp(picture[..., :3], axis=2).max() > 0.5 for picture in pictures)  # in colour


def test_the_tables_fit_80_columns_with_a_line_a_figure(study):
    console = Console(width=80, record=True)
    console.print(study.as_tables())
    text = console.export_text()
    assert all(row.figure in text for row in study.rows)
    assert "Cornier" in text


def test_an_out_that_is_a_file_is_refused_and_kept(study_cli, tmp_path):
    (tmp_path / "taken").write_text("mine")
    status, out, err = study_cli("--out", tmp_path / "taken")
    assert (status, out, (tmp_path / "taken").read_text()) == (2, "", "mine")
    assert "taken" in err

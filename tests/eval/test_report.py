import csv
import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from subtick import InputError, Results, evaluate
from subtick.charts import extremes, short_names
from subtick.eval.report.folder import write_report
from subtick.eval.standings import Standings
from subtick.logs import TargetPath

FILES = ["results.json", "results.csv", "errors.png", "report.html"]
AWKWARD = [
    '=HYPERLINK("x")',
    '<script>alert(1)</script>"><b>',
    r"mpc+runs/$\frac{a$ {{ 7 * 7 }}",
    "_mine:Planner+观测器",
    *(f"mpc+/home/me/{run}/{'long' * 40}/observer.safetensors" for run in range(8)),
]


class Page(HTMLParser):
    """The tags, the texts and the table rows of report.html."""

    def __init__(self, folder):
        super().__init__()
        self.tags, self.texts, self.rows = [], [], [[]]
        self.source = (folder / "report.html").read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])

    def handle_endtag(self, tag):
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, data):
        if data.strip():
            self.texts.append(data.strip())
            self.rows[-1].append(data.strip())


def read_csv(folder):
    with (folder / "results.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def results():
    return evaluate(("direct", "mpca", "inv"), ("drift", "load"), 4, seed=3, seeds=2, engine="fast")


@pytest.fixture(scope="module")
def folder(results, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    assert write_report(results, out) == [out / name for name in FILES]
    return out


def test_the_json_and_the_csv_hold_the_scores_unrounded(results, folder):
    document = json.loads((folder / "results.json").read_text())
    assert document == json.loads(json.dumps(results.as_json()))
    for row, figures in zip(read_csv(folder), document["results"], strict=True):
        assert (row["controller"], row["suite"]) == (figures["controller"], figures["suite"])
        assert (row["kind"], row["version"], row["against"]) == ("simulated", "2", "mpca")
        assert [float(row[f"ratio_{end}"]) for end in ("low", "high")] == figures["ratio_interval"]
        assert float(row["jitter_mrad"]) == figures["jitter_mrad"]
        assert float(row["wrist_flex_rms_mrad"]) == figures["joint_rms_mrad"]["wrist_flex"]
        assert float(row["reach_rms_mrad"]) == figures["family_rms_mrad"]["reach"]


def test_the_page_ranks_the_best_first_with_its_interval(results, folder):
    ranked = [row for row in Page(folder).rows if len(row) > 3 and re.match(r"[\d.]+–", row[3])]
    assert [row[1] for row in ranked] == ["mpca", "inv", "direct"] * 2
    figures = {(row["controller"], row["suite"]): row for row in results.rows}
    for row, suite in zip(ranked, ["drift"] * 3 + ["load"] * 3, strict=True):
        true = figures[row[1], suite]
        shown = [float(each) for each in (row[2], *row[3].split("–"))]
        assert shown == pytest.approx([true["rms_mrad"], *true["rms_interval"]], rel=0.006)


def test_the_page_stands_alone_and_says_that_it_is_simulated(folder):
    page = Page(folder)
    links = [a[key] for _, a in page.tags for key in ("href", "src") if key in a]
    ids = {f"#{a['id']}" for _, a in page.tags if "id" in a}
    assert {link for link in links if not link.startswith("data:")} == ids
    assert not re.search(r"<script|url\(|@import|\bnan\b", re.sub('base64,[^"]*', "", page.source))
    assert "subtick benchmark (simulated)" in page.texts
    assert "not the tip accuracy of a real arm" in " ".join(page.source.split())


def test_the_episode_named_as_the_worst_is_the_one_drawn(results):
    standings = Standings(results)
    for standing in standings.suites["load"]:
        seed, episode = map(int, re.findall(r"\d+", standings.worst_episode(standing)))
        alone = evaluate(standing.name, "load", episode + 1, seed=seed, engine="fast")
        assert np.allclose(alone.entries[0].worst.angle, standing.entry.worst.angle)


def test_the_headline_plots_each_rms_beside_its_name(results):
    figure = results.plot()
    names = {each.get_position()[1]: each.get_text() for each in figure.axes[0].get_yticklabels()}
    drawn = {
        (names[line.get_ydata()[0]], ax.get_title("left")): line.get_xdata()[0]
        for ax in figure.axes[:2]
        for line in ax.lines
        if line.get_marker() == "o"
    }
    assert drawn == {
        (each.controller, each.suite): each.scores.rms_mrad for each in results.entries
    }


@pytest.mark.filterwarnings("error")
def test_twelve_awkward_names_stay_text(results, tmp_path):
    entries = [
        replace(results.entries[n % 6], controller=name, suite=suite)
        for suite in ("drift", "load")
        for n, name in enumerate(AWKWARD)
    ]
    bench = replace(
        results.conditions, controllers=AWKWARD, against=AWKWARD[1], constants="@a\udcff"
    )
    with matplotlib.rc_context({"text.usetex": True}):  # as in many a researcher's matplotlibrc
        write_report(Results(bench, entries), tmp_path)
    page, rows = Page(tmp_path), read_csv(tmp_path)
    assert set(AWKWARD) <= set(page.texts)
    assert "<script" not in page.source
    assert [row["controller"] for row in rows[:12]] == [f"'{AWKWARD[0]}", *AWKWARD[1:]]
    assert rows[0]["constants"] == r"'@a\udcff"


@pytest.mark.filterwarnings("error")
def test_one_controller_on_one_episode_has_no_interval(cli, tmp_path):
    options = "--controllers direct --suites nominal --episodes 1 --engine fast --json"
    status, out, _ = cli("bench", *options.split(), "--out", tmp_path / "new" / "folder")
    tmp_path /= "new/folder"
    assert (status, json.loads(out)) == (0, json.loads((tmp_path / "results.json").read_text()))
    assert "One episode gives no interval" in Page(tmp_path).source
    assert read_csv(tmp_path)[0]["rms_mrad_low"] == ""
    with Image.open(tmp_path / "errors.png") as image:
        assert image.width == 1500


@pytest.mark.filterwarnings("error")
def test_recorded_paths_of_unequal_length(folder, tmp_path):
    swing = 0.5 * np.sin(np.arange(1500) / 10)[:, None] * np.ones(5)
    paths = [TargetPath("still", 1 / 30, np.zeros((2, 5))), TargetPath("<i>$a", 1 / 30, swing)]
    write_report(evaluate("direct", "drift", engine="fast", paths=paths), tmp_path)
    page, (row,) = Page(tmp_path), read_csv(tmp_path)
    assert any("episode 1 (<i>$a)" in text for text in page.texts)
    assert "Error by joint" in page.texts
    assert (row["hold_rms_mrad"], row["recorded_paths"]) == ("", "2")
    assert list(row) == list(read_csv(folder)[0])


@pytest.mark.filterwarnings("error")
def test_a_policy_has_no_estimate_to_show(tmp_path):
    evaluate({"zero": lambda seen: np.zeros(5)}, "load", 2, engine="fast").save(tmp_path)
    assert not any(re.search(r"\bnan\b|None", text) for text in Page(tmp_path).texts)
    assert read_csv(tmp_path)[0]["estimate_rms_mrad"] == ""


def test_a_report_keeps_an_earlier_one_and_leaves_other_files(results, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write_report(results, tmp_path)
    write_report(replace(results, conditions=replace(results.conditions, against="inv")), tmp_path)
    assert read_csv(tmp_path)[0]["against"] == "inv"
    earlier = {name.replace(".", ".earlier-1.") for name in FILES}
    assert {path.name for path in tmp_path.iterdir()} == {*FILES, *earlier, "notes.txt"}


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_not_a_reports_stops_every_write(results, tmp_path, name):
    (tmp_path / name).write_text('{"version": 1, "results": []}')
    with pytest.raises(InputError, match=f"{name} exists and is not an earlier output"):
        write_report(results, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"version": 1, "results": []}']


def test_a_newer_report_is_kept(results, tmp_path):
    (tmp_path / "results.json").write_text(json.dumps(results.as_json() | {"version": 99}))
    write_report(results, tmp_path)
    assert json.loads((tmp_path / "results.earlier-1.json").read_text())["version"] == 99


@given(st.integers(1, 50_000), st.integers(0, 2**32))
def test_a_thinned_line_keeps_its_peaks(length, seed):
    values = np.random.default_rng(seed).normal(size=length)
    rows = extremes(values)
    assert len(rows) <= 1000
    assert {values.argmin(), values.argmax()} <= set(rows)


@given(st.lists(st.text(min_size=1), min_size=1, max_size=12, unique=True), st.integers(0, 40))
def test_short_names_fit_and_differ(middles, padding):
    labels = short_names([f"{'a' * padding}{each}{'z' * padding}" for each in middles]).values()
    assert len(set(labels)) == len(middles)
    assert all(len(label) <= 31 and label.isprintable() for label in labels)

"""report.html: one page with no script, which loads nothing."""

from dataclasses import dataclass

import jinja2
import numpy as np

from subtick.arm.units import JOINT_NAMES, JOINTS
from subtick.controllers import split_name
from subtick.eval.bench import FORMAT_VERSION
from subtick.eval.metrics import FAST_TARGET
from subtick.eval.report.charts import HEIGHT, WIDTH, Axis, Chart
from subtick.eval.report.standings import TICK_MRAD, Standing, Standings, figure_text, on_path
from subtick.rms import rms


@dataclass(frozen=True)
class Card:
    """A chart of one controller and joint."""

    standing: Standing
    chart: Chart
    caption: str


def as_html(standings: Standings) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("subtick.eval.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = figure_text
    environment.globals.update(TICK_MRAD=TICK_MRAD, WIDTH=WIDTH, HEIGHT=HEIGHT)
    suites = standings.suites
    rows = [each.figures for ranking in suites.values() for each in ranking]
    return environment.get_template("page.html").render(
        standings=standings,
        bench=standings.bench,
        version=FORMAT_VERSION,
        fast_target=FAST_TARGET,
        oracle=any(split_name(name)[1] == "oracle" for name in standings.names),
        rms_axis=Axis.logarithmic([*standings.rms_ends, TICK_MRAD]),
        jitter_axis=Axis.linear([row["jitter_mrad"] for row in rows]),
        time_axis=Axis.logarithmic([row["step_us"] for row in rows]),
        worst={suite: [_worst(each, standings) for each in suites[suite]] for suite in suites},
        disturbances={suite: _disturbances(suites[suite]) for suite in suites},
    )


def _worst(standing: Standing, standings: Standings) -> Card:
    """The errors of a controller's worst episode, with its worst joint in front."""
    trace, scores = standing.entry.worst, standing.entry.scores
    joint = int(scores.joint_squares[scores.squares.argmax()].argmax())
    time, error = on_path(trace, trace.angle - trace.target)
    read = on_path(trace, trace.reading - trace.target)[1][:, joint]
    lines = [("faint", error[:, j]) for j in range(JOINTS) if j != joint]
    lines += [("dots", read), ("own", error[:, joint])]
    chart = Chart.of(time, lines, np.r_[error.ravel(), read, -TICK_MRAD, TICK_MRAD])
    worst_mrad = figure_text(standing.figures["worst_episode_mrad"])
    caption = f"{worst_mrad} mrad RMS on {standings.worst_episode(standing)}; {JOINT_NAMES[joint]}"
    return Card(standing, chart, caption)


def _disturbances(ranking: list[Standing]) -> list[Card]:
    """Each estimate against the truth, on the joint with the largest disturbance."""
    first = ranking[0].entry.sample
    joint = int(np.square(on_path(first, first.true_w)[1]).sum(axis=0).argmax())
    cards = []
    for standing in ranking:
        trace = standing.entry.sample
        time, true = on_path(trace, trace.true_w)
        true, estimate = true[:, joint], on_path(trace, trace.w)[1][:, joint]
        chart = Chart.of(time, [("truth", true), ("own", estimate)], np.r_[true, estimate])
        missed = f"off by {figure_text(rms(estimate - true))}" if trace.w.any() else "not estimated"
        caption = f"{JOINT_NAMES[joint]}: truly {figure_text(rms(true))} mrad RMS, {missed}"
        cards.append(Card(standing, chart, caption))
    return cards

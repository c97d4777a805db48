"""report.html: one page with no script, which loads nothing."""

import base64
import math
from dataclasses import dataclass

import jinja2
import numpy as np
from matplotlib.axes import Axes

from subtick.arm.units import JOINT_NAMES, JOINTS
from subtick.arrays import Floats
from subtick.charts import BAND, Chart, extremes, figure_text, log_marks, style
from subtick.eval.metrics import FAST_TARGET
from subtick.eval.outcome import FORMAT_VERSION, Outcome
from subtick.eval.plots import log_y
from subtick.eval.standings import TICK_MRAD, Standing, Standings, on_path
from subtick.rms import rms

_MOST_GRID_LINES = 24


@dataclass(frozen=True)
class Card:
    """A chart with its caption."""

    standing: Standing | None
    caption: str
    picture: str  # a data URL


@style()
def as_html(results: Outcome, headline_png: bytes, drawing_png: bytes | None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("subtick.eval.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = figure_text
    standings = Standings(results)
    suites, errors = standings.suites, [*standings.rms_ends, TICK_MRAD]
    low, high = min(errors) / 1.5, max(errors) * 1.5
    return environment.get_template("page.html").render(
        standings=standings,
        bench=standings.bench,
        version=FORMAT_VERSION,
        fast_target=FAST_TARGET,
        TICK_MRAD=TICK_MRAD,
        oracle=any("+oracle" in name or "+true_" in name for name in standings.names),
        headline=_data_url("png", headline_png),
        drawing=drawing_png and _data_url("png", drawing_png),
        shade=lambda value: f"{math.log(min(max(value, low), high) / low, high / low):.0%}",
        costs={suite: (each, _costs(each, errors)) for suite, each in suites.items()},
        worst={suite: [_worst(each, standings) for each in suites[suite]] for suite in suites},
        disturbances={suite: _disturbances(suites[suite]) for suite in suites},
    )


def _data_url(kind: str, picture: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def _panel(height: float, across: str, up: str) -> tuple[Chart, Axes]:
    chart = Chart(5.2, height, layout=None)  # fixed margins take a third of the time
    ax = chart.add_axes((0.125, 0.47 / height, 0.86, 1 - 0.55 / height), xlabel=across, ylabel=up)
    return chart, ax


def _card(standing: Standing | None, caption: str, chart: Chart) -> Card:
    return Card(
        standing, caption, _data_url("svg+xml", chart.as_bytes("svg", metadata={"Date": None}))
    )


def _draw(ax: Axes, time: Floats, values: Floats, form: str = "-", **look: object) -> None:
    rows = extremes(np.nan_to_num(values))
    ax.plot(time[rows], values[rows], form, **look)  # type: ignore[arg-type]
    ax.margins(x=0)


def _costs(ranking: list[Standing], errors: list[float]) -> list[Card]:
    cards = []
    for figure, label in ("jitter_mrad", "goal jitter, mrad"), ("step_us", "time a step, µs"):
        chart, ax = _panel(3.2, label, "RMS error, mrad")
        ax.axhspan(0, TICK_MRAD, color=BAND, linewidth=0)
        for each in reversed(ranking):
            place = each.figures[figure], each.figures["rms_mrad"]
            ax.plot(*place, "o", color=each.colour, markersize=13, markeredgecolor="white")
            ax.text(
                *place, str(each.number), color="white", size=8, ha="center", va="center_baseline"
            )
        ax.margins(x=0.08)
        if figure == "step_us":
            ax.set_xscale("log")
            ax.set_xticks(marks := log_marks(*ax.get_xlim()), [f"{mark:g}" for mark in marks])
            ax.minorticks_off()
        log_y(ax, errors)
        cards.append(_card(None, f"RMS error against {label.partition(',')[0]}", chart))
    return cards


def _worst(standing: Standing, standings: Standings) -> Card:
    """The errors of a controller's worst episode, with its worst joint in front."""
    trace, scores, colour = standing.entry.worst, standing.entry.scores, standing.colour
    joint = int(scores.joint_squares[scores.squares.argmax()].argmax())
    time, error = on_path(trace, trace.angle - trace.target)
    chart, ax = _panel(2.1, "time, s", "mrad")
    for j in set(range(JOINTS)) - {joint}:
        _draw(ax, time, error[:, j], color=colour, linewidth=0.7, alpha=0.22)
    read = on_path(trace, trace.reading - trace.target)[1][:, joint]
    _draw(ax, time, read, ".", color="#1c2128", markersize=1.8, alpha=0.6)
    _draw(ax, time, error[:, joint], color=colour, linewidth=1.2)

    low, high = np.divide(ax.get_ylim(), TICK_MRAD)
    steps = (lead * 10**power for power in range(12) for lead in (1, 2, 5))
    apart = next(step for step in steps if high - low <= _MOST_GRID_LINES * step)
    grid = apart * TICK_MRAD * np.arange(math.ceil(low / apart), math.floor(high / apart) + 1)
    ax.hlines(grid, time[0], time[-1], color="#dfe3e9", linewidth=0.6, zorder=0)
    caption = (
        f"{figure_text(standing.figures['worst_episode_mrad'])} mrad RMS on "
        f"{standings.worst_episode(standing)}; {JOINT_NAMES[joint]}; "
        f"grid of {apart} tick{'s' * (apart > 1)}"
    )
    return _card(standing, caption, chart)


def _disturbances(ranking: list[Standing]) -> list[Card]:
    """Each estimate against the truth, on the joint with the largest disturbance."""
    traces = [(each, each.entry.traces[each.entry.sample]) for each in ranking]
    traces = [(each, trace) for each, trace in traces if np.isfinite(trace.w).all()]
    cards = []
    for standing, trace in traces:
        joint = int(np.square(traces[0][1].true_w).sum(axis=0).argmax())
        time, true = on_path(trace, trace.true_w)
        true, estimate = true[:, joint], on_path(trace, trace.w)[1][:, joint]
        chart, ax = _panel(2.1, "time, s", "mrad")
        _draw(ax, time, true, color="#b4bbc5", linewidth=1.5)
        _draw(ax, time, estimate, color=standing.colour, linewidth=1.2)
        missed = f"off by {figure_text(rms(estimate - true))}" if trace.w.any() else "not estimated"
        caption = f"{JOINT_NAMES[joint]}: truly {figure_text(rms(true))} mrad RMS, {missed}"
        cards.append(_card(standing, caption, chart))
    return cards

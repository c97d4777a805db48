"""The charts of a benchmark: errors by suite, against a factor, and along one episode."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from subtick.arm.units import JOINT_NAMES, JOINTS, MRAD
from subtick.charts import (
    BAND,
    GREY,
    Chart,
    colours,
    extremes,
    figure_text,
    log_marks,
    short_names,
    shorten,
    style,
)
from subtick.envs.suites import factor_unit
from subtick.eval.results import Results
from subtick.eval.standings import TICK_MRAD, Standing, Standings, on_path
from subtick.eval.trace import Trace

_SUITES_ACROSS = 4
_MARKERS = "osD^vP*Xh<>p"


@style()
def episode_chart(traces: dict[str, Trace]) -> Chart:
    """Each joint's error under several controllers on one episode, against the width of a tick."""
    figure, labels, colour = Chart(8, 7), short_names(list(traces)), colours(list(traces))
    paths, *axes = figure.subplots(1 + JOINTS, sharex=True)
    first = next(iter(traces.values()))
    paths.plot(first.time, first.target - first.target[0], color="0.4", linewidth=0.8)
    paths.set_ylabel("targets\nrad")
    for j, (joint, ax) in enumerate(zip(JOINT_NAMES, axes, strict=True)):
        lines = [ax.axhspan(-TICK_MRAD / 2, TICK_MRAD / 2, color=BAND)]
        for name, trace in traces.items():
            error = (trace.angle - trace.target)[:, j] / MRAD
            lines += ax.plot(trace.time, error, linewidth=1, color=colour[name])
        ax.set_ylabel(f"{joint}\nmrad")
        ax.set_ylim(np.array([-1, 1]) * np.abs(ax.get_ylim()).max())
    axes[-1].set_xlabel("time, s")
    figure.legend(lines, ["one tick", *labels.values()], loc="outside upper center", ncols=4)
    return figure


@style()
def factor_chart(results: Results) -> Chart:
    """RMS error against the varied factor, with a panel for each suite."""
    standings, how = Standings(results), results.conditions
    across = min(len(how.suites), 3)
    down, labels = -(-len(how.suites) // across), short_names(standings.names)
    figure = Chart(2.2 + 4.2 * across, 0.6 + 3.4 * down)
    axes = figure.subplots(down, across, sharey=True, squeeze=False)
    table = results.table.sort_values("value")
    for ax, suite in zip(axes.flat, how.suites, strict=False):
        lines = []
        for number, name in enumerate(standings.names):
            rows = table[(table["controller"] == name) & (table["suite"] == suite)]
            colour, marker = standings.colours[name], _MARKERS[number % len(_MARKERS)]
            lines += ax.plot(rows["value"], rows["rms_mrad"], marker=marker, color=colour, ms=4)
            interval = (rows[f"rms_mrad_{end}"].astype(float) for end in ("low", "high"))
            ax.fill_between(rows["value"], *interval, color=colour, alpha=0.15, linewidth=0)
        unit = factor_unit(str(how.factor))
        ax.set(title=shorten(suite, 40), xlabel=f"{how.factor}{', ' * bool(unit)}{unit}")
        log_y(ax, standings.rms_ends)
        ax.grid(axis="y")
    for ax in axes.flat[len(how.suites) :]:
        ax.remove()
    for ax in axes[:, 0]:
        ax.set_ylabel("RMS error, mrad (log scale)")
    figure.legend(lines[::-1], list(labels.values())[::-1], loc="outside right center")
    note = f"Simulated: {standings.conditions}.\nBands are 95 % intervals."
    figure.supxlabel(note, x=0.008, ha="left", fontsize=8.5, color=GREY)
    return figure


def log_y(ax: Axes, values: Sequence[float]) -> None:
    """A logarithmic axis with round marks, that covers `values`."""
    ax.set_yscale("log")
    ax.set_ylim(ends := _log_ends(values, 1.2))
    ax.set_yticks(marks := log_marks(*ends), [f"{mark:g}" for mark in marks])
    ax.minorticks_off()


def _log_ends(values: Sequence[float], margin: float = 1.5) -> tuple[float, float]:
    return min(values) / margin, max(values) * margin


@style()
def errors_chart(results: Results) -> Chart:
    """Every controller's RMS error on every suite, and the errors of one episode."""
    standings = Standings(results)
    suites, labels = standings.suites, short_names(standings.names)
    down = -(-len(suites) // _SUITES_ACROSS)
    heights = 0.5 + down * (0.75 + 0.27 * len(labels)), 2.7  # inches
    figure = Chart(10, sum(heights) + 0.45)
    above, below = np.array(figure.subfigures(2, height_ratios=heights, hspace=0.04))

    _heading(
        above, "Simulated SO-101: error of the true joint angles (shaded: within one encoder tick)"
    )
    grid = above.subplots(down, -(-len(suites) // down), sharey=True, squeeze=False)
    ends = _log_ends([*standings.rms_ends, TICK_MRAD])
    for ax, (suite, ranking) in zip(grid.flat, suites.items(), strict=False):
        _draw_ranking(ax, ranking, ends, narrow=grid.shape[1] > 2)
        ax.set_title(shorten(suite, 30))
        ax.set_yticks(1 + np.arange(len(labels)), list(labels.values()), color="black")
        ax.set_ylim(len(labels) + 0.6, 0.4)
    for ax in grid.flat[len(suites) :]:
        ax.remove()

    suite = next(iter(suites))
    _heading(below, f"All five joints on one episode of {suite}")
    _draw_episode(below, _contrast(suites[suite], standings.bench.against), labels)

    intervals = "Whiskers are 95 % intervals. " * (standings.episodes > 1)
    sample = shorten(standings.sample_episode(suites[suite][0]), 48)
    footnote = (
        f"Simulated: {standings.conditions}.\n"
        f"{intervals}Traces: {sample}. This is not the tip accuracy of a real arm."
    )
    figure.supxlabel(footnote, x=0.008, ha="left", fontsize=8.5, color=GREY)
    return figure


def _heading(part: SubFigure, text: str) -> None:
    part.suptitle(text, x=0.008, ha="left", fontsize=12)


def _draw_ranking(
    ax: Axes, ranking: list[Standing], ends: tuple[float, float], narrow: bool
) -> None:
    low, high = ends
    ax.set_xscale("log")
    ax.set_xlim(low, high * (high / low) ** (0.22 if narrow else 0.06))
    marks = log_marks(low, high)
    marks = marks[:: 1 + (narrow and len(marks) > 4)]
    ax.set_xticks(marks, [f"{mark:g}" for mark in marks])
    ax.minorticks_off()
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x")
    ax.axvspan(low, TICK_MRAD, color=BAND, linewidth=0)
    ax.set_xlabel("RMS, mrad (log scale)")
    for each in ranking:
        rms, interval, row = each.figures["rms_mrad"], each.figures["rms_interval"], each.number
        ax.plot(interval, [row, row], "|-", color=each.colour, linewidth=1.3, markersize=9)
        ax.plot(rms, row, "o", color=each.colour, markersize=5)
        place = max(rms, *interval), row
        ax.annotate(
            figure_text(rms), place, (6, 0), textcoords="offset points", va="center_baseline"
        )


def _contrast(ranking: list[Standing], reference: str) -> list[Standing]:
    """The worst, the reference and the best, made up to three from the top; the worst first."""
    names = [each.name for each in ranking]
    chosen = list(dict.fromkeys([names[-1], reference, *names]))[:3]
    return [each for each in reversed(ranking) if each.name in chosen]


def _draw_episode(part: SubFigure, shown: list[Standing], labels: dict[str, str]) -> None:
    samples = [each.entry.traces[each.entry.sample] for each in shown]
    errors = [on_path(sample, sample.angle - sample.target) for sample in samples]
    peaks = [max(np.abs(error).max(), TICK_MRAD) for _, error in errors]
    shared = max(peak for peak in peaks if peak <= 5 * min(peaks))
    axes = part.subplots(1, len(shown), squeeze=False)[0]
    for ax, each, (time, error), peak in zip(axes, shown, errors, peaks, strict=True):
        ax.axhspan(-TICK_MRAD, TICK_MRAD, color=BAND, linewidth=0)
        for joint in error.T:
            rows = extremes(joint)
            ax.plot(time[rows], joint[rows], color=each.colour, linewidth=0.8, alpha=0.8)
        ax.set_title(labels[each.name], color=each.colour)
        ax.set(xlabel="time, s", ylim=np.array([-1.08, 1.08]) * max(peak, shared), xmargin=0)
        if peak > shared:
            wider = f"scale {peak / shared:.0f} × wider"
            ax.text(0.98, 0.02, wider, transform=ax.transAxes, ha="right", size=9, color=GREY)
    axes[0].set_ylabel("error, mrad")

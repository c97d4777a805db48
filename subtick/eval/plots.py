"""The charts of a benchmark: errors by suite, against factors, along one episode and at the tip."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import SubFigure
from matplotlib.ticker import MaxNLocator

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
from subtick.envs.factors import factor_unit
from subtick.eval.outcome import RATE, Conditions, Entry, Outcome
from subtick.eval.standings import TICK_MRAD, Standing, Standings, on_path
from subtick.eval.trace import Trace

_SUITES_ACROSS = 4
# Right and up in a picture of the tip, seen from the base, from the side, and from above.
_VIEWS = np.array([[[0, -1, 0], [0, 0, 1]], [[1, 0, 0], [0, 0, 1]], [[0, -1, 0], [1, 0, 0]]])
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
def factor_chart(results: Outcome) -> Chart:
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
        ax.set(title=shorten(suite, 40), xlabel=_with_unit(how.factors[0]))
        _mark_values(ax, sorted(how.values))
        log_y(ax, standings.rms_ends)
        ax.grid(axis="y")
    for ax in axes.flat[len(how.suites) :]:
        ax.remove()
    for ax in axes[:, 0]:
        ax.set_ylabel("RMS error, mrad (log scale)")
    figure.legend(lines[::-1], list(labels.values())[::-1], loc="outside right center")
    return _with_note(figure, f"Simulated: {how}.\nBands are 95 % intervals.")


def _with_unit(factor: str) -> str:
    return ", ".join(filter(None, [factor, "Hz" if factor == RATE else factor_unit(factor)]))


def _mark_values(ax: Axes, values: list[float]) -> None:
    """Mark the factor's own `values` if their labels have room, and else a few round numbers."""
    places = np.array(values)
    if 0 < 20 * values[0] <= values[-1]:
        ax.set_xscale("log")
        places = np.log(places)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=not (places % 1).any()))
    widest = max(len(f"{value:g}") for value in values) + 2  # an axis holds about 40 characters
    if (np.diff(places) >= np.ptp(places) * widest / 40).all():
        ax.set_xticks(values)
    ax.xaxis.set_major_formatter("{x:g}")


@style()
def grid_chart(results: Outcome) -> Chart:
    """RMS error over two varied factors, with a panel for each suite and controller."""
    how, table = results.conditions, results.table
    panels, labels = (
        table.groupby(["suite", "controller"], sort=False),
        short_names(how.controllers),
    )
    across = min(len(labels), 3)
    down = -(-len(panels) // across)
    width, height = 1.3 + 0.6 * len(how.values), 1.5 + 0.35 * len(how.second_values)
    figure = Chart(max(across * min(width, 7), 6.5), 0.5 + down * min(height, 6))
    shade = LogNorm(table["rms_mrad"].min(), table["rms_mrad"].max() * 1.001)
    for number, ((suite, name), rows) in enumerate(panels, 1):
        grid = rows.pivot(index="second_value", columns="value", values="rms_mrad")
        ax = figure.add_subplot(down, across, number)
        ax.imshow(grid, "Blues", shade, aspect="auto", origin="lower")
        for (row, column), rms in np.ndenumerate(grid):
            ink = "white" if shade(rms) > 0.6 else "black"
            ax.text(column, row, figure_text(rms), color=ink, ha="center", va="center_baseline")
        ax.set_xticks(range(grid.shape[1]), [f"{value:g}" for value in grid.columns])
        ax.set_yticks(range(grid.shape[0]), [f"{value:g}" for value in grid.index])
        ax.set(xlabel=_with_unit(how.factors[0]), ylabel=_with_unit(how.factors[1]))
        ax.set_title(f"{labels[name]} on {shorten(suite, 20)}")
    return _with_note(figure, f"RMS error in mrad.\nSimulated: {how}.")


@style()
def drawing_chart(entries: Sequence[Entry]) -> Chart:
    """A row for each controller, with what its tip traced in the first four episodes."""
    names, count = [each.controller for each in entries], min(len(entries[0].traces.angle), 4)
    figure, colour = Chart(max(1 + 2.1 * count, 6), 0.5 + 2.1 * len(names)), colours(names)
    grid = figure.subplots(len(names), count, sharex="col", sharey="col", squeeze=False)
    for entry, label, axes in zip(entries, short_names(names).values(), grid, strict=True):
        for episode, ax in enumerate(axes):
            trace = entry.traces[episode]
            tip, target = (1000 * each[trace.time >= 0] for each in (trace.tip, trace.target_tip))
            # Look along the axis in which the figure is flattest; from the base, if there is a tie.
            right, up = _VIEWS[np.ptp(target, axis=0).round().argmin()]
            ax.plot(target @ right, target @ up, color="#cfd5dd", linewidth=4)
            ax.plot(tip @ right, tip @ up, color=colour[entry.controller], linewidth=1)
            off = np.sqrt(entry.scores.tip_squares / entry.scores.steps)[episode]
            caption = f"{np.ptp(target, axis=0).max():.0f} mm across, {figure_text(off)} mm off"
            ax.set(xticks=[], yticks=[], aspect="equal", frame_on=False, xlabel=caption)
        axes[0].set_ylabel(label, color=colour[entry.controller], weight="bold", size=12)
    note = "Simulated, with rigid and exact links. Grey is the target, and the error is RMS in 3-D."
    return _with_note(figure, note)


@style()
def budget_chart(budget: pd.DataFrame, how: Conditions) -> Chart:
    """The share of the error that each change takes away, with a panel for each controller."""
    first, *changes = budget["change"].unique()
    labels, colour = short_names(how.controllers), colours(how.controllers)
    figure = Chart(3 + 3.6 * len(labels), 1.7 + 0.28 * len(changes))
    axes = figure.subplots(1, len(labels), sharex=True, sharey=True, squeeze=False)[0]
    for ax, (name, label) in zip(axes, labels.items(), strict=True):
        rows = budget[budget["controller"] == name].set_index("change")
        for change, row in rows.drop(first).iterrows():
            place, ends = changes.index(change), [100 * row.worth_low, 100 * row.worth_high]
            ax.barh(place, 100 * row.worth, 0.6, color=colour[name], alpha=0.45)
            ax.plot(ends, [place, place], "|-", color=colour[name], linewidth=1)
            left, beside = figure_text(row.rms_mrad), (max(*ends, 0), place)
            ax.annotate(left, beside, (5, 0), textcoords="offset points", va="center_baseline")
        ax.set_title(f"{label}: {figure_text(rows.rms_mrad[first])} mrad")
        ax.set(xlabel="share of the error that goes, %", xmargin=0.14, ymargin=0.02)
        ax.axvline(0, color=GREY, linewidth=0.8)
    axes[0].set_yticks(range(len(changes)), changes, color="black")
    axes[0].invert_yaxis()
    _heading(figure, f"What limits the error on {shorten(how.suites[0], 50)}")
    note = "Figures are the mrad that are left. Whiskers are paired 95 % intervals."
    return _with_note(figure, f"{note}\nSimulated: {how}.")


def headline_chart(results: Outcome) -> Chart:
    return (errors_chart, factor_chart, grid_chart)[len(results.conditions.factors)](results)


def _with_note(figure: Chart, note: str) -> Chart:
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
def errors_chart(results: Outcome) -> Chart:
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
        f"Simulated: {standings.bench}.\n"
        f"{intervals}Traces: {sample}. This is not the tip accuracy of a real arm."
    )
    return _with_note(figure, footnote)


def _heading(part: Chart | SubFigure, text: str) -> None:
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

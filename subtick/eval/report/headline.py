"""errors.png: every controller's RMS error on every suite, and the errors of one episode."""

import io
import warnings
from collections.abc import Sequence

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from subtick.eval.report.charts import Axis, extremes
from subtick.eval.report.standings import TICK_MRAD, Standing, Standings, figure_text, on_path

_SUITES_ACROSS = 4
_GREY, _BAND = "#5b6470", "#e4e8ee"
_STYLE = {
    "text.parse_math": False,  # a $ in a name is a $
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#aab1bb",
    "axes.labelcolor": _GREY,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "xtick.color": _GREY,
    "ytick.color": _GREY,
}


def as_png(standings: Standings) -> bytes:
    png = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page has the name in full
        headline_figure(standings).savefig(png, dpi=150, metadata={"Software": "subtick bench"})
    return png.getvalue()


def headline_figure(standings: Standings) -> Figure:
    suites, labels = standings.suites, short_names(standings.names)
    down = -(-len(suites) // _SUITES_ACROSS)
    heights = 0.5 + down * (0.75 + 0.27 * len(labels)), 2.7  # inches
    figure = Figure(figsize=(10, sum(heights) + 0.45), layout="constrained")
    above, below = np.array(figure.subfigures(2, height_ratios=heights, hspace=0.04))

    _heading(
        above, "Simulated SO-101: error of the true joint angles (shaded: within one encoder tick)"
    )
    grid = above.subplots(down, -(-len(suites) // down), sharey=True, squeeze=False)
    axis = Axis.logarithmic([*standings.rms_ends, TICK_MRAD])
    for ax, (suite, ranking) in zip(grid.flat, suites.items(), strict=False):
        _draw_ranking(ax, ranking, axis, narrow=grid.shape[1] > 2)
        ax.set_title(suite)
        ax.set_yticks(1 + np.arange(len(labels)), list(labels.values()), color="black")
        ax.set_ylim(len(labels) + 0.6, 0.4)
    for ax in grid.flat[len(suites) :]:
        ax.remove()

    suite = "load" if "load" in suites else next(iter(suites))
    _heading(below, f"All five joints on one episode of {suite}")
    _draw_episode(below, _contrast(suites[suite], standings.bench.reference), labels)

    intervals = "Whiskers are 95 % intervals. " * (standings.episodes > 1)
    sample = _shorten(standings.sample_episode(suites[suite][0]), 48)
    footnote = (
        f"Simulated: {standings.conditions}.\n"
        f"{intervals}Traces: {sample}. This is not the tip accuracy of a real arm."
    )
    figure.supxlabel(footnote, x=0.008, ha="left", fontsize=8.5, color=_GREY)
    return figure


def short_names(names: Sequence[str]) -> dict[str, str]:
    """Labels that fit beside an axis and still differ. A path keeps its end, where runs differ."""
    labels = [_shorten(name.removesuffix("/observer.safetensors"), 26) for name in names]
    if len(set(labels)) < len(labels):  # numbered as on the page
        labels = [f"{label} ({number})" for number, label in enumerate(labels, 1)]
    return dict(zip(names, labels, strict=True))


def _shorten(text: str, most: int) -> str:
    text = "".join(each if each.isprintable() else "?" for each in text)
    return text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"


def _heading(part: SubFigure, text: str) -> None:
    part.suptitle(text, x=0.008, ha="left", fontsize=12)


def _draw_ranking(ax: Axes, ranking: list[Standing], axis: Axis, narrow: bool) -> None:
    ax.set_xscale("log")
    ax.set_xlim(axis.low, axis.high * (axis.high / axis.low) ** (0.22 if narrow else 0.06))
    marks = axis.marks[:: 1 + (narrow and len(axis.marks) > 4)]
    ax.set_xticks(marks, [f"{mark:g}" for mark in marks])
    ax.minorticks_off()
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x", color="#eef0f3")
    ax.axvspan(axis.low, TICK_MRAD, color=_BAND, linewidth=0)
    ax.set_xlabel("RMS, mrad (log scale)")
    for each in ranking:
        rms, ends, row = each.figures["rms_mrad"], each.figures["rms_interval"], each.number
        ax.plot(ends, [row, row], "|-", color=each.colour, linewidth=1.3, markersize=9)
        ax.plot(rms, row, "o", color=each.colour, markersize=5)
        place = max(rms, *ends), row
        ax.annotate(
            figure_text(rms), place, (6, 0), textcoords="offset points", va="center_baseline"
        )


def _contrast(ranking: list[Standing], reference: str) -> list[Standing]:
    """The worst, the reference and the best, made up to three from the top; the worst first."""
    names = [each.name for each in ranking]
    chosen = list(dict.fromkeys([names[-1], reference, *names]))[:3]
    return [each for each in reversed(ranking) if each.name in chosen]


def _draw_episode(part: SubFigure, shown: list[Standing], labels: dict[str, str]) -> None:
    samples = [each.entry.sample for each in shown]
    errors = [on_path(sample, sample.angle - sample.target) for sample in samples]
    peaks = [max(np.abs(error).max(), TICK_MRAD) for _, error in errors]
    shared = max(peak for peak in peaks if peak <= 5 * min(peaks))
    axes = part.subplots(1, len(shown), squeeze=False)[0]
    for ax, each, (time, error), peak in zip(axes, shown, errors, peaks, strict=True):
        ax.axhspan(-TICK_MRAD, TICK_MRAD, color=_BAND, linewidth=0)
        for joint in error.T:
            rows = extremes(joint)
            ax.plot(time[rows], joint[rows], color=each.colour, linewidth=0.8, alpha=0.8)
        ax.set_title(labels[each.name], color=each.colour)
        ax.set(xlabel="time, s", ylim=np.array([-1.08, 1.08]) * max(peak, shared), xmargin=0)
        if peak > shared:
            wider = f"scale {peak / shared:.0f} × wider"
            ax.text(0.98, 0.02, wider, transform=ax.transAxes, ha="right", size=9, color=_GREY)
    axes[0].set_ylabel("error, mrad")

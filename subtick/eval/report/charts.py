"""The geometry of the page's charts, which charts.html turns into SVG.

A report may hold some hundred charts. Drawn this way they take milliseconds, and their text is
the browser's, in any script.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from subtick.arrays import Floats
from subtick.eval.report.standings import TICK_MRAD

WIDTH, HEIGHT = 1000, 400  # of the area that lines are drawn in, which the page stretches
_MOST_POINTS = 1000  # of one line
_MOST_GRID_LINES = 24


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    marks: Sequence[float]
    log: bool = False

    @classmethod
    def linear(cls, values: ArrayLike, margin: float = 0.06) -> "Axis":
        """Covers `values` and zero."""
        low, high = min(np.min(values), 0.0), max(np.max(values), 0.0)
        room = margin * (high - low) if high > low else 1.0
        low, high = low - room * (low < 0), high + room
        marks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
        return cls(low, high, [mark for mark in np.round(marks, 9) + 0 if low <= mark <= high])

    @classmethod
    def logarithmic(cls, values: ArrayLike) -> "Axis":
        low, high = np.min(values) / 1.5, np.max(values) * 1.5
        leads = (1, 2, 5) if high < 300 * low else (1,)
        marks = [lead * 10.0**power for power in range(-6, 9) for lead in leads]
        return cls(low, high, [mark for mark in marks if low <= mark <= high], log=True)

    def share(self, values: ArrayLike) -> Floats:
        """How far along the axis `values` lie, from 0 to 1."""
        scale = np.log if self.log else np.asarray
        return (scale(values) - scale(self.low)) / (scale(self.high) - scale(self.low))

    def percent(self, value: float) -> str:
        return f"{100 * self.share(min(max(value, self.low), self.high)):.2f}%"


@dataclass(frozen=True)
class Chart:
    """Lines over time. Each has a CSS class, and the `d` of an SVG path."""

    x: Axis
    y: Axis
    lines: list[tuple[str, str]]

    @classmethod
    def of(cls, time: Floats, lines: list[tuple[str, Floats]], cover: Floats) -> "Chart":
        """`lines` pairs a class with values (n,) at `time` (n,); the y axis spans `cover`.

        NaNs are left out: an observer can give them unnoticed where its planner ignores them.
        """
        x, y = Axis.linear(time, margin=0), Axis.linear(cover[np.isfinite(cover)])
        paths = []
        for kind, values in lines:
            rows = [row for row in extremes(values) if np.isfinite(values[row])]
            across, down = WIDTH * x.share(time[rows]), HEIGHT * (1 - y.share(values[rows]))
            points = [f"{a:.0f} {b:.0f}" for a, b in zip(across, down, strict=True)]
            # A move and a line of no length is a dot, given round caps.
            paths.append((kind, f"M{('h0M' if kind == 'dots' else 'L').join(points)}h0"))
        return cls(x, y, paths)

    @property
    def ticks_apart(self) -> int:
        """How many encoder ticks lie between grid lines, for them to stay apart."""
        ticks = (self.y.high - self.y.low) / TICK_MRAD
        steps = (lead * 10**power for power in range(12) for lead in (1, 2, 5))
        return next(step for step in steps if ticks <= _MOST_GRID_LINES * step)

    @property
    def tick_grid(self) -> Floats:
        """The grid lines, in mrad."""
        apart = self.ticks_apart * TICK_MRAD
        return apart * np.arange(np.ceil(self.y.low / apart), np.floor(self.y.high / apart) + 1)


def extremes(values: Floats) -> list[int]:
    """Rows enough to draw `values` (n,): all of a short line, and every peak of a long one."""
    if len(values) <= _MOST_POINTS:
        return list(range(len(values)))
    runs = np.array_split(np.arange(len(values)), _MOST_POINTS // 2)
    return sorted({run[pick(values[run])] for run in runs for pick in (np.argmin, np.argmax)})

"""How every chart is drawn: with matplotlib, in one style, whatever the user's own settings."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any, Literal

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from subtick.arrays import Floats

GREY, BAND = "#5b6470", "#e4e8ee"
# Dark enough to carry white numbers. Colour never tells controllers apart alone.
_COLOURS = {"direct": "#6b7280", "mpca": "#1f6fc5", "learned": "#d9480f"}
_OTHER_COLOURS = "#9a6b2f #8a5fbf #1b8a6b #c2317f #0f8b9e #708a12 #39408f #8f2d2d #22262b"
_MOST_POINTS = 1000  # of one line
_STYLE = {
    "text.parse_math": False,  # a $ in a name is a $
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#aab1bb",
    "axes.labelcolor": GREY,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "legend.frameon": False,
    "grid.color": "#eef0f3",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "svg.fonttype": "none",
    "svg.hashsalt": "subtick",
}


@contextmanager
def style() -> Iterator[None]:
    """Also a decorator, for a function that builds a `Chart`."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # tables have the name in full
        yield


class Chart(Figure):
    """A matplotlib figure that shows by itself in a notebook."""

    def __init__(
        self, width: float, height: float, layout: Literal["constrained"] | None = "constrained"
    ) -> None:
        super().__init__(figsize=(width, height), layout=layout)

    @style()
    def as_bytes(self, form: str = "png", dpi: float = 110, **options: Any) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format=form, dpi=dpi, **options)
        return picture.getvalue()

    def _repr_png_(self) -> bytes:
        return self.as_bytes()


def colours(names: Sequence[str]) -> dict[str, str]:
    """A colour for each controller. The best-known ones have theirs in every picture."""
    others = [name for name in names if name not in _COLOURS]
    return _COLOURS | dict(zip(others, cycle(_OTHER_COLOURS.split())))


def extremes(values: Floats) -> list[int]:
    """Rows enough to draw `values` (n,): all of a short line, and every peak of a long one."""
    if len(values) <= _MOST_POINTS:
        return list(range(len(values)))
    runs = np.array_split(np.arange(len(values)), _MOST_POINTS // 2)
    return sorted({run[pick(values[run])] for run in runs for pick in (np.argmin, np.argmax)})


def log_marks(low: float, high: float) -> list[float]:
    """Round numbers to mark on a logarithmic axis."""
    leads = (1, 1.5, 2, 3, 5, 7) if high < 8 * low else (1, 2, 5) if high < 300 * low else (1,)
    marks = (lead * 10.0**power for power in range(-6, 9) for lead in leads)
    return [mark for mark in marks if low <= mark <= high]


def figure_text(value: float | None) -> str:
    """Two or three digits, and never an exponent."""
    if value is None:
        return "–"
    decimals = 0 if value >= 99.95 or value == 0 else 1 if value >= 9.995 else 2 + (value < 0.095)
    return f"{value:,.{decimals}f}"


def short_names(names: Sequence[str]) -> dict[str, str]:
    """Labels that fit beside an axis and still differ. A path keeps its end, where runs differ."""
    labels = [shorten(name.removesuffix("/observer.safetensors"), 26) for name in names]
    if len(set(labels)) < len(labels):  # numbered as on the page
        labels = [f"{label} ({number})" for number, label in enumerate(labels, 1)]
    return dict(zip(names, labels, strict=True))


def shorten(text: str, most: int) -> str:
    text = "".join(each if each.isprintable() else "?" for each in text)
    return text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"

"""Write plain logs, in radians."""

import csv
import io
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from subtick.arm.units import JOINT_NAMES, JOINTS
from subtick.arrays import Floats
from subtick.claims import claim
from subtick.errors import InputError
from subtick.files import inert, write_whole
from subtick.logs.plain import FORMAT_VERSION, VERSION_COLUMN

_GOALS = [f"{joint}.goal" for joint in JOINT_NAMES]
_READINGS = [f"{joint}.pos" for joint in JOINT_NAMES]


class LogWriter:
    """A new CSV log. Each row reaches the file as it is written, so a crash loses none."""

    def __init__(self, path: Path, extra_columns: Sequence[str] = ()) -> None:
        self.path, self._extras = path, len(extra_columns)
        with _claim_log(path):
            self._file = path.open("wb", buffering=0)
            self._append(["time", *_GOALS, *_READINGS, *extra_columns, VERSION_COLUMN])

    def write(
        self,
        time: float,
        goal: ArrayLike | None,
        reading: ArrayLike | None,
        extra: Sequence[float | str | None] = (),
    ) -> None:
        """Add a row: s, and two of (5,) rad. None is a dropped read or a goal not sent."""
        if len(extra) != self._extras:
            raise ValueError(f"expected {self._extras} extra values, got {len(extra)}")
        angles = [np.full(JOINTS, np.nan if each is None else each) for each in (goal, reading)]
        self._append([float(time), *np.concatenate(angles).astype(float), *extra, FORMAT_VERSION])

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _append(self, cells: Sequence[object]) -> None:
        line, end = _csv([cells]).encode(), self._file.tell()
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            self._file.truncate(self._file.seek(end))  # a full disk leaves whole rows only
            raise OSError(error.errno, error.strerror, str(self.path)) from error


def write_goals(path: Path, dt: float, goal: Floats) -> None:
    """Save a motion (n, 5) in rad as a new plain log without readings."""
    rows = ([step * dt, *row, FORMAT_VERSION] for step, row in enumerate(goal))
    with _claim_log(path):
        write_whole(path, _csv([["time", *_GOALS, VERSION_COLUMN], *rows]))


def require_new_csv(path: Path) -> None:
    """Refuse, before an arm is touched, a log that could not be written."""
    with _claim_log(path):
        pass


def _claim_log(path: Path) -> AbstractContextManager[None]:
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: logs are written as CSV; give a name that ends in .csv")
    return claim(path)


def _csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6f}" if np.isfinite(value) else ""
    return inert(value)

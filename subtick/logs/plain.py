"""The plain log: a CSV or Parquet table of `time`, `JOINT.goal` and `JOINT.pos`."""

import csv
import io
import re
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from subtick.arm.units import JOINT_NAMES, JOINTS
from subtick.arrays import Floats
from subtick.errors import InputError, require_within
from subtick.files import check_version
from subtick.logs.columns import EXAMPLE, Columns
from subtick.logs.lerobot import INFO
from subtick.logs.table import NotALogError, Table, column, joint_columns, plain_name, read_parquet

FORMAT_VERSION = 1
VERSION_COLUMN = "subtick_log_version"  # a column, so that any CSV reader opens the file as it is
MAX_CSV_BYTES = 1_000_000_000
MAX_TITLE_LINES = 100
MAX_HEADER_LENGTH = 100_000

_TIME_NAMES = ("time", "time_s", "timestamp", "t")
_EPISODE_NAMES = ("episode", "episode_index")
_TARGETS = [f"{joint}_target" for joint in JOINT_NAMES]
_REGISTERS = ("p_gain", "acceleration")
_SINGLE = (*_TIME_NAMES, *_EPISODE_NAMES, VERSION_COLUMN, *_REGISTERS)
_USED = re.compile(f"_(goal|pos|target)$|^({'|'.join(_SINGLE)})$")
_EXPECTED = (
    "a log has the columns time, shoulder_pan.goal, shoulder_pan.pos and so on, or you name its "
    f"own with {EXAMPLE}"
)


def read_plain(path: Path, side: str | None, columns: Columns) -> Table:
    notes: list[str] = []
    if path.suffix.lower() == ".parquet":
        cells = read_parquet(path, partial(_used, path, columns)).to_pandas(ignore_metadata=True)
        cells.index = pd.RangeIndex(1, len(cells) + 1, name="row")
    else:
        cells = _read_csv(path, columns.header_words, notes)
    names = columns.rename(list(cells.columns), path)
    if not any(JOINT_NAMES[0] in name for name in names):
        raise NotALogError(f"{path} names no SO-101 joints; {_EXPECTED}")

    if VERSION_COLUMN in names:
        versions = pd.to_numeric(cells.iloc[:, names.index(VERSION_COLUMN)], errors="coerce")
        newest = versions.fillna(1).clip(upper=1e6).to_numpy().max(initial=1)
        check_version(path, int(newest), FORMAT_VERSION)
    time_name = next((name for name in _TIME_NAMES if name in names), "time")
    used = [column(names, time_name, path), *joint_columns(names, "_goal", side, path)]
    has_readings = any(name.endswith("_pos") for name in names)
    if has_readings:
        used += joint_columns(names, "_pos", side, path)
    targets = [names.index(name) for name in _TARGETS if name in names and VERSION_COLUMN in names]
    has_targets = cells.iloc[:, targets].notna().any().sum() == JOINTS
    used += targets if has_targets else []
    episodes = [names.index(name) for name in _EPISODE_NAMES if name in names][:1]
    values = _numbers(cells.iloc[:, used + episodes], path)
    gains, accelerations = (
        _distinct(cells.iloc[:, names.index(name)]) if name in names else frozenset()
        for name in _REGISTERS
    )
    return Table(
        path,
        time=values[:, 0] * columns.time_unit_s,
        goal=values[:, 1 : 1 + JOINTS],
        reading=values[:, 1 + JOINTS : 1 + 2 * JOINTS] if has_readings else None,
        episode=values[:, -1] if episodes else None,
        target=values[:, len(used) - JOINTS : len(used)] if has_targets else None,
        unit="rad" if VERSION_COLUMN in names else None,
        p_gains=gains,
        goal_profile=accelerations != {0},
        notes=notes,
    )


def _used(path: Path, columns: Columns, header: list[str]) -> list[str]:
    if {"action", "observation.state"} <= set(header):
        raise InputError(
            f"{path} is part of a LeRobot dataset whose {INFO} is missing, and that file names the "
            "joints and the fps; put the dataset's meta folder beside its data folder"
        )
    pairs = zip(header, columns.rename(header, path), strict=True)
    return [theirs for theirs, ours in pairs if _USED.search(ours)]


def _read_csv(path: Path, header_words: list[str], notes: list[str]) -> pd.DataFrame:
    """The cells below the header, indexed by their line in the file."""
    require_within(f"{path}: the size in bytes", path.stat().st_size, 0, MAX_CSV_BYTES)
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = text.split("\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]
    joints = [sum(map(plain_name(line[:MAX_HEADER_LENGTH]).count, header_words)) for line in lines]
    if not any(joints):
        cause = "has no header that names the joints" if text.strip() else "is empty"
        raise NotALogError(f"{path} {cause}; {_EXPECTED}. Save it as UTF-8 CSV or Parquet")
    above = joints.index(max(joints))
    header = lines[above][:MAX_HEADER_LENGTH].strip(" ")
    separator = max(",;\t|", key=header.count)
    separator = separator if separator in header else " "
    names = next(csv.reader([header], delimiter=separator, skipinitialspace=True))

    body = "".join(text.split("\n", above + 1)[above + 1 :])
    whole, _, last = body.rpartition("\n")
    if last.strip() and (last.count(separator) < len(names) - 1 or last[-1] in "-+e"):
        notes.append(f"{path}: the last line is cut short and was left out")
        body = whole
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            cells = pd.read_csv(
                io.BytesIO(body.encode()),
                sep=separator,
                names=range(len(names) + 1),  # one to spare, for a trailing separator
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise InputError(
            f"{path}: the rows below the header do not match its {len(names)} columns; "
            f"look for a stray separator or quote ({str(error).strip()})"
        ) from error
    cells.index = pd.RangeIndex(above + 2, above + 2 + len(cells), name="line")
    if (line := cells.pop(len(names)).first_valid_index()) is not None:
        raise InputError(f"{path}, line {line}: more cells than the header has; remove the extra")
    return cells.set_axis(names, axis="columns")


def _numbers(cells: pd.DataFrame, path: Path) -> Floats:
    """The rows that hold numbers; blank rows, comments and repeated headers hold none."""
    numbers, filled = zip(*(_parse(each) for _, each in cells.items()), strict=True)
    values = np.column_stack(numbers)
    rows = ~np.isnan(values).all(axis=1)
    if not rows.any():
        raise InputError(f"{path} has no rows of numbers below its header; record it again")
    wrong = ~np.isfinite(values) & np.column_stack(filled)
    wrong[:, 0] = ~np.isfinite(values[:, 0])
    for row, index in np.argwhere(wrong & rows[:, None])[:1]:
        cell = cells.iat[row, index]
        raise InputError(
            f"{path}, {cells.index.name} {cells.index[row]}: {cells.columns[index]} is "
            f"{'empty' if pd.isna(cell) else repr(str(cell)[:40])}; write a plain number "
            + ("or leave the cell empty" if index else "of seconds or remove the row")
        )
    for index in np.flatnonzero(np.isnan(values).all(axis=0))[:1]:
        raise InputError(f"{path}: the column {cells.columns[index]} is empty; record it too")
    return values[rows]


def _distinct(cells: pd.Series) -> frozenset[float]:
    values = np.unique(_parse(cells)[0])
    return frozenset(values[np.isfinite(values)].tolist())


def _parse(cells: pd.Series) -> tuple[Floats, Floats]:
    """A column as numbers, and which of its cells are filled."""
    if cells.dtype.kind in "mM":
        cells = (cells - cells.min()).dt.total_seconds()
    elif cells.dtype.kind not in "iuf":
        text = cells.astype("string").str.strip().replace("", None)
        number = text.str.replace(",", ".").str.replace("−", "-")
        return pd.to_numeric(number, errors="coerce").to_numpy(float, na_value=np.nan), (
            text.notna().to_numpy()
        )
    return cells.to_numpy(float), cells.notna().to_numpy()

"""From the paths that a user names to tables: files, folders of them, and datasets."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from subtick.errors import InputError, require_within
from subtick.logs.lerobot import dataset_root, read_dataset
from subtick.logs.plain import read_plain
from subtick.logs.table import MAX_ROWS, NotALogError, Table

Paths = str | Path | Sequence[str | Path]
Episodes = str | Iterable[int]

_SUFFIXES = (".csv", ".tsv", ".parquet")
_MAX_EPISODE = 1_000_000


def read_tables(paths: Paths, side: str | None, notes: list[str]) -> list[Table]:
    named = [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    groups: dict[Path, list[Path]] = {}  # a plain log's file, or a dataset's root and data files
    for file in {file.resolve(): file for path in named for file in _files(path)}.values():
        root = dataset_root(file) or dataset_root(file.absolute())
        if root is None or (file in named and file.suffix != ".parquet"):
            groups[file] = []
        elif file.suffix == ".parquet" and file.absolute().is_relative_to(root.absolute() / "data"):
            groups.setdefault(root, []).append(file)

    tables, rows = [], 0
    for source, files in groups.items():
        try:
            tables.append(read_dataset(source, files, side) if files else read_plain(source, side))
        except NotALogError as error:
            if source in named or len(groups) == 1:
                raise
            notes.append(f"passed over: {str(error).partition(';')[0]}")
            continue
        rows += len(tables[-1].time)
        require_within("the number of rows in all logs", rows, 1, MAX_ROWS)
    if not tables:
        raise InputError(
            f"no log in {', '.join(map(str, named))}; give CSV or Parquet logs, a folder of them, "
            "or a LeRobot dataset with its data and meta folders"
        )
    return tables


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist; give a log, a folder of logs or a local dataset")
    if not path.is_dir():
        return [path]
    found = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in _SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    if not found:
        raise InputError(f"{path} holds no CSV or Parquet file; give a folder of logs or a dataset")
    return found


def select_episodes(table: Table, episodes: Episodes) -> Table:
    """The rows of these episodes, given as numbers or as text such as `0-19,25`."""
    if table.episode is None:
        raise InputError(f"{table.source} has no episode numbers; leave out --episodes")
    wanted = _parse_episodes(episodes) if isinstance(episodes, str) else set(episodes)
    rows = np.isin(table.episode, list(wanted))
    span = f"{np.nanmin(table.episode):g} to {np.nanmax(table.episode):g}"
    if not rows.any():
        raise InputError(f"{table.source} has none of these episodes; choose from {span}")
    absent = len(wanted) - len(np.unique(table.episode[rows]))
    note = f"{table.source}: {absent} of the episodes asked for are not among its {span}"
    return replace(
        table,
        time=table.time[rows],
        goal=table.goal[rows],
        reading=None if table.reading is None else table.reading[rows],
        episode=table.episode[rows],
        notes=table.notes + [note] * (absent > 0),
    )


def _parse_episodes(text: str) -> set[int]:
    episodes: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:[-–]\s*(\d{1,9})\s*)?", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise InputError(f"--episodes takes numbers and ranges such as 0-19,25; got {text!r}")
        last = int(match[2] or match[1])
        require_within("an episode's number", last, 0, _MAX_EPISODE)
        episodes.update(range(int(match[1]), last + 1))
    return episodes

"""From the paths that a user names to tables: files, folders of them, and datasets."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from subtick.errors import InputError, look_up, require_within
from subtick.logs.columns import Columns
from subtick.logs.lerobot import INFO, dataset_root, read_dataset
from subtick.logs.plain import read_plain
from subtick.logs.table import MAX_ROWS, NotALogError, Table

Paths = str | Path | Sequence[str | Path]
Episodes = str | Iterable[int]

_SUFFIXES = (".csv", ".tsv", ".parquet")
_SIDES = {"left": "left", "right": "right"}
_MAX_EPISODE = 1_000_000


def read_tables(paths: Paths, side: str | None, columns: Columns, notes: list[str]) -> list[Table]:
    side = side and look_up(_SIDES, side.lower(), "side")
    named = [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    groups: dict[Path, list[Path]] = {}  # a plain log's file, or a dataset's root and data files
    for file in {file.resolve(): file for path in named for file in _files(path)}.values():
        root = dataset_root(file) or dataset_root(file.absolute())
        if root is None or (file in named and file.suffix != ".parquet"):
            groups[file] = []
        elif file.suffix == ".parquet" and file.absolute().is_relative_to(root.absolute() / "data"):
            groups.setdefault(root, []).append(file)

    tables, rows, passed_over = [], 0, []
    for source, files in groups.items():
        for file in (source / INFO, *files) if files else [source]:
            _refuse_pointer(file)
        try:
            tables.append(
                read_dataset(source, files, side) if files else read_plain(source, side, columns)
            )
        except NotALogError as error:
            if source in named or len(groups) == 1:
                raise
            passed_over.append(str(error))
            continue
        rows += len(tables[-1].time)
        require_within("the number of rows in all logs", rows, 1, MAX_ROWS)
    if not tables:
        cause = passed_over[0] if passed_over else "a LeRobot dataset needs its data folder"
        raise InputError(f"no log in {', '.join(map(str, named))}: {cause}")
    notes += [f"passed over: {each.partition(';')[0]}" for each in passed_over]
    return tables


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist; give a log, a folder of logs or a local dataset")
    if not path.is_dir():
        return [path]
    found = sorted(file for file in walk(path) if file.suffix.lower() in _SUFFIXES)
    if not found:
        raise InputError(f"{path} holds no CSV or Parquet file; give a folder of logs or a dataset")
    return found


def walk(folder: Path) -> Iterator[Path]:
    """Every file that is not hidden. Links are followed, since a download cache is made of them."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        seen.add(Path(parent).resolve())
        folders[:] = [f for f in folders if f[0] != "." and Path(parent, f).resolve() not in seen]
        yield from (Path(parent, f) for f in files if f[0] != "." and Path(parent, f).is_file())


def _refuse_pointer(path: Path) -> None:
    if path.stat().st_size < 1024 and path.read_bytes().startswith(b"version https://git-lfs"):
        raise InputError(
            f"{path} is only a Git LFS pointer; fetch the data with `git lfs install` and "
            "`git lfs pull`, or download the dataset with `hf download`"
        )


def select_episodes(table: Table, episodes: Episodes) -> Table:
    """The rows of these episodes, given as numbers or as text such as `0-19,25`."""
    if table.episode is None:
        raise InputError(f"{table.source} has no episode numbers; leave out --episodes")
    wanted = _parse_episodes(episodes) if isinstance(episodes, str) else set(episodes)
    rows = np.isin(table.episode_of_row, list(wanted))
    span = f"{np.nanmin(table.episode):g} to {np.nanmax(table.episode):g}"
    if not rows.any():
        raise InputError(f"{table.source} has none of these episodes; choose from {span}")
    absent = len(wanted) - len(np.unique(table.episode_of_row[rows]))
    note = f"{table.source}: {absent} of the episodes asked for are not among its {span}"
    return table.only(rows, note) if absent else table.only(rows)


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

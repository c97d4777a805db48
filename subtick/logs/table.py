"""What every format is read into, and how a column's name tells its joint and arm."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from subtick.arm.units import JOINT_NAMES
from subtick.arrays import Floats, Mask
from subtick.errors import InputError, require_within

MAX_ROWS = 5_000_000  # in all logs of one call: 46 hours at 30 Hz


class NotALogError(InputError):
    """A file that is some other table. In a folder, it is passed over."""


@dataclass(frozen=True)
class Table:
    """The rows of one file or dataset, in its own unit. An empty cell is NaN."""

    source: Path
    time: Floats  # (n,) s
    goal: Floats  # (n, 5)
    reading: Floats | None  # (n, 5); None in a file of goals alone
    episode: Floats | None = None  # (n,)
    target: Floats | None = None  # (n, 5), in the bridge's own logs
    unit: str | None = None  # where the file states it
    from_lerobot: bool = False
    bridged: bool = False  # whether its metadata says that it was recorded through the plug-in
    p_gains: frozenset[float] = frozenset()  # the values in a column of that name
    goal_profile: bool = True  # false where a column `acceleration` holds only zeros
    notes: list[str] = field(default_factory=list)

    @property
    def episode_of_row(self) -> Floats:
        """(n,), where an empty cell continues the episode above it."""
        if self.episode is None:
            return np.zeros(len(self.time))
        return pd.Series(self.episode).ffill().fillna(0).to_numpy()

    def only(self, rows: Mask, *notes: str) -> "Table":
        return replace(
            self,
            time=self.time[rows],
            goal=self.goal[rows],
            reading=None if self.reading is None else self.reading[rows],
            episode=self.episode_of_row[rows],
            target=None if self.target is None else self.target[rows],
            notes=[*self.notes, *notes],
        )


def plain_name(name: object) -> str:
    """`Shoulder Pan.Goal (rad)` as `shoulder_pan_goal`."""
    bare = re.sub(r"[(\[][^()\[\]]*[)\]]", "", str(name).lower())
    return "_".join(re.findall(r"[a-z0-9]+", bare))


def joint_columns(names: Iterable[str], suffix: str, side: str | None, source: Path) -> list[int]:
    """Where one arm's five columns `[PREFIX_]JOINT{suffix}` stand among the plain `names`."""
    names = list(names)
    first = JOINT_NAMES[0] + suffix
    prefixes = sorted({name.removesuffix(first) for name in names if name.endswith(first)})
    sided = [prefix for prefix in prefixes if {"left", "right"} & set(prefix.split("_"))]
    if side and sided:
        prefixes = [prefix for prefix in sided if side in prefix.split("_")]
        if not prefixes:
            raise InputError(f"{source} has no {side} arm; leave out --side")
    elif "" in prefixes:
        prefixes = [""]
    if len(prefixes) > 1:
        fix = "choose with --side left or --side right" if sided else "keep one arm's columns"
        arms = " and ".join(prefix.rstrip("_") for prefix in prefixes)
        raise InputError(f"{source} holds more than one arm ({arms}); {fix}")
    prefix = prefixes[0] if prefixes else ""
    return [column(names, prefix + joint + suffix, source) for joint in JOINT_NAMES]


def column(names: list[str], name: str, source: Path) -> int:
    """Where `name` stands among the plain `names`; it must be there once."""
    shown = re.sub(r"_(goal|pos)$", r".\1", name)
    if name not in names:
        raise InputError(f"{source} has no column {shown}; add it, or name it with --columns")
    if names.count(name) > 1:
        raise InputError(f"{source} has the column {shown} more than once; keep one")
    return names.index(name)


def read_parquet(path: Path, choose: Callable[[list[str]], list[str]]) -> pa.Table:
    """The columns that `choose` picks by their names; the others may hold whole videos."""
    try:
        with pq.ParquetFile(path) as file:
            require_within(f"{path}: the number of rows", file.metadata.num_rows, 0, MAX_ROWS)
            return file.read(choose(file.schema_arrow.names))
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} is not a whole Parquet file; copy or download it again ({error})"
        ) from error

"""Read logs of any format and unit into segments, refusing those that would mislead."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from subtick.arm.links import JOINT_RANGE
from subtick.arm.units import JOINT_NAMES, TICK
from subtick.arrays import Floats
from subtick.errors import InputError, look_up
from subtick.logs.calibration import Calibration, load_calibration
from subtick.logs.segments import MAX_GAP_S, MIN_SEGMENT_S, Segment, row_period, split, time_order
from subtick.logs.sources import Episodes, Paths, read_tables, select_episodes
from subtick.logs.table import Table
from subtick.logs.units import RADIANS, TRUE_DEGREES, UNITS, Grid, find_grid

CalibrationSource = str | Path | Calibration

_SIDES = {"left": "left", "right": "right"}
_RANGE_MARGIN = 0.6  # rad beyond the vendor's range; calibrated arms exceed it by about 0.2
WEIGHT_BEARING = (1, 2, 3)  # the joints whose zero matters to gravity


@dataclass(frozen=True)
class Recording:
    segments: list[Segment]
    notes: list[str]  # what was inferred or left out, to be shown to the user


@dataclass(frozen=True, eq=False)
class TargetPath:
    name: str
    dt: float  # s
    target: Floats  # (n, 5) rad, as recorded: not rounded to the follower's ticks

    def every(self, dt: float) -> Floats:
        """The target at one row every `dt` s, and two rows at the least."""
        rows, stride = np.arange(len(self.target)), dt / self.dt
        stride = 1.0 if abs(stride - 1) < 1e-3 else stride
        wanted = np.arange(0, max(rows[-1], stride) + 1e-6, stride)
        return np.stack([np.interp(wanted, rows, joint) for joint in self.target.T], axis=1)


@dataclass(frozen=True)
class Targets:
    paths: list[TargetPath]
    notes: list[str]


def read_logs(
    paths: Paths,
    side: str | None = None,
    unit: str | None = None,
    calibration: CalibrationSource | None = None,
    episodes: Episodes | None = None,
) -> Recording:
    """Goals and readings from plain logs, folders of them and LeRobot datasets.

    `side` is left or right where there are two arms. `unit` is rad, deg, ticks or norm, and is
    inferred when left out. `episodes` are numbers, or text such as `0-19,25`.
    """
    segments, notes = _read(paths, side, unit, calibration, episodes, goals_only=False)
    rounded = [replace(each, reading=np.rint(each.reading / TICK) * TICK) for each in segments]
    return Recording(rounded, notes)


def read_targets(
    paths: Paths,
    side: str | None = None,
    unit: str | None = None,
    calibration: CalibrationSource | None = None,
    episodes: Episodes | None = None,
) -> Targets:
    """The recorded goals alone, as paths to track. The readings may be absent, or their copy."""
    segments, notes = _read(paths, side, unit, calibration, episodes, goals_only=True)
    return Targets([TargetPath(each.name, each.dt, each.reading) for each in segments], notes)


def _read(
    paths: Paths,
    side: str | None,
    unit: str | None,
    calibration: CalibrationSource | None,
    episodes: Episodes | None,
    goals_only: bool,
) -> tuple[list[Segment], list[str]]:
    side = side and look_up(_SIDES, side.lower(), "side")
    unit = unit and look_up(UNITS, unit.lower(), "unit")
    if isinstance(calibration, str | Path):
        calibration = load_calibration(calibration)
    if episodes is not None and not isinstance(episodes, str):
        episodes = list(episodes)
    notes: list[str] = []
    tables = read_tables(paths, side, notes)
    grids = _grids(tables, unit, calibration)
    inferred = ", inferred from the encoder's grid"
    notes += dict.fromkeys(
        f"unit: {grid.description}{'' if unit or table.unit else inferred}"
        for table, grid in zip(tables, grids, strict=True)
    )
    segments = []
    for table, grid in zip(tables, grids, strict=True):
        table = table if episodes is None else select_episodes(table, episodes)
        notes += table.notes
        if goals_only:
            goal = angle = grid.ticks(table.goal)
        else:
            goal, angle = grid.goal_ticks(table.goal), np.rint(grid.ticks(_readings(table)))
        found = list(_segments(table, goal, angle, notes))
        _check_zeros(table, grid, found)
        segments += found
    if not segments:
        raise InputError(
            f"{tables[0].source} has no {MIN_SEGMENT_S} s of whole rows without a gap; "
            "give a longer log"
        )
    return segments, notes


def _grids(tables: list[Table], unit: str | None, calibration: Calibration | None) -> list[Grid]:
    """Each table's grid. Tables that share one lend each other the joints that stood still."""

    def find(some: list[Table]) -> Grid:
        # A crash can cut a last row in the middle of a number.
        values = [(each.goal if each.reading is None else each.reading)[:-1] for each in some]
        return find_grid(np.concatenate(values), unit, calibration, some[0].source)

    unstated = [table for table in tables if table.unit is None]
    try:
        shared = find(unstated) if len(unstated) > 1 and unit in (None, "norm") else None
    except InputError:
        shared = None
    return [RADIANS if table.unit else shared or find([table]) for table in tables]


def _readings(table: Table) -> Floats:
    """The readings, unless the goals are no more than a copy of them."""
    if table.reading is None:
        raise InputError(f"{table.source} has goals but no JOINT.pos columns; record it on an arm")
    goal, reading = table.goal, table.reading
    moves = np.abs(np.diff(reading, axis=0))
    for shift, which in ((0, "same"), (1, "next"), (-1, "previous")):
        apart = np.abs(np.roll(goal, shift, axis=0) - reading)[1:]
        if (moves > 0).any() and np.mean((apart < 0.01 * moves)[moves > 0]) > 0.9:
            raise InputError(
                f"{table.source}: each action is a copy of the {which} row's state, so the goals "
                "that the servos received are lost; use a log of the real goals, as "
                "lerobot-record with a leader arm or `subtick excite` makes"
            )
    return reading


def _segments(table: Table, goal: Floats, angle: Floats, notes: list[str]) -> Iterator[Segment]:
    episode = np.zeros(len(goal)) if table.episode is None else table.episode
    groups = pd.DataFrame({"episode": episode}).ffill().fillna(0).groupby("episode").indices
    orders = {number: rows[time_order(table.time[rows])] for number, rows in groups.items()}
    if len(goal) < 2:
        return
    period = row_period(table.time[np.concatenate(list(orders.values()))], table.source)
    lost_s, cuts, filled = 0.0, 0, 0
    for number, rows in orders.items():
        name = table.source.absolute().name + ("" if table.episode is None else f" #{number:g}")
        pieces = list(split(name, table.time[rows], period, goal[rows], angle[rows]))
        lost_s += max(len(rows) * period - sum(piece.duration for piece in pieces), 0)
        cuts += len(pieces[1:])
        filled += sum(int((~piece.measured).sum()) for piece in pieces)
        yield from pieces
    changes = {
        f"cut at {cuts} gaps of over {MAX_GAP_S} s": cuts,
        f"{filled:,} missing readings interpolated": filled,
        f"{lost_s:.1f} s left out, in stretches too short or without readings": lost_s > MAX_GAP_S,
    }
    if any(changes.values()):
        notes.append(f"{table.source}: {'; '.join(text for text, on in changes.items() if on)}")


def _check_zeros(table: Table, grid: Grid, segments: list[Segment]) -> None:
    if table.from_lerobot and grid.description == TRUE_DEGREES.description:
        raise InputError(
            f"{table.source} was recorded with LeRobot's old calibration (steps of 360/4096 "
            "degrees), whose zeros and signs differ from the model's; run lerobot-calibrate "
            "from a current LeRobot and record again"
        )
    if not segments:
        return
    angle = np.concatenate([segment.reading for segment in segments])
    for j in WEIGHT_BEARING:
        furthest = np.quantile(np.abs(angle[:, j]), 0.99)
        if furthest > JOINT_RANGE[j, 1] + _RANGE_MARGIN:
            raise InputError(
                f"{table.source}: read as {grid.description}, {JOINT_NAMES[j]} reaches "
                f"{np.degrees(furthest):.0f}° from zero, which an SO-101 cannot. Zero must be the "
                "middle of each range, unlike in LeRobot's old calibration; check --unit and "
                "--calibration, or calibrate and record again"
            )

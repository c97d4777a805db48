"""Read logs of any format and unit into segments, refusing those that would mislead."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from subtick.arm.parameters import USUAL_P
from subtick.arm.units import TICK
from subtick.arrays import Floats, Mask
from subtick.errors import InputError, look_up
from subtick.logs.calibration import Calibration, load_calibration
from subtick.logs.checks import check_goals, check_zeros, refuse_bridged, watermarked_rows
from subtick.logs.columns import Columns
from subtick.logs.segments import MAX_GAP_S, MIN_SEGMENT_S, Segment, row_period, split, time_order
from subtick.logs.sources import Episodes, Paths, read_tables, select_episodes
from subtick.logs.table import Table
from subtick.logs.units import RADIANS, UNITS, Grid, find_grid

CalibrationSource = str | Path | Calibration


@dataclass(frozen=True)
class Recording:
    """What `read_logs` found: evenly sampled `segments`, and `notes` to show the user."""

    segments: list[Segment]
    notes: list[str]  # what was inferred or left out, to be shown to the user
    p_gain: float = USUAL_P  # the servos' P register, where the logs state it
    goal_profile: bool = True  # false where they state that the acceleration limit was off
    # The same with the bridge's targets as their goals, where a log has those.
    actions: list[Segment] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class TargetPath:
    """One recording's actions, as a `target` (n, 5) in rad with a row every `dt` s."""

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
    """What `read_targets` found: `paths` to track, and `notes` to show the user."""

    paths: list[TargetPath]
    notes: list[str]


def read_logs(
    paths: Paths,
    side: str | None = None,
    unit: str | None = None,
    calibration: CalibrationSource | None = None,
    episodes: Episodes | None = None,
    columns: str | None = None,
    goal_unit: str | None = None,
) -> Recording:
    """Goals and readings from plain logs, folders of them and LeRobot datasets.

    `side` is left or right where there are two arms. `unit` is rad, deg, ticks or norm, and is
    inferred when left out. `episodes` are numbers, or text such as `0-19,25`. `columns` maps other
    column names, as `--columns` does, and `goal_unit` is that of the goals if it differs.
    """
    notes: list[str] = []
    tables = read_tables(paths, side, Columns.parse(columns), notes)
    for table in tables:
        check_goals(table, same_unit=goal_unit is None)
    gains = {gain: table.source for table in tables for gain in table.p_gains}
    if len(gains) > 1:
        examples = " and ".join(f"{gain:g} in {source}" for gain, source in gains.items())
        raise InputError(f"the logs have different P registers, {examples}; give those of one P")
    segments = _as_segments(tables, unit, calibration, episodes, notes, goal_unit)
    rounded = [replace(each, reading=np.rint(each.reading / TICK) * TICK) for each in segments]
    actions = rounded
    if any(table.target is not None for table in tables):
        asked = [
            each if each.target is None else replace(each, goal=each.target) for each in tables
        ]
        actions = _as_segments(asked, unit, calibration, episodes, [], goal_unit)
    profile = any(table.goal_profile for table in tables)
    return Recording(rounded, notes, next(iter(gains), USUAL_P), profile, actions)


def read_targets(
    paths: Paths,
    side: str | None = None,
    unit: str | None = None,
    calibration: CalibrationSource | None = None,
    episodes: Episodes | None = None,
) -> Targets:
    """The recorded goals alone, as paths to track. The readings may be absent, or their copy."""
    notes: list[str] = []
    tables = read_tables(paths, side, Columns.parse(None), notes)
    segments = _as_segments(tables, unit, calibration, episodes, notes, goals_only=True)
    return Targets([TargetPath(each.name, each.dt, each.reading) for each in segments], notes)


def _as_segments(
    tables: list[Table],
    unit: str | None,
    calibration: CalibrationSource | None,
    episodes: Episodes | None,
    notes: list[str],
    goal_unit: str | None = None,
    goals_only: bool = False,
) -> list[Segment]:
    unit, goal_unit = (each and look_up(UNITS, each.lower(), "unit") for each in (unit, goal_unit))
    if isinstance(calibration, str | Path):
        calibration = load_calibration(calibration)
    if episodes is not None and not isinstance(episodes, str):
        episodes = list(episodes)
    grids = _grids(tables, unit, calibration)
    inferred = ", inferred from the encoder's grid"
    notes += dict.fromkeys(
        f"unit: {grid.description}{'' if unit or table.unit else inferred}"
        for table, grid in zip(tables, grids, strict=True)
    )
    segments = []
    for table, grid in zip(tables, grids, strict=True):
        table = table if episodes is None else select_episodes(table, episodes)
        if not goals_only and (bridged := watermarked_rows(table, grid)).any():
            table, grid = _without(bridged, table, grid)
        notes += table.notes
        if goals_only:
            goal = angle = grid.ticks(table.goal)
        else:
            assert table.reading is not None
            own = goal_unit and find_grid(table.goal, goal_unit, calibration, table.source)
            goal, angle = (own or grid).goal_ticks(table.goal), np.rint(grid.ticks(table.reading))
        found = list(_segments(table, goal, angle, notes))
        check_zeros(table, grid, found)
        segments += found
    if not segments:
        raise InputError(
            f"{tables[0].source} has no {MIN_SEGMENT_S} s of whole rows without a gap; "
            "give a longer log"
        )
    return segments


def _without(bridged: Mask, table: Table, grid: Grid) -> tuple[Table, Grid]:
    """The plain episodes, and the grid as they alone would give it."""
    if bridged.all():
        refuse_bridged(table)
    count = len(np.unique(table.episode_of_row[bridged]))
    plain = table.only(
        ~bridged, f"{table.source}: left out {count} episodes recorded through subtick's bridge"
    )
    assert plain.reading is not None
    return plain, grid.measured_on(plain.reading)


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


def _segments(table: Table, goal: Floats, angle: Floats, notes: list[str]) -> Iterator[Segment]:
    groups = pd.DataFrame({"episode": table.episode_of_row}).groupby("episode").indices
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

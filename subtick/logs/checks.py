"""Logs that would mislead, and how each gives itself away."""

from typing import NoReturn

import numpy as np
import pandas as pd

from subtick.arm.links import JOINT_RANGE, WEIGHT_BEARING
from subtick.arm.units import JOINT_NAMES
from subtick.arrays import Mask
from subtick.errors import InputError
from subtick.logs.segments import Segment
from subtick.logs.table import Table
from subtick.logs.units import TRUE_DEGREES, Grid

# The LeRobot plug-in adds this to every position that it reports. It is far too little to matter to
# a policy, and it tells us that a dataset's actions are not the goals that the servos got.
WATERMARK_TICKS = 0.01
_RANGE_MARGIN = 0.6  # rad beyond the vendor's range; calibrated arms exceed it by about 0.2


def check_goals(table: Table, same_unit: bool) -> None:
    """Refuse goals that are targets, copy the readings, or are not in the `same_unit` after all."""
    if table.bridged:
        refuse_bridged(table)
    if table.reading is None:
        raise InputError(
            f"{table.source} has goals but no JOINT.pos columns; record it on an arm, or name its "
            "readings with --columns"
        )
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
    whole = np.isfinite(goal + reading).all(axis=1)
    if same_unit and whole.sum() > 2:
        goal, reading = (each[whole] - each[whole].mean(axis=0) for each in (goal, reading))
        sizes = np.linalg.norm([goal, reading], axis=1)
        alike = (goal * reading).sum(axis=0) > 0.8 * sizes.prod(axis=0) + 1e-12
        if alike.any() and not 0.2 < (ratio := np.median(sizes[1, alike] / sizes[0, alike])) < 3:
            raise InputError(
                f"{table.source}: the readings move {ratio:.3g} times as far as the goals, so the "
                "two are in different units; name the goals' with --goal-unit"
            )


def refuse_bridged(table: Table) -> NoReturn:
    raise InputError(
        f"{table.source} was recorded through subtick's bridge, so its actions are not the "
        "goals that the servos received. Use the plain log of that recording instead; the "
        "plug-in printed its path"
    )


def watermarked_rows(table: Table, grid: Grid) -> Mask:
    """The rows (n,) of those episodes whose readings bear the plug-in's mark."""
    assert table.reading is not None
    ticks = grid.ticks(table.reading)
    marked = np.abs(np.abs(ticks - np.rint(ticks)) / WATERMARK_TICKS - 1) < 0.25
    share = pd.Series(marked.mean(axis=1)).groupby(table.episode_of_row).transform("mean")
    return share.to_numpy() > 0.7


def check_zeros(table: Table, grid: Grid, segments: list[Segment]) -> None:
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

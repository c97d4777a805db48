"""From rows as they were logged to stretches that are gap-free, evenly sampled and unwrapped."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from subtick.arm.timing import MAX_RATE_HZ, MIN_RATE_HZ
from subtick.arm.units import TICK, TICKS_PER_TURN
from subtick.arrays import Floats, Mask
from subtick.errors import InputError

MAX_GAP_S = 0.25  # without a reading; a longer gap ends a segment
MIN_SEGMENT_S = 0.5
_PERIODS_S = (1e-4, 0.21)
_EVEN = 0.1  # of a period: rows this punctual are taken as they are


@dataclass(frozen=True, eq=False)
class Segment:
    """Row k's reading was taken at k·dt, and its goal sent then. Zero is the MJCF's joint zero."""

    name: str
    dt: float  # s, within the control rates
    goal: Floats  # (n, 5) rad on the tick grid
    reading: Floats  # (n, 5) rad on the tick grid
    measured: Mask  # (n,) false where the reading is interpolated

    @property
    def duration(self) -> float:
        return len(self.goal) * self.dt

    def rows(self, start: int, stop: int) -> Self:
        part = slice(start, stop)
        return replace(
            self, goal=self.goal[part], reading=self.reading[part], measured=self.measured[part]
        )


def row_period(time: Floats, source: object) -> float:
    """The usual time between rows in s, gaps aside."""
    steps = np.abs(np.diff(time))
    steps = steps[steps > 0]
    if not len(steps):
        raise InputError(f"{source}: time never advances; it must be each row's time in seconds")
    usual = np.quantile(steps, 0.5, method="lower")
    if not _PERIODS_S[0] <= usual <= _PERIODS_S[1]:
        raise InputError(
            f"{source}: rows are {usual:g} apart in time; time must be in seconds, with "
            "5 to 10,000 rows a second"
        )
    return float(steps[(steps > usual / 2) & (steps < usual * 1.5)].mean())


def time_order(time: Floats) -> NDArray[np.intp]:
    """The rows in order. A rare step back starts another run; many mean a table was re-sorted."""
    resorted = np.count_nonzero(np.diff(time) < 0) > len(time) / 10
    order = np.argsort(time, kind="stable") if resorted else np.arange(len(time))
    return order[np.diff(time[order], append=math.inf) != 0]


def split(name: str, time: Floats, period: float, goal: Floats, angle: Floats) -> Iterator[Segment]:
    """Segments from ordered rows in ticks (n, 5). An empty goal means that none was sent.

    The readings are left unrounded.
    """
    goal = pd.DataFrame(goal).ffill().to_numpy()
    read = np.flatnonzero(~np.isnan(angle + goal).any(axis=1))
    pause = np.diff(time[read])
    runs = np.split(read, np.flatnonzero((pause < 0) | (pause > MAX_GAP_S)) + 1)
    runs = [run for run in runs if len(run) and time[run[-1]] - time[run[0]] >= MIN_SEGMENT_S]
    for run in runs:
        rows = slice(run[0], run[-1] + 1)
        label = name if len(runs) == 1 else f"{name} from {time[run[0]]:.1f} s"
        yield _resample(label, time[rows], period, goal[rows], angle[run], run - run[0])


def _resample(
    name: str, time: Floats, period: float, goal: Floats, angle: Floats, read: NDArray[np.intp]
) -> Segment:
    """One run on an even clock; `angle` has only the rows `read`."""
    steps = np.diff(time) / period
    whole = np.maximum(np.rint(steps), 1)
    if np.quantile(np.abs(steps - whole), 0.9) < _EVEN:
        steps = whole  # so that one late row does not put all later ones between two steps
    clock = np.concatenate([[0], np.cumsum(steps)])  # in periods

    stride = math.ceil(1 / (MAX_RATE_HZ * period) - 1e-3) / math.ceil(MIN_RATE_HZ * period - 1e-3)
    dt = min(max(stride * period, 1 / MAX_RATE_HZ), 1 / MIN_RATE_HZ)
    edges = stride * np.arange(int(clock[-1] / stride + 1e-6) + 2, dtype=float)
    even = edges[:-1]

    goal, angle = _unwrap(goal, angle, read)
    # Each step gets the mean of the goals held during it, which keeps the dead time as it was.
    held_until = np.append(clock, max(clock[-1] + 1, edges[-1]))
    area = np.cumsum(np.vstack([0 * goal[0], goal * np.diff(held_until)[:, None]]), axis=0)
    mean_goal = np.diff(_interpolate(edges, held_until, area), axis=0) / stride
    nearest = np.rint(np.interp(even, clock[read], np.arange(len(read)))).astype(np.intp)
    measured = np.abs(clock[read][nearest] - even) <= stride / 2
    reading = _interpolate(even, clock[read], angle)
    return Segment(name, dt, np.rint(mean_goal) * TICK, reading * TICK, measured)


def _interpolate(at: Floats, clock: Floats, values: Floats) -> Floats:
    return np.column_stack([np.interp(at, clock, joint) for joint in values.T])


def _unwrap(goal: Floats, angle: Floats, read: NDArray[np.intp]) -> tuple[Floats, Floats]:
    turn = TICKS_PER_TURN
    angle = np.unwrap(angle, period=turn, axis=0)
    angle -= turn * np.rint(np.median(angle, axis=0) / turn)
    smooth = np.unwrap(goal, period=turn, axis=0)
    turns = np.rint((smooth[read] - angle) / turn)
    # Where a goal wrapped and the joint went the long way round, the jump was real.
    return np.where((turns == turns[0]).all(axis=0), smooth - turn * turns[0], goal), angle

"""Replaying logs through an observer, to score its forecast of the readings 100 ms ahead.

A log has no target, so gravity and friction are taken along the free run of the recorded goals.
That uses no reading but the first, and an observer sees no more of it than the forecast spans.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from subtick.arm.constants import Constants, as_records
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Mask, Ticks
from subtick.control.controller import Controller
from subtick.control.forecast import Forecaster, lead_steps
from subtick.logs import Segment
from subtick.sysid.free_run import simulate

_PIECE_S = 20.0  # logs are cut into pieces, which are replayed side by side
_WARM_UP_S = 1.0  # by which pieces overlap, since each starts as if at rest
_PIECES_AT_ONCE = 256


@dataclass(frozen=True)
class ReplayBatch:
    """Logs of one rate, end to end. Arrays have a row a step, and are in rad but for `reading`."""

    dt: float  # s
    goal: Floats  # (rows, 5)
    reading: Floats  # (rows, 5) ticks
    measured: Mask  # (rows,)
    free_run: Floats  # (rows, 5)
    last_row: Ticks  # (rows,) of the segment that each row belongs to

    def play(self, controller: Controller, starts: Ticks, steps: int) -> Iterator[Ticks]:
        """Step an observer for each of `starts`; yields the rows (n,) that it has just seen."""
        controller.reset()
        ahead, ends = np.arange(lead_steps(self.dt) + 1), self.last_row[starts]
        for k in range(steps):
            rows = np.minimum(starts + k, ends)
            preview = self.free_run[np.minimum(rows[:, None] + ahead, ends[:, None])]
            controller.observe(self.reading[rows], preview, self.goal[rows - 1])
            yield rows

    def misses(self, controller: Controller, rows: Ticks) -> Floats:
        """The forecast minus the reading, 1, 2, … steps after `rows`: (lead, n, 5) in rad.

        It is NaN where no reading was measured.
        """
        ahead = rows + np.arange(lead_steps(self.dt))[:, None]
        inside, ahead = ahead < self.last_row[rows], np.minimum(ahead, self.last_row[rows] - 1)
        forecast = Forecaster(controller.model).read_ahead(controller.estimate.w, self.goal[ahead])
        measured = (self.measured[ahead + 1] & inside)[..., None]
        return np.where(measured, forecast - self.reading[ahead + 1] * TICK, np.nan)


def make_replay_batches(constants: Constants, segments: Sequence[Segment]) -> list[ReplayBatch]:
    """One batch for each rate, to the nearest Hz."""
    servos, batches = as_records(constants)[None], []
    for rate in sorted({round(1 / each.dt) for each in segments}):
        own = [each for each in segments if round(1 / each.dt) == rate]
        lengths = [len(each.goal) for each in own]
        batch = ReplayBatch(
            dt=float(np.average([each.dt for each in own], weights=lengths)),
            goal=np.concatenate([each.goal for each in own]),
            reading=np.rint(np.concatenate([each.reading for each in own]) / TICK),
            measured=np.concatenate([each.measured for each in own]),
            free_run=np.concatenate([simulate(servos, each)[..., 0] for each in own]),
            last_row=np.repeat(np.cumsum(lengths) - 1, lengths),
        )
        batches.append(batch)
    return batches


def forecast_errors(controller: Controller, batch: ReplayBatch) -> Floats:
    """Forecast minus reading, (n, 5) in rad, at every measured row that has a forecast."""
    piece, warm_up = round(_PIECE_S / batch.dt), round(_WARM_UP_S / batch.dt)
    ends = np.unique(batch.last_row)
    firsts = np.concatenate([[0], ends[:-1] + 1])
    starts = np.concatenate([np.arange(a, b + 1, piece) for a, b in zip(firsts, ends, strict=True)])
    errors = []
    for some in np.array_split(starts, -(-len(starts) // _PIECES_AT_ONCE)):
        opens_segment = np.isin(some, firsts)
        steps = min(piece + warm_up, (batch.last_row[some] - some).max())
        for k, rows in enumerate(batch.play(controller, some, steps)):
            miss = batch.misses(controller, rows)[-1]
            errors.append(miss[~np.isnan(miss[:, 0]) & (opens_segment | (k >= warm_up))])
    return np.concatenate(errors) if errors else np.empty((0, JOINTS))

"""Replaying logs through an observer, to score its forecast of the readings 100 ms ahead.

A log has no target, so gravity and friction are taken along the free run of the recorded goals.
That uses no reading but the first, and an observer sees no more of it than the forecast spans.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from subtick.arm.constants import Constants
from subtick.arm.units import JOINTS, TICK, to_ticks
from subtick.arrays import Floats, Mask, Ticks
from subtick.control.controller import Controller
from subtick.control.forecast import Forecaster
from subtick.logs import Segment
from subtick.sysid.free_run import servos_of, simulate, stops_of

_PIECE_S = 20.0  # logs are cut into pieces, which are replayed side by side
_WARM_UP_S = 1.0  # by which pieces overlap, since each starts as if at rest
_PIECES_AT_ONCE = 256


@dataclass(frozen=True)
class ReplayBatch:
    """Logs of one rate, end to end. Arrays have a row a step, and are in rad but for `reading`."""

    dt: float  # s
    goal: Floats  # (rows, 5)
    reading: Ticks  # (rows, 5)
    measured: Mask  # (rows,)
    free_run: Floats  # (rows, 5)
    last_row: Ticks  # (rows,) of the segment that each row belongs to

    def play(self, controller: Controller, starts: Ticks, steps: int) -> Iterator[Ticks]:
        """Step an observer for each of `starts`; yields the rows (n,) that it has just seen."""
        controller.reset()
        ahead, ends = np.arange(Forecaster(self.dt).lead + 1), self.last_row[starts]
        for k in range(steps):
            rows = np.minimum(starts + k, ends)
            preview = self.free_run[np.minimum(rows[:, None] + ahead, ends[:, None])]
            controller.observe(self.reading[rows], preview, self.goal[rows - 1])
            yield rows

    def after(self, rows: Ticks) -> tuple[Floats, Mask]:
        """The readings (n, 5) in rad that follow `rows`, and whether each was measured."""
        after = np.minimum(rows + 1, self.last_row[rows])
        return self.reading[after] * TICK, self.measured[after] & (after > rows)


def make_replay_batches(constants: Constants, segments: Sequence[Segment]) -> list[ReplayBatch]:
    """One batch for each rate, to the nearest Hz."""
    servos, stops, batches = servos_of(constants)[None], stops_of(constants), []
    for rate in sorted({round(1 / each.dt) for each in segments}):
        own = [each for each in segments if round(1 / each.dt) == rate]
        lengths = [len(each.goal) for each in own]
        batch = ReplayBatch(
            dt=float(np.average([each.dt for each in own], weights=lengths)),
            goal=np.concatenate([each.goal for each in own]),
            reading=to_ticks(np.concatenate([each.reading for each in own])),
            measured=np.concatenate([each.measured for each in own]),
            free_run=np.concatenate([simulate(servos, stops, each)[..., 0] for each in own]),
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
        forecaster, opens_segment = Forecaster(batch.dt), np.isin(some, firsts)
        steps = min(piece + warm_up, (batch.last_row[some] - some).max())
        for k, rows in enumerate(batch.play(controller, some, steps)):
            forecast = forecaster.add(controller.model, controller.estimate, batch.goal[rows])
            reading, counts = batch.after(rows)
            if k >= forecaster.lead - 1:
                errors.append((forecast - reading)[counts & (opens_segment | (k >= warm_up))])
    return np.concatenate(errors) if errors else np.empty((0, JOINTS))

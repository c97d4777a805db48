"""Cut a recording into stretches to fit and stretches to hold out."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from subtick.errors import InputError
from subtick.logs import Segment
from subtick.sysid.joints import MIN_TRAVEL

MIN_LOG_S = 5.0
SHORTEST_S, LONGEST_S = 1.0, 12.0  # of a stretch
RUN_UP_S = 1.0  # simulated before a stretch and not scored, since a run starts at rest
HOLD_OUT_EVERY = 5


@dataclass(frozen=True)
class Stretch:
    whole: Segment
    start: int
    stop: int

    @property
    def part(self) -> Segment:
        return self.whole.rows(self.start, self.stop)


def cut(segments: list[Segment]) -> tuple[list[Stretch], list[Stretch]]:
    """Stretches to fit, and every fifth to hold out."""
    total_s = sum(segment.duration for segment in segments)
    if total_s < MIN_LOG_S or sum(segment.measured.sum() for segment in segments) < 50:
        raise InputError(
            f"the log is {total_s:.1f} s long, and a fit needs {MIN_LOG_S:g} s and 50 readings at "
            "the least; record the motion that `subtick excite` makes"
        )
    length_s = min(max(total_s / (4 * HOLD_OUT_EVERY), SHORTEST_S), LONGEST_S)
    stretches = []
    for segment in segments:
        edges = np.linspace(0, len(segment.goal), math.ceil(segment.duration / length_s) + 1)
        stretches += [Stretch(segment, int(start), int(stop)) for start, stop in pairwise(edges)]
    held_out = stretches[HOLD_OUT_EVERY // 2 :: HOLD_OUT_EVERY]
    del stretches[HOLD_OUT_EVERY // 2 :: HOLD_OUT_EVERY]
    return stretches, held_out


def duration(stretches: list[Stretch]) -> float:
    return sum(stretch.part.duration for stretch in stretches)


def thin(stretches: list[Stretch], at_most_s: float) -> list[Stretch]:
    """About `at_most_s` of the stretches, spread evenly over those in which the goals move."""
    if duration(stretches) <= at_most_s:
        return stretches
    moving = [each for each in stretches if np.ptp(each.part.goal, axis=0).max() > MIN_TRAVEL]
    moving = moving or stretches
    count = min(math.ceil(len(moving) * at_most_s / duration(moving)), len(moving))
    return [moving[k] for k in np.linspace(0, len(moving) - 1, count).astype(int)]


def as_runs(stretches: list[Stretch]) -> list[Segment]:
    """Segments to simulate, in which only the readings of `stretches` count as measured.

    A restart forgets where friction had stopped each joint, so a run goes on through a short gap.
    """
    groups: list[list[Stretch]] = []
    for each in stretches:
        last = groups[-1][-1] if groups else None
        if (
            last
            and last.whole is each.whole
            and each.start - last.stop <= last.stop - last.start + 1
        ):
            groups[-1].append(each)
        else:
            groups.append([each])
    return [_run(group) for group in groups]


def _run(group: list[Stretch]) -> Segment:
    whole = group[0].whole
    first = max(group[0].start - round(RUN_UP_S / whole.dt), 0)
    run = whole.rows(first, group[-1].stop)
    scored = np.zeros_like(run.measured)
    for each in group:
        scored[each.start - first : each.stop - first] = True
    return replace(run, measured=run.measured & scored)

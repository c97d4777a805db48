"""The timeline: actions with the times at which they are meant, read at the loop's own times."""

import math
from collections import deque

import numpy as np

from subtick.arm.units import JOINTS
from subtick.arrays import Floats
from subtick.jit import inline, kernel

_REMEMBERED = 16  # actions
_SPAN_S = 1 / 30  # of a difference between actions, and the most by which one counts as late
_GUESS_S = 0.055  # for which the target goes on beyond the last action, at the most
_GRACE_S = 0.004  # beyond the longest recent wait, after which an action is overdue
_POINT_TO_POINT_S = 0.25  # calls further apart are single moves, and no loop


class Timeline:
    """The newest action or chunk, and the pace of those before it.

    A chunk is a schedule if the caller states its `rate_hz`. Otherwise it is a preview: its rows
    are one call apart, and the target comes to rest when the next call is overdue.

    Attributes:
        period: s between two calls, or two rows of a chunk.
    """

    def __init__(self, dt: float, rate_hz: float | None = None) -> None:
        self._dt, self._stated = dt, rate_hz is not None
        self.period, self._arrived = 1 / rate_hz if rate_hz else dt, -math.inf
        self._recent: deque[tuple[float, ...]] = deque(maxlen=_REMEMBERED)
        self.rest(0.0, np.zeros(JOINTS))

    def rest(self, time: float, angle: Floats) -> None:
        """Stand at `angle` (5,) in rad from `time` until the next action."""
        self._rows = angle[None].copy()
        self._speed: Floats = np.zeros(JOINTS)
        self._meant, self._patience = time, 0.0

    def add(self, time: float, rows: Floats) -> None:
        """Take `rows` (n, 5) in rad, sent at `time`. The first is for now."""
        if time - self._arrived > _POINT_TO_POINT_S:
            self._recent.clear()
        self._recent.append((time, *rows[0]))
        running_out = len(rows) < len(self._rows)
        self._arrived, self._rows = time, np.ascontiguousarray(rows)
        self._meant, period, longest, self._speed = _pace(np.array(self._recent), self.period)
        if self._stated and len(rows) > 1:
            self._meant, self._patience, running_out = time, len(rows) * self.period, True
        else:
            self.period = self.period if self._stated else period
            self._patience = time - self._meant + min(longest, period + _SPAN_S) + _GRACE_S
        self._speed *= not running_out

    @property
    def expected(self) -> float:
        """When the next call should come."""
        return self._arrived + self.period

    @property
    def deadline(self) -> float:
        """When the target comes to rest, unless an action comes."""
        return self._meant + self._patience

    def row(self, now: float) -> int:
        """The row that a plain loop would have sent last."""
        due = int((now - self._meant) / self.period + 1e-6) * self._stated
        return min(max(due, 0), len(self._rows) - 1)

    def plain(self, now: float) -> Floats:
        return self._rows[self.row(now)]

    def sample(self, now: float, count: int) -> tuple[Floats, int]:
        """The target (count, 5) at `now` and each step after, and how many rows are no guess."""
        age = now - self._meant
        if now >= self.deadline:
            last = _between(self._rows, 0 * self._speed, self.period, self._patience, 0.0, count)
            return last, 1
        if age > (end := (len(self._rows) - 1) * self.period + _GUESS_S):
            return _between(self._rows, self._speed, self.period, end, 0.0, count), 1
        ahead = (len(self._rows) - 1) * self.period - max(age, self.period - self._dt)
        known = min(max(1 + round(ahead / self._dt), 1), count)
        return _between(self._rows, self._speed, self.period, age, self._dt, count), known


@inline
def _least(a: float, b: float) -> float:
    """The smaller of two slopes, or zero if they disagree."""
    return max(min(a, b), 0.0) + min(max(a, b), 0.0)


@inline
def _roughness(times: Floats, recent: Floats) -> float:
    """How far each action lies from the line between its neighbours, in rad²."""
    total = 0.0
    for k in range(1, len(times) - 1):
        share = (times[k] - times[k - 1]) / (times[k + 1] - times[k - 1] + 1e-9)
        for j in range(1, 1 + JOINTS):
            between = recent[k - 1, j] + share * (recent[k + 1, j] - recent[k - 1, j])
            total += (recent[k, j] - between) ** 2
    return total


@inline
def _at(time: float, times: Floats, values: Floats) -> float:
    k = len(times) - 1
    while k > 0 and times[k - 1] > time:
        k -= 1
    if k == 0:
        return values[0]
    share = (times[k] - time) / (times[k] - times[k - 1] + 1e-9)
    return values[k] + share * (values[k - 1] - values[k])


@kernel
def _pace(recent: Floats, period: float) -> tuple[float, float, float, Floats]:
    """From rows of a time and an action: when the last was meant, the mean and the longest time
    between two, and the speed (5,) that they have kept up.

    A leader's action is meant for the moment at which it comes. Those of a replay or a policy are
    meant evenly, however they come. Whichever makes the smoother motion is taken to be the case.
    """
    count, times, speed = len(recent), recent[:, 0].copy(), np.zeros(JOINTS)
    if count == 1:
        return times[0], period, period, speed
    middle, mean, moment, longest = (count - 1) / 2, times.sum() / count, 0.0, 0.0
    for k in range(count):
        moment += (k - middle) * (times[k] - mean)
        longest = max(longest, times[k] - times[max(k - 1, 0)])
    period = max(12 * moment / (count * (count * count - 1)), 1e-3)
    even, steady = np.empty(count), True
    for k in range(count):
        even[k] = mean + (k - middle) * period
        steady &= abs(even[k] - times[k]) < _SPAN_S
    if steady and _roughness(even, recent) < _roughness(times, recent):
        times = even
    # One jump is no motion, so a speed must have lasted for two spans.
    now, span = times[-1], max(period, _SPAN_S)
    for j in range(JOINTS):
        actions = recent[:, 1 + j]
        before, earlier = _at(now - span, times, actions), _at(now - 2 * span, times, actions)
        speed[j] = _least(actions[-1] - before, 2 * (before - earlier)) / span
    return now, period, longest, speed


@kernel
def _between(
    rows: Floats, speed: Floats, period: float, age: float, dt: float, count: int
) -> Floats:
    """Cubics through `rows` that never overshoot them, and beyond their end a line at `speed`."""
    target, last = np.empty((count, JOINTS)), len(rows) - 1
    for n in range(count):
        place = (age + n * dt) / period
        k = min(max(int(place), 0), max(last - 1, 0))
        x = place - k
        for j in range(JOINTS):
            if place >= last or not last:
                target[n, j] = rows[last, j] + speed[j] * (place - last) * period
                continue
            move = rows[k + 1, j] - rows[k, j]
            after = rows[k + 2, j] - rows[k + 1, j] if k + 1 < last else move
            before = rows[k, j] - rows[k - 1, j] if k else 2 * move - after
            leaving = _least((before + move) / 2, 3 * move)
            arriving = _least((move + after) / 2, 3 * move)
            bend = (1 - x) * (leaving - move) - x * (arriving - move)
            target[n, j] = rows[k, j] + x * move + x * (1 - x) * bend * (x > 0)
    return target

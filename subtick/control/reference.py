"""The reference stage: from the actions that a user sends to a path that an arm can follow.

1. Measure the noise in the actions, and smooth them by as much as it calls for.
2. Where they end before the horizon does, forecast them, unless a chunk is running out.
3. Take what stays within the noise for a target that stands.
4. Keep the part of the last path that the arm is already committed to, and join the new one to it.
5. Slow that path wherever the arm could not otherwise stop near the actions.

A smooth path with a full preview passes through all five unchanged.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from subtick.arm.servo import clip
from subtick.arm.timing import whole_steps
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Mask, Record, Records
from subtick.control.settings import Range
from subtick.jit import inline, kernel

EARLIER_TARGETS = 2  # rows of the path from before now

_HISTORY_S = 0.3  # of actions
_SPAN_S = 1 / 30  # of a difference; over less, a rounded action is mostly noise
_NOISE_LASTS_S = 1.0
_STANDS_AFTER_S = 0.15
_ROUGH_NOISE, _SHORT_S = 0.003, 0.07  # rad of noise, and s of preview, that make a path rough
_LEAST_NOISE = 1e-4  # rad; less is the curvature of a smooth path
_STANDING = 3.4  # standard deviations of the noise, within which a target stands
_TREMOR = 2 * TICK  # rad, that adds to this where actions come one at a time
_BRAKING, _LANDING = 15.0, 4.0  # rad/s²; the second is for the end of a chunk that runs out


class ReferenceSettings(NamedTuple):
    """What `python recipes/tune.py reference` finds. They are the same for every controller."""

    speed_lasts_s: Annotated[float, Range(0.05, 1)] = 0.2008  # of a forecast
    trust: Annotated[float, Range(0, 1)] = 0.6101  # the share of the last speed that it starts from
    least_noise: Annotated[float, Range(2e-4, 3e-3)] = 0.000234  # rad, of a single action
    join_rate: Annotated[float, Range(10, 100)] = 29.33  # 1/s, at which a revised path takes over
    chunk_join_rate: Annotated[float, Range(4, 40)] = 7.915  # the same under a preview
    usual_accel: Annotated[float, Range(0.2, 5)] = 0.882  # rad/s², that smoothing takes for motion
    coasting_s: Annotated[float, Range(0.02, 0.3)] = 0.1186  # at their speed, beyond the actions
    gathering: Annotated[float, Range(1, 30)] = 2.261  # rad/s², by which that speed may grow


class Track(Record):
    """One _TRACK record: what is remembered of one joint's actions."""


_TRACK = np.dtype(
    [
        ("age", np.int64),  # steps since a reset
        ("committed", np.int64),  # rows of the path, from now
        ("variance", float),  # rad², of the noise in the mean of a span
        ("width", float),  # rad, within which a target stands
        ("centre", float),  # rad, of a target that stands
        ("stood", float),  # s
        ("speed", float),  # rad/s, that the actions have kept up
    ]
)


class _Rows(NamedTuple):
    """Where things lie among the rows of actions."""

    now: int
    end: int  # of those that are known
    span: int  # rows in _SPAN_S
    dt: float
    running_out: bool


class Reference:
    """The path that a batch of arms follows.

    Attributes:
        action: (arms, 5) rad, the present action as it was sent.
        path: (arms, 5, EARLIER_TARGETS + rows) rad, with a row for each step.
        noise: (arms, 5) rad, the standard deviation of the noise in the actions.
        width: (arms, 5) rad. Actions that stay this near their mean are a target that stands.
        rough: (arms, 5), from 0 for a known, smooth path to 1 for a forecast or a noisy one. Such a
            path is not worth hard feedback, which would only shake the arm.
        running_out: whether the preview is shorter than it was, as when a chunk nears its end.
    """

    settings = ReferenceSettings()

    def __init__(self, dead_time: Floats, rows: int, dt: float) -> None:
        """`dead_time` is (arms, 5) in s."""
        each, self.dt, self.history = dead_time.shape, dt, whole_steps(_HISTORY_S, dt)
        self.path = np.zeros((*each, EARLIER_TARGETS + rows))
        self.noise, self.rough = np.zeros((2, *each))
        # The actions so far and those in the preview, as sent, and then smoothed and forecast.
        self.sent, self.expected = np.zeros((2, *each, self.history + rows))
        self._tracks, self._rows_before, self.running_out = np.zeros(each, _TRACK), 0, False
        self._committed = 1 + (dead_time / dt).astype(np.int64)

    @property
    def action(self) -> Floats:
        return self.sent[..., self.history]

    @property
    def width(self) -> Floats:
        return self._tracks["width"]

    def start(self, fresh: Mask, target: Floats) -> None:
        """Take the `fresh` arms' `target` (arms, n, 5) to have stood until now."""
        self.sent[fresh] = self.path[fresh] = target[fresh, 0, :, None]
        self._tracks[fresh] = 0
        self._tracks["committed"] = self._committed

    def follow(self, target: Floats) -> Floats:
        """Move on one step, to the actions `target` (arms, n, 5) in rad; returns `path`."""
        count, span = target.shape[1], max(round(_SPAN_S / self.dt), 1)
        self.running_out, self._rows_before = count < self._rows_before, count
        end = min(self.history + count, self.sent.shape[2])
        at = _Rows(self.history, end, span, self.dt, self.running_out)
        results = self.sent, self.expected, self.path, self.noise, self.rough
        _follow(self._tracks, at, self.settings, target, *results)
        return self.path


@kernel
def _follow(
    tracks: Records,
    at: _Rows,
    s: ReferenceSettings,
    target: Floats,
    sent: Floats,
    expected: Floats,
    path: Floats,
    noise: Floats,
    rough: Floats,
) -> None:
    known, work = at.end - at.now, np.empty((3, sent.shape[2]))
    for arm in range(len(sent)):
        for j in range(JOINTS):
            actions, wanted, track = sent[arm, j], expected[arm, j], tracks[arm, j]
            for row in range(at.end):
                actions[row] = actions[row + 1] if row < at.now else target[arm, row - at.now, j]
                wanted[row] = actions[row]
            track.age += 1
            variance = _measure_noise(track, actions, at)
            noise[arm, j] = math.sqrt(variance)
            rough[arm, j] = min(noise[arm, j] / _ROUGH_NOISE + (known * at.dt < _SHORT_S), 1.0)
            track.width = _STANDING * noise[arm, j] + _TREMOR * (known == 1)
            variance += s.least_noise**2 * (known == 1)
            if variance:
                weight = variance * at.span / (_SPAN_S * s.usual_accel**2 * at.dt**3)
                _whittaker(wanted, at.end, weight, work)
            _forecast(wanted, at, s)
            _stand_still(track, wanted, at)
            _join(track, wanted, at, s.join_rate if known == 1 else s.chunk_join_rate, path[arm, j])
            _brake(track, actions, at, s, path[arm, j])


@inline
def _measure_noise(track: Track, rows: Floats, at: _Rows) -> float:
    """Successive third differences have a covariance of −15 σ² in noise, and none in motion.

    They are taken between the means of whole spans, so that interpolated actions hide no noise.
    """
    n, newer, older = at.span, 0.0, 0.0
    if track.age + at.end - at.now > 5 * n and not at.running_out:
        for k in range(at.end - n, at.end):
            newer += rows[k] - 3 * rows[k - n] + 3 * rows[k - 2 * n] - rows[k - 3 * n]
            older += rows[k - n] - 3 * rows[k - 2 * n] + 3 * rows[k - 3 * n] - rows[k - 4 * n]
        # One jump of the target is not noise, so an estimate can grow only so fast.
        most = 0.004**2 + 12 * track.variance
        sample = min(max(-newer * older / (15 * n * n), -(_LEAST_NOISE**2)), most)
        share = max(1 / track.age, at.dt / _NOISE_LASTS_S)
        track.variance = max(track.variance + share * (sample - track.variance), 0.0)
    return max(track.variance - _LEAST_NOISE**2, 0.0)


@inline
def _whittaker(y: Floats, n: int, weight: float, work: Floats) -> None:
    """Replace y[:n] by the r of least Σ (r − y)² + weight · Σ (Δ²r)², by banded elimination."""
    pivot, first, second = work[0], work[1], work[2]
    for i in range(n):
        starts, middle, ends = i < n - 2, 0 < i < n - 1, i > 1
        pivot[i] = 1 + weight * (starts + 4 * middle + ends)
        first[i], second[i] = -2 * weight * (starts + middle), weight * starts
    for i in range(n):
        for apart, entry in ((1, first[i]), (2, second[i])):
            if i + apart < n:
                pivot[i + apart] -= entry * entry / pivot[i]
                y[i + apart] -= entry / pivot[i] * y[i]
        if i + 2 < n:
            first[i + 1] -= first[i] * second[i] / pivot[i]
    for i in range(n - 1, -1, -1):
        later = first[i] * y[min(i + 1, n - 1)] + second[i] * y[min(i + 2, n - 1)]
        y[i] = (y[i] - later) / pivot[i]


@inline
def _forecast(rows: Floats, at: _Rows, s: ReferenceSettings) -> None:
    """Go on from the last speed, and let it fade."""
    step = s.trust * (rows[at.end - 1] - rows[at.end - 1 - at.span]) / at.span
    keep = math.exp(-at.dt / s.speed_lasts_s) * (not at.running_out)
    for row in range(at.end, len(rows)):
        step *= keep
        rows[row] = rows[row - 1] + step


@inline
def _stand_still(track: Track, wanted: Floats, at: _Rows) -> None:
    """Pull the rows onto their running mean, up to the first action that leaves the noise."""
    away = wanted[at.now] - track.centre
    track.stood = (track.stood + at.dt) * (abs(away) < track.width)
    track.centre += away * at.dt / min(at.dt + track.stood, 3.0) if track.stood else away
    # At a high rate, even a moving target stays within the noise for a few steps.
    moving = max(2 - track.stood / _STANDS_AFTER_S, 0.0)
    for row in range(at.now - EARLIER_TARGETS, len(wanted) if moving < 1 else 0):
        away = wanted[row] - track.centre
        if at.now <= row < at.end:
            moving = min(max(moving, 4 * abs(away) / track.width - 3), 1.0)
        wanted[row] = track.centre + away * moving


@inline
def _join(track: Track, wanted: Floats, at: _Rows, rate: float, path: Floats) -> None:
    """What the old path is off the new one dies away as a critically damped spring would."""
    shift = at.now - EARLIER_TARGETS  # from a row of the path to one of the actions
    # The spring starts from two rows of the same chunk, or a revision would pass for a speed.
    committed = max(track.committed, min(at.end - at.now, 2)) * (track.age > 1)
    kept, pole = EARLIER_TARGETS + committed, math.exp(-rate * at.dt)
    for row in range(kept):
        path[row] = path[row + 1]
    off = path[kept - 1] - wanted[shift + kept - 1]
    off_before = path[kept - 2] - wanted[shift + kept - 2]
    for row in range(kept, len(path)):
        off, off_before = 2 * pole * off - pole * pole * off_before, off
        path[row] = wanted[shift + row] + off


@inline
def _brake(track: Track, actions: Floats, at: _Rows, s: ReferenceSettings, path: Floats) -> None:
    """Keep the path able to stop within the range of the actions, or where they may coast to.

    Actions that set off abruptly may stop just as abruptly, so their speed counts only by and by.
    """
    last = actions[at.end - 1]
    speed = (last - actions[at.end - 1 - at.span]) / (at.span * at.dt) * (not at.running_out)
    track.speed = clip(speed, max(np.sign(speed) * track.speed, 0.0) + s.gathering * at.dt)
    previewed = at.end == len(actions)
    low = high = last + (speed * _HISTORY_S if previewed else track.speed * s.coasting_s)
    for row in range(at.end):
        low, high = min(low, actions[row]), max(high, actions[row])
    for row in range(EARLIER_TARGETS + track.committed, len(path)):
        before = path[row - 1]
        path[row] = min(path[row], before + _stride(high + track.width - before, at))
        path[row] = max(path[row], before - _stride(before - low + track.width, at))


@inline
def _stride(room: float, at: _Rows) -> float:
    """The longest step after which a path can still stop within `room`."""
    braking = _LANDING if at.running_out else _BRAKING
    return min(room, at.dt * math.sqrt(2 * braking * max(room, 0.0)))

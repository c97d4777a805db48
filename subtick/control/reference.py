"""The reference stage: from the actions that a user sends to a path that an arm can follow.

1. Measure the noise in the actions, and smooth them by as much as it calls for.
2. Where they end before the horizon does, forecast them, but only so far that the arm could still
   stop near the last one. Where a chunk is running out, the path stops with it.
3. Take what stays within the noise for a target that stands.
4. Keep the part of the last path that the arm is already committed to, and join the new one to it.

A smooth path with a full preview passes through all four unchanged.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from subtick.arm.timing import whole_steps
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask, Records, Ticks
from subtick.jit import inline, kernel

EARLIER_TARGETS = 2  # rows of the path from before now

_HISTORY_S = 0.3  # of actions
_SPAN_S = 1 / 30  # of a difference; over less, a rounded action is mostly noise
_NOISE_LASTS_S = 1.0
_STANDS_AFTER_S = 0.15
_LANDING_S = 0.1
_ROUGH_NOISE, _SHORT_S = 0.003, 0.07  # rad of noise, and s of preview, that make a path rough
_LEAST_NOISE = 1e-4  # rad; less is the curvature of a smooth path


class ReferenceSettings(NamedTuple):
    """Tuned in closed loop on episodes 0 to 19 of Ghosty2003/Techin517.

    They give the least error that keeps the arm's acceleration, and its overshoot when the actions
    stop, within the bounds that tests/hardware/test_targets.py holds.
    """

    speed_lasts_s: float = 0.22
    trust: float = 0.55  # the share of its forecast move that the path makes
    farthest: float = 0.3  # rad beyond the last action
    least_doubt: float = 0.001  # rad, of an action that comes alone
    join_rate: float = 36.0  # 1/s, at which a revised path takes over from the last
    chunk_join_rate: float = 12.0  # the same under a preview, where a revision is mostly noise
    usual_accel: float = 0.73  # rad/s², that smoothing takes for motion and not for noise
    standing: float = 3.4  # standard deviations of the noise


_TRACK = np.dtype(
    [
        ("age", np.int64),  # steps since a reset
        ("noise", float),  # rad²
        ("width", float),  # rad, within which a target stands
        ("centre", float),  # rad, of a target that stands
        ("stood", float),  # s
    ]
)


class Reference:
    """The path that a batch of arms follows.

    Attributes:
        action: (arms, 5) rad, the present action as it was sent.
        path: (arms, 5, EARLIER_TARGETS + rows) rad, with a row for each step.
        doubt: (arms, 5) rad, the standard deviation of the noise in the actions.
        rough: (arms, 5), from 0 for a known, smooth path to 1 for a forecast or a noisy one. Such a
            path is not worth hard feedback, which would only shake the arm.
        running_out: whether the preview is shorter than it was, as when a chunk nears its end.
    """

    settings = ReferenceSettings()

    def __init__(self, dead_time: Floats, rows: int, dt: float) -> None:
        """`dead_time` is (arms, 5) in s."""
        each, self.dt, self.history = dead_time.shape, dt, whole_steps(_HISTORY_S, dt)
        self.path = np.zeros((*each, EARLIER_TARGETS + rows))
        self.doubt, self.rough = np.zeros((2, *each))
        # The actions so far and those in the preview, as sent, and then smoothed and forecast.
        self.sent, self.expected = np.zeros((2, *each, self.history + rows))
        self._tracks, self._rows_before, self.running_out = np.zeros(each, _TRACK), 0, False
        self._committed = 1 + (dead_time / dt).astype(np.int64)  # rows, from now

    @property
    def action(self) -> Floats:
        return self.sent[..., self.history]

    def start(self, fresh: Mask, target: Floats) -> None:
        """Take the `fresh` arms' `target` (arms, n, 5) to have stood until now."""
        self.sent[fresh] = self.path[fresh] = target[fresh, 0, :, None]
        self._tracks[fresh] = 0

    def follow(self, target: Floats) -> Floats:
        """Move on one step, to the actions `target` (arms, n, 5) in rad; returns `path`."""
        known, s = min(target.shape[1], self.path.shape[2] - EARLIER_TARGETS), self.settings
        running_out = self.running_out = target.shape[1] < self._rows_before
        self._rows_before = target.shape[1]
        common = self.history, self.dt, self._tracks, self.expected
        _smooth(*common, s, self.doubt, target, known, running_out, self.sent)
        if (end := self.history + known) < self.expected.shape[2]:
            (self._land if running_out else self.forecast)(end)
        np.minimum(self.doubt / _ROUGH_NOISE + (known * self.dt < _SHORT_S), 1, out=self.rough)
        rate = s.join_rate if known == 1 else s.chunk_join_rate
        _join(*common, known, rate, self._committed, self.path)
        return self.path

    def _land(self, end: int) -> None:
        """Ease into the last action, at row `end` − 1: an arm would overshoot a sudden stop."""
        rows, first = self.expected, end - 1 - round(_LANDING_S / self.dt)
        left = np.exp(-np.arange(rows.shape[2] - first) * self.dt / (0.75 * _LANDING_S))
        last = rows[..., end - 1, None].copy()
        rows[..., first:] = last + (rows[..., first, None] - last) * left

    def forecast(self, first: int) -> None:
        """Fill `expected` from row `first` on, out of the rows before it."""
        _extrapolate(self.expected, first, self.dt, self.settings)


@kernel
def _smooth(
    now: int,
    dt: float,
    tracks: Records,
    expected: Floats,
    s: ReferenceSettings,
    doubt: Floats,
    target: Floats,
    known: int,
    running_out: bool,
    sent: Floats,
) -> None:
    end, work = now + known, np.empty((3, sent.shape[2]))
    for arm in range(len(sent)):
        for j in range(JOINTS):
            rows, track = sent[arm, j], tracks[arm, j]
            for row in range(now):
                rows[row] = rows[row + 1]
            for row in range(known):
                rows[now + row] = target[arm, row, j]
            track.age += 1
            if track.age + known > 5 and not running_out:
                _measure_noise(track, rows, end, max(1 / track.age, dt / _NOISE_LASTS_S))
            noise = max(track.noise - _LEAST_NOISE**2, 0.0)
            doubt[arm, j], smooth = math.sqrt(noise), expected[arm, j]
            noise += s.least_doubt**2 * (known == 1)
            track.width = s.standing * math.sqrt(noise)
            for row in range(end):
                smooth[row] = rows[row]
            if noise:
                _whittaker(smooth, end, 30 * noise / (s.usual_accel**2 * dt**3), work)
            smooth[end:] = smooth[end - 1]


@inline
def _measure_noise(track: Any, rows: Floats, end: int, share: float) -> None:
    """Successive third differences have a covariance of −15 σ² in noise, and none in motion."""
    a, b, c, d, e = rows[end - 5], rows[end - 4], rows[end - 3], rows[end - 2], rows[end - 1]
    sample = -(e - 3 * d + 3 * c - b) * (d - 3 * c + 3 * b - a) / 15
    # One jump of the target is not noise, so an estimate can grow only so fast.
    most = 0.004**2 + 12 * track.noise
    track.noise += share * (min(max(sample, -(_LEAST_NOISE**2)), most) - track.noise)
    track.noise = max(track.noise, 0.0)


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


@kernel
def _extrapolate(expected: Floats, first: int, dt: float, s: ReferenceSettings) -> None:
    """Go on from the last speed, and let it fade."""
    span, last, keep = max(round(_SPAN_S / dt), 1), first - 1, math.exp(-dt / s.speed_lasts_s)
    for arm in range(len(expected)):
        for j in range(JOINTS):
            rows, move = expected[arm, j], 0.0
            step = s.trust * (rows[last] - rows[last - span]) / span
            for row in range(first, len(rows)):
                step *= keep
                move += step
                rows[row] = rows[last] + s.farthest * math.tanh(move / s.farthest)


@kernel
def _join(
    now: int,
    dt: float,
    tracks: Records,
    expected: Floats,
    known: int,
    rate: float,
    committed: Ticks,
    path: Floats,
) -> None:
    shift = now - EARLIER_TARGETS  # from a row of the path to one of the actions
    for arm in range(len(path)):
        for j in range(JOINTS):
            rows, wanted, track = path[arm, j], expected[arm, j], tracks[arm, j]
            _stand_still(track, wanted, now, now + known, dt)
            kept = EARLIER_TARGETS + committed[arm, j] * (track.age > 1)
            for row in range(kept):
                rows[row] = rows[row + 1]
            # What the old path is off the new one dies away as a critically damped spring would.
            pole = math.exp(-rate * dt)
            off = rows[kept - 1] - wanted[shift + kept - 1]
            off_before = rows[kept - 2] - wanted[shift + kept - 2]
            for row in range(kept, len(rows)):
                off, off_before = 2 * pole * off - pole * pole * off_before, off
                rows[row] = wanted[shift + row] + off


@inline
def _stand_still(track: Any, wanted: Floats, now: int, end: int, dt: float) -> None:
    """Pull the rows onto their running mean, up to the first action that leaves the noise."""
    away = wanted[now] - track.centre
    track.stood = (track.stood + dt) * (abs(away) < track.width)
    track.centre += away * dt / min(dt + track.stood, 3.0) if track.stood else away
    moving = max(1 - track.stood / _STANDS_AFTER_S, 0.0)
    for row in range(now - EARLIER_TARGETS, len(wanted) if track.stood else 0):
        away = wanted[row] - track.centre
        if now <= row < end:
            moving = min(max(moving, 4 * abs(away) / track.width - 3), 1.0)
        wanted[row] = track.centre + away * moving

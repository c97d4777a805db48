"""95 % bootstrap intervals over episodes."""

import numpy as np
from scipy.stats import bootstrap

from subtick.arrays import Floats
from subtick.eval.metrics import Scores

Interval = tuple[float, float]


def rms_interval(scores: Scores, repeats: int = 1) -> Interval:
    """If the episodes are `repeats` rounds of the same paths, a path is resampled whole."""
    return _root_ratio_interval(scores.joint_squares.mean(axis=1), scores.steps, repeats)


def tip_interval(scores: Scores, repeats: int = 1) -> Interval:
    return _root_ratio_interval(scores.tip_squares, scores.steps, repeats)


def ratio_interval(above: Scores, below: Scores, repeats: int = 1) -> Interval:
    """Of one RMS error over another on the same episodes; each resample keeps the pairs."""
    top, bottom = (scores.joint_squares.sum(axis=1) for scores in (above, below))
    return _root_ratio_interval(top, bottom, repeats)


def _root_ratio(top: Floats, bottom: Floats, axis: int = 0) -> Floats:
    return np.sqrt(top.sum(axis) / bottom.sum(axis))


def _root_ratio_interval(top: Floats, bottom: Floats, repeats: int) -> Interval:
    sums = [each.reshape(repeats, -1).sum(axis=0) for each in (top, bottom)]
    low = high = _root_ratio(*sums)
    if len(sums[0]) > 1:
        low, high = bootstrap(
            sums, _root_ratio, n_resamples=2000, batch=100, paired=True, method="percentile", rng=0
        ).confidence_interval
    return float(low), float(high)

"""95 % bootstrap intervals over episodes."""

from collections.abc import Callable

import numpy as np
from scipy.stats import bootstrap

from subtick.arm.ticks import Floats
from subtick.eval.metrics import Scores

Interval = tuple[float, float]


def rms_interval(scores: Scores) -> Interval:
    return _root_ratio_interval(scores.joint_squares.mean(axis=1), scores.steps)


def ratio_interval(above: Scores, below: Scores) -> Interval:
    """Of one RMS error over another on the same episodes; each resample keeps the pairs."""
    return _root_ratio_interval(above.joint_squares.sum(axis=1), below.joint_squares.sum(axis=1))


def _root_ratio_interval(top: Floats, bottom: Floats) -> Interval:
    statistic: Callable[..., Floats] = lambda a, b, axis: np.sqrt(a.sum(axis) / b.sum(axis))  # noqa: E731
    if len(top) < 2:
        return (float(statistic(top, bottom, 0)),) * 2
    low, high = bootstrap(
        (top, bottom),
        statistic,
        n_resamples=2000,
        batch=100,
        paired=True,
        method="percentile",
        rng=0,
    ).confidence_interval
    return float(low), float(high)

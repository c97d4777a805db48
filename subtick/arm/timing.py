"""Control rates, and how far ahead a controller looks."""

import math

from subtick.errors import require_within

HORIZON_S = 0.25  # how far ahead controllers plan

MAX_SUBSTEP_S = 1 / 240  # of the physics
MIN_RATE_HZ, MAX_RATE_HZ = 20, 120


def period(rate_hz: float) -> float:
    """The length of a control step in s."""
    require_within("the rate in Hz", rate_hz, MIN_RATE_HZ, MAX_RATE_HZ)
    return 1 / rate_hz


def whole_steps(seconds: float, dt: float) -> int:
    """The fewest steps of `dt` that cover `seconds`."""
    return math.ceil(seconds / dt - 1e-9)


def preview_rows(dt: float, dead_time: float) -> int:
    """Rows of target in a full preview: now, the horizon and the dead time, and three to spare."""
    return 1 + whole_steps(HORIZON_S, dt) + whole_steps(dead_time, dt) + 3

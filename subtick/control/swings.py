"""Counting the turns of a signal that swings to and fro, and of no ripple on it."""

from typing import Any

import numpy as np

from subtick.arm.servo import clip
from subtick.jit import inline

SWING = np.dtype([("trailing", float), ("way", float)])


@inline
def turned(swing: Any, value: float, size: float) -> bool:
    """Whether `value` has just come back by `size` from its furthest; `swing` is a SWING record."""
    dragged = value + clip(swing.trailing - value, size / 2)
    way, before = np.sign(dragged - swing.trailing), swing.way
    swing.trailing, swing.way = dragged, way if abs(dragged - swing.trailing) > 1e-12 else before
    return bool(swing.way * before < 0)

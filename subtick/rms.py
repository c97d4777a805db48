"""The root mean square: of everything, and of each joint."""

from collections.abc import Sequence

import numpy as np

from subtick.arrays import Floats


def rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def joint_rms(errors: Sequence[Floats]) -> Floats:
    """Each joint's RMS (5,) over all rows of these errors (n, 5)."""
    return np.sqrt(np.mean(np.concatenate(errors) ** 2, axis=0))

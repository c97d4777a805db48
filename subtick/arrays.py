"""Names for the arrays that pass through subtick."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ticks = NDArray[np.int64]
Mask = NDArray[np.bool_]
Records = NDArray[Any]  # a structured array

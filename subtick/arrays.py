"""Names for the arrays that pass through subtick."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ticks = NDArray[np.int64]
Mask = NDArray[np.bool_]
Records = NDArray[Any]  # a structured array
Indices = NDArray[np.intp]

# Single records, which only compiled code can type. Each is named after its dtype.
Block = Any  # arm.servo.BLOCK: eight arms of the plant
World = Any  # envs.episodes.WORLD: the surroundings of one episode
Joint = Any  # control.dynamics.JOINT: what a controller knows of one joint
CourseStep = Any  # control.course.COURSE: one joint's target in one step
Rollouts = Any  # control.dynamics.ROLLOUTS: eight futures of one arm, side by side

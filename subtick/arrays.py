"""Names for the arrays that pass through subtick."""

from typing import TYPE_CHECKING, Any, NewType

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ticks = NDArray[np.int64]
Mask = NDArray[np.bool_]
Records = NDArray[Any]  # a structured array
Indices = NDArray[np.intp]

Joints = NewType("Joints", Records)  # of control.dynamics.JOINT
Course = NewType("Course", Records)  # of control.course.COURSE


class Record:
    """One element of a structured array, whose fields compiled code reads as attributes."""

    if TYPE_CHECKING:

        def __getattr__(self, field: str) -> Any: ...
        def __setattr__(self, field: str, value: Any) -> None: ...


class Block(Record):
    """arm.servo.BLOCK: eight arms of the plant."""


class World(Record):
    """envs.episodes.WORLD: the surroundings of one episode."""


class Joint(Record):
    """control.dynamics.JOINT: what a controller knows of one joint."""


class CourseStep(Record):
    """control.course.COURSE: one joint's target in one step."""


class Rollouts(Record):
    """control.dynamics.ROLLOUTS: eight futures of one arm, side by side."""

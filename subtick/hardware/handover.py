"""Handing a joint to the plain goal while its target jumps, and back to the controller after.

A controller aims ahead of the target, so it overshoots one that starts or stops at once. A plain
goal never does.
"""

import numpy as np

from subtick.arm.servo import clip
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask, Records
from subtick.jit import kernel

_JUMP = 0.07, 0.2  # rad off its course within a span: of a lone action, and of a chunk
_SPAN_S = 1 / 30
_FIRST_SLEW, _NO_SLEW = 0.012, 9.0  # rad a step
_EASE_S = 0.15  # for which the goal then stays plain, and over which it is handed back

_COURSE = np.dtype(
    [
        ("next", float),  # rad, where the target was heading
        ("off", float),  # rad by which it has lately left that course
        ("ease", float),  # the controller's share, where it is above 0
        ("departure", float),  # rad, of the last goal from the target
        ("slew", float),  # rad by which that may change in a step
    ]
)


class Handover:
    def __init__(self, angle: Floats) -> None:
        self._courses = np.zeros(JOINTS, _COURSE)
        self._courses["next"], self._courses["slew"] = angle, _NO_SLEW

    def drop(self, joints: Mask) -> None:
        """Treat the targets of these `joints` (5,) as if they had jumped."""
        self._courses["ease"][joints] = -1.0

    def ease_in(self) -> None:
        """After missed steps, a controller finds the arm off its track and would jerk it back."""
        self._courses["slew"] = _FIRST_SLEW

    def blend(
        self, plain: Floats, wanted: Floats, path: Floats, chunk: bool, followed: bool, dt: float
    ) -> Floats:
        """Between the `plain` goal and the `wanted` one, (5,) in rad.

        `path` (n, 5) is the target from now on. While it cannot be `followed`, all joints ease
        over to the plain goal.
        """
        return _blend(self._courses, plain, wanted, path, _JUMP[chunk], followed, dt)


@kernel
def _blend(
    courses: Records,
    plain: Floats,
    wanted: Floats,
    path: Floats,
    jump: float,
    followed: bool,
    dt: float,
) -> Floats:
    goal = np.empty(JOINTS)
    for j, course in enumerate(courses):
        course.off = course.off * np.exp(-dt / _SPAN_S) + path[0, j] - course.next
        course.next, ease = path[1, j], course.ease + (dt if followed else -dt) / _EASE_S
        course.ease = min(max(ease, -1.0), 1.0) if abs(course.off) < jump else -1.0
        departure = plain[j] + max(course.ease, 0.0) * (wanted[j] - plain[j]) - path[0, j]
        course.departure += clip(departure - course.departure, course.slew)
        course.slew = min(course.slew * np.exp(dt / _EASE_S), _NO_SLEW)
        goal[j] = path[0, j] + course.departure
    return goal

"""mypy reads this, and fails if it ever accepts these calls, since it reports an unused ignore."""

from subtick.arrays import CourseStep, Joint, Rollouts
from subtick.control.dynamics import advance, rest
from subtick.control.model import JointModel


def swapped(model: JointModel, r: Rollouts, joint: Joint, step: CourseStep) -> None:
    advance(r, model.course, model.joints, 0)  # type: ignore[arg-type]
    rest(step, joint, 0.0, model.state)  # type: ignore[arg-type]

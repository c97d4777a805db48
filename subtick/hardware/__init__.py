"""Driving a real arm: the LeRobot bridge, its safety limits, and the motions to play.

An action goes from the `Bridge` to its tracker, and there through the target's limits, the
reference arm, the controller, the contact rule and the goal's limits. The bridge then sends the
goal to LeRobot's robot, or to a `SimulatedFollower`.
"""

from subtick.hardware.bridge import Bridge, Step
from subtick.hardware.events import Event
from subtick.hardware.limits import Limits
from subtick.hardware.simulated import SimulatedArm, SimulatedFollower

__all__ = ["Bridge", "Event", "Limits", "SimulatedArm", "SimulatedFollower", "Step"]

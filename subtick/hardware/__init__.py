"""Driving a real arm: the LeRobot bridge, its safety limits, and the motions to play.

Session ─► Bridge ─► Tracker: TargetLimiter ─► controller ─► GoalLimiter
              └────► Follower ─► LeRobot's robot, or SimulatedFollower
"""

from subtick.hardware.bridge import Bridge
from subtick.hardware.limits import Limits
from subtick.hardware.simulated import SimulatedFollower

__all__ = ["Bridge", "Limits", "SimulatedFollower"]

"""Driving a real arm: the LeRobot bridge, its servo loop, and the motions to play.

    send_action ─► timeline ─► reference ─► controller ─► envelope ─► bus
    get_observation ◄─ latest reading ◄─────────────────────────────────┘

The caller has the `Bridge`, at any pace. The rest is the servo loop, which keeps its own rate.
"""

from subtick.hardware.bridge import Bridge
from subtick.hardware.events import Event
from subtick.hardware.limits import Limits
from subtick.hardware.loop import Step
from subtick.hardware.simulated import SimulatedFollower
from subtick.hardware.simulated_arm import SimulatedArm

__all__ = ["Bridge", "Event", "Limits", "SimulatedArm", "SimulatedFollower", "Step"]

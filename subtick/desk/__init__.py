"""The desk: what owners do to an arm, played through the real bridge beside plain LeRobot."""

from subtick.desk import gentleness, motions, pace  # noqa: F401  (they register their scenarios)
from subtick.desk.rig import Driver, Rig, Setup
from subtick.desk.scenario import SCENARIOS, Bound, scenario
from subtick.desk.verdicts import Check, run_desk

__all__ = ["SCENARIOS", "Bound", "Check", "Driver", "Rig", "Setup", "run_desk", "scenario"]

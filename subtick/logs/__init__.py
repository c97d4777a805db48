"""Recordings of real arms: their formats, units and calibration."""

from subtick.logs.calibration import Calibration, load_calibration
from subtick.logs.recording import Recording, TargetPath, Targets, read_logs, read_targets
from subtick.logs.segments import Segment
from subtick.logs.writer import LogWriter, write_goals

__all__ = [
    "Calibration",
    "LogWriter",
    "Recording",
    "Segment",
    "TargetPath",
    "Targets",
    "load_calibration",
    "read_logs",
    "read_targets",
    "write_goals",
]

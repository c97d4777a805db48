"""The options of every command that reads logs."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Reading logs")


Logs = Annotated[
    list[Path],
    typer.Argument(metavar="LOG...", help="CSV or Parquet logs, folders, or LeRobot datasets."),
]
Side = Annotated[str | None, _option("left|right", "The arm, where a log has two.")]
Unit = Annotated[
    str | None,
    _option("rad|deg|ticks|norm", "Inferred if left out; norm is LeRobot's -100..100."),
]
GoalUnit = Annotated[
    str | None, _option("UNIT", "Of the goals, if it is not that of the readings.")
]
Columns = Annotated[
    str | None, _option("MAP", "Other column names, as in 'time=stamp,goal=cmd_*,reading=enc_*'.")
]
CalibrationFile = Annotated[Path | None, _option("FILE", "The follower's LeRobot calibration.")]
Episodes = Annotated[str | None, _option("LIST", "Only these episodes, such as 0-19,25.")]


def print_notes(notes: list[str]) -> None:
    """Say what the reader inferred, on stderr so that JSON stays alone on stdout."""
    for note in notes:
        print(note, file=sys.stderr)

"""`subtick replay`."""

from typing import Annotated

import typer

from subtick.cli.log_options import (
    CalibrationFile,
    Columns,
    Episodes,
    GoalUnit,
    Logs,
    Side,
    Unit,
    print_notes,
)
from subtick.cli.options import CONSTANTS_HELP, Json, Settings, print_json


def replay(
    logs: Logs,
    constants: Annotated[str, typer.Option(metavar="NAME|FILE", help=CONSTANTS_HELP)],
    observer: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="To score beside kalman, ekf and learned; may repeat."),
    ] = None,
    settings: Settings = None,
    side: Side = None,
    unit: Unit = None,
    calibration: CalibrationFile = None,
    episodes: Episodes = None,
    columns: Columns = None,
    goal_unit: GoalUnit = None,
    json: Json = False,
) -> None:
    """Score a model and observers on logs."""
    from subtick.logs import read_logs
    from subtick.sysid.replay import describe, score_logs

    recording = read_logs(logs, side, unit, calibration, episodes, columns, goal_unit)
    print_notes(recording.notes)
    figures = score_logs(recording.segments, constants, observer or (), settings or ())
    print_notes(figures["notes"])
    if json:
        print_json(figures)
    else:
        print(describe(figures))

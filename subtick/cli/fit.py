"""`subtick fit`."""

from pathlib import Path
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


def fit(
    context: typer.Context,
    logs: Logs,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The constants file; a plot goes beside it.")
    ] = Path("arm.toml"),
    side: Side = None,
    unit: Unit = None,
    calibration: CalibrationFile = None,
    episodes: Episodes = None,
    columns: Columns = None,
    goal_unit: GoalUnit = None,
    p_gain: Annotated[
        float | None,
        typer.Option(metavar="P", help="The servos' P register.", show_default="the log's, or 16"),
    ] = None,
    advice: Annotated[
        bool, typer.Option(help="Simulate what the LeRobot plug-in would gain on this arm.")
    ] = True,
) -> None:
    """Find an arm's servo constants from its logs, and say how to use them."""
    from rich.console import Console

    from subtick.logs import read_logs
    from subtick.sysid import report, saving
    from subtick.sysid.fitting import fit_arm
    from subtick.sysid.verdict import judge

    context.with_resource(saving.claim_fit(out))
    recording = read_logs(logs, side, unit, calibration, episodes, columns, goal_unit)
    print_notes(recording.notes)
    with Console(stderr=True).status("Fitting"):
        p_gain = recording.p_gain if p_gain is None else p_gain
        result = fit_arm(recording.segments, 0, p_gain, recording.goal_profile)
    verdict = judge(result)
    news = saving.save(result, out, verdict.usable)
    Console().print(report.as_table(result))
    remarks = report.remarks(result) if verdict.usable else []
    print(*remarks, *report.summary(result), news, "", verdict, sep="\n")
    if not verdict.usable:
        raise typer.Exit(2)
    if advice:
        from subtick.advice import advise

        with Console(stderr=True).status("Trying the fit at the desk"):
            found = advise(out, recording.actions, stiff=not recording.goal_profile)
        Console().print("", found.as_table())
        print(found.as_text())

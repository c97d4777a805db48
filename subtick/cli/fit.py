"""`subtick fit`."""

from pathlib import Path
from typing import Annotated

import typer

from subtick.cli.log_options import CalibrationFile, Episodes, Logs, Side, Unit, print_notes


def fit(
    logs: Logs,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The constants file; a plot goes beside it.")
    ] = Path("arm.toml"),
    side: Side = None,
    unit: Unit = None,
    calibration: CalibrationFile = None,
    episodes: Episodes = None,
) -> None:
    """Find an arm's servo constants from its logs."""
    from rich.console import Console

    from subtick.logs import read_logs
    from subtick.sysid import report
    from subtick.sysid.fitting import fit_arm

    report.check_destination(out)
    recording = read_logs(logs, side, unit, calibration, episodes)
    print_notes(recording.notes)
    with Console(stderr=True).status("Fitting"):
        result = fit_arm(recording.segments)
    plot = report.save(result, out)
    Console().print(report.as_table(result))
    print(*report.remarks(result), *report.summary(result), f"Wrote {out} and {plot}", sep="\n")

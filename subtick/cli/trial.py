"""`subtick trial`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from subtick.cli import arm_options as arm
from subtick.cli.log_options import print_notes
from subtick.cli.options import Rate


def trial(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")] = Path("trial"),
    rate: Rate = 30,
    duration: Annotated[float, typer.Option(metavar="S", help="Of the recording.")] = 120,
    servos: arm.Servos = "stock",
    seed: arm.Seed = 0,
    port: arm.Port = None,
    robot_id: arm.RobotId = None,
    sim: arm.Sim = False,
) -> None:
    """Compare an arm with our prediction: record, fit, and try each controller."""
    from rich.console import Console

    from subtick.claims import claim_folder
    from subtick.hardware.session import Stopped
    from subtick.hardware.trial import as_table, run_trial

    context.with_resource(claim_folder(out))
    robot = arm.real_follower(port, robot_id, sim) or arm.simulated_follower(
        "lerobot", rate, seed, None, None, ""
    )
    try:
        report = run_trial(robot, out, rate, duration, lambda news: print_notes([news]), servos)
    except Stopped as cause:
        print_notes([f"subtick: stopped: {cause}. The torque is still on. The logs are in {out}"])
        sys.exit(1)
    Console().print(as_table(report))
    print(f"The arm is back where it began, with the torque still on. All of this is in {out}.")

"""`subtick excite`."""

import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from subtick.cli import arm_options as arm
from subtick.cli.options import Rate


def excite(
    out: Annotated[
        Path,
        typer.Option(metavar="FILE", help="A new CSV file: the log, or with no arm the goals."),
    ],
    rate: Rate = 30,
    duration: Annotated[float, typer.Option(metavar="S", help="From 20 to 3600.")] = 180,
    seed: arm.Seed = 0,
    port: arm.Port = None,
    robot_id: arm.RobotId = None,
    release: arm.Release = False,
    sim: arm.Sim = False,
    sim_arm: arm.SimArm = None,
    sim_suite: arm.SimSuite = None,
    sim_faults: arm.SimFaults = "",
) -> None:
    """Record a log worth fitting: steps, short shakes, and a smooth multisine."""
    from subtick.hardware import Limits
    from subtick.hardware.session import Session
    from subtick.logs.writer import require_new_csv, write_goals
    from subtick.sysid.excitation import excitation

    require_new_csv(out)
    goal = excitation(rate, duration)
    if not (sim or port or robot_id):
        write_goals(out, 1 / rate, goal)
        print(f"Wrote {duration:g} s of goals at {rate:g} Hz to {out}")
        print("To record them on an arm, give --port and --id, or --sim.")
        return
    robot = arm.real_follower(port, robot_id, sim) or arm.simulated_follower(
        "lerobot", rate, seed, sim_arm, sim_suite, sim_faults
    )
    sharp_steps = Limits(max_speed=math.inf)
    if not arm.perform(
        Session(robot, [goal], ["direct"], "lerobot", rate, sharp_steps), out, release
    ):
        sys.exit(1)

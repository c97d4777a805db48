"""The options of every command that drives an arm."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from subtick.cli.options import names
from subtick.errors import InputError

if TYPE_CHECKING:
    from pathlib import Path

    from subtick.hardware.session import Session


def _option(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel)


_REAL, _SIM = "A real arm", "A simulated arm"
Port = Annotated[str | None, _option(_REAL, "As lerobot-find-port prints it.", metavar="DEVICE")]
RobotId = Annotated[
    str | None, _option(_REAL, "The id given to lerobot-calibrate.", "--id", metavar="NAME")
]
Release = Annotated[
    bool, _option(_REAL, "Take the torque off once the arm is back where it began.", "--release")
]
Servos = Annotated[
    str,
    typer.Option(metavar="KIND", help="stock, or stiff: P = 32 and no goal profile, until exit."),
]
Sim = Annotated[bool, _option(_SIM, "Rehearse without hardware.", "--sim")]
SimArm = Annotated[
    str | None,
    _option(_SIM, "Its true constants; else a drift from those nominal.", metavar="NAME|FILE"),
]
SimSuite = Annotated[
    str | None, _option(_SIM, "Vary the arm as this suite does, such as load.", metavar="NAME")
]
SimFaults = Annotated[str, _option(_SIM, "Any of drops,stall,slow,accel.", metavar="LIST")]
Seed = Annotated[int, typer.Option(metavar="N", help="Of a simulated arm, and of run's path.")]


def real_follower(port: str | None, robot_id: str | None, sim: bool) -> Any:
    """The follower that the options name, not yet connected; None for the simulated one."""
    from subtick.hardware.follower import make_follower

    if sim and port is None:
        return None
    if sim or port is None or robot_id is None:
        raise InputError("give --port and --id to drive your arm, or --sim alone to rehearse")
    return make_follower(port, robot_id)


def simulated_follower(
    nominal: str, rate: float, seed: int, true: str | None, suite: str | None, faults: str
) -> Any:
    from subtick.hardware import SimulatedFollower

    suite = suite or ("nominal" if true else "drift")
    return SimulatedFollower(true or nominal, rate, suite, seed, names(faults))


def perform(session: "Session", log: "Path", release: bool) -> bool:
    """Run `session`, and say how the arm was left. Returns whether it ran to the end."""
    from subtick.hardware.session import Stopped

    for joint in session.clipped:
        print(f"{joint}: the path is cut to the calibrated range", file=sys.stderr)
    print(f"Driving {session.robot}. Ctrl-C stops it and holds it.", file=sys.stderr)
    try:
        session.run(log, release)
    except Stopped as cause:
        print(f"subtick: stopped: {cause}. The torque is still on. Wrote {log}", file=sys.stderr)
        return False
    torque = "off" if release else "still on"
    print(f"The arm is back where it began, with the torque {torque}. Wrote {log}", file=sys.stderr)
    return True

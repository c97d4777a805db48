"""`subtick run`."""

import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from subtick.cli import arm_options as arm
from subtick.cli.log_options import CalibrationFile, Episodes, Side, Unit, print_notes
from subtick.cli.options import CONSTANTS_HELP, Json, Rate, Settings, names, print_json


def _limit(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Limits")


def run(
    controllers: Annotated[
        str, typer.Option(metavar="A,B", help="They take turns in the order A, B, A.")
    ] = "direct,pi",
    constants: Annotated[str, typer.Option(metavar="NAME|FILE", help=CONSTANTS_HELP)] = "lerobot",
    path: Annotated[
        str,
        typer.Option(
            metavar="NAME|LOG",
            help="multisine, reach, policy, hand, hold, drawing, excitation, or a log to repeat.",
        ),
    ] = "multisine",
    duration: Annotated[float, typer.Option(metavar="S", help="Of a built-in path.")] = 20,
    rate: Rate = 30,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new CSV log; else run-DATE-TIME.csv.")
    ] = None,
    settings: Settings = None,
    json: Json = False,
    servos: arm.Servos = "stock",
    seed: arm.Seed = 0,
    port: arm.Port = None,
    robot_id: arm.RobotId = None,
    release: arm.Release = False,
    sim: arm.Sim = False,
    sim_arm: arm.SimArm = None,
    sim_suite: arm.SimSuite = None,
    sim_faults: arm.SimFaults = "",
    max_step: Annotated[float | None, _limit("RAD", "From goal to goal; 0.25.")] = None,
    max_push: Annotated[float | None, _limit("RAD", "Of a joint that stands.")] = None,
    max_speed: Annotated[float | None, _limit("RAD/S", "Of the target; 6.")] = None,
    payload: Annotated[float | None, _limit("KG", "That the arm makes up for; 0.2.")] = None,
    side: Side = None,
    unit: Unit = None,
    calibration: CalibrationFile = None,
    episodes: Episodes = None,
) -> None:
    """Play a path on an arm, log it, and compare controllers."""
    from rich.console import Console

    from subtick.arm.timing import period
    from subtick.controllers import check_settings
    from subtick.hardware import Limits, comparison, motions
    from subtick.hardware.events import TROUBLES, Event
    from subtick.hardware.session import Session
    from subtick.logs import read_targets
    from subtick.logs.writer import require_new_csv

    out = out or Path(time.strftime("run-%Y%m%d-%H%M%S.csv"))
    require_new_csv(out)
    given = {"max_step": max_step, "max_push": max_push, "max_speed": max_speed, "payload": payload}
    limits = Limits(**{name: value for name, value in given.items() if value is not None})
    order = comparison.mirrored(names(controllers))
    check_settings(order, settings or ())
    if path in motions.BUILT_IN or not Path(path).exists():
        paths = [motions.built_in_path(path, rate, duration, seed)]
    else:
        recorded = read_targets(path, side, unit, calibration, episodes)
        print_notes(recorded.notes)
        paths = motions.recorded_paths(recorded.paths, period(rate))
    robot = arm.real_follower(port, robot_id, sim) or arm.simulated_follower(
        constants, rate, seed, sim_arm, sim_suite, sim_faults
    )
    with Console(stderr=True).status("Preparing the controllers"):
        session = Session(robot, paths, order, constants, rate, limits, settings or (), servos)
    finished = arm.perform(session, out, release)

    summary, shakers = comparison.summarise(session.legs), comparison.shakers(session.legs)
    if json:
        about = {"simulated": sim, "finished": finished, "shook": shakers, "log": str(out)}
        print_json(summary | about)
    elif summary["results"]:
        Console().print(comparison.as_table(summary, str(robot)))
    print_notes(comparison.remarks(summary))
    print_notes([f"{name}: {TROUBLES[Event.SHOOK]}" for name in shakers])
    if shakers or not finished:
        sys.exit(1)

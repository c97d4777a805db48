"""`subtick desk`."""

import json as json_format
import sys
from pathlib import Path
from typing import Annotated

import typer

from subtick.cli.arm_options import Servos
from subtick.cli.log_options import CalibrationFile, Episodes, Side, Unit, print_notes
from subtick.cli.options import CONSTANTS_HELP, Json, Rate, names, print_json, progress_bar


def desk(
    context: typer.Context,
    controllers: Annotated[
        str, typer.Option(metavar="A,B", help="Any that `bench` takes, your own included.")
    ] = "pi,mpca,mpc+ekf,learned",
    constants: Annotated[str, typer.Option(metavar="NAME|FILE", help=CONSTANTS_HELP)] = "lerobot",
    sim_arm: Annotated[
        str | None,
        typer.Option(metavar="NAME|FILE", help="What the arms vary around, if not the constants."),
    ] = None,
    rate: Rate = 60,
    servos: Servos = "stock",
    payload: Annotated[float, typer.Option(metavar="KG", help="The rated payload.")] = 0.2,
    scenarios: Annotated[str, typer.Option(metavar="A,B", help="Only these.")] = "",
    effort: Annotated[
        str, typer.Option(metavar="KIND", help="short, usual, or thorough: each case on each arm.")
    ] = "usual",
    hand: Annotated[
        Path | None, typer.Option(metavar="LOG", help="Recorded actions, in place of drawn ones.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Of the arms and the paths.")] = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder, for pictures of failures.")
    ] = None,
    json: Json = False,
    side: Side = None,
    unit: Unit = None,
    calibration: CalibrationFile = None,
    episodes: Episodes = None,
) -> None:
    """May this controller go on an arm? Try it beside plain LeRobot on what owners do."""
    from rich.console import Console

    from subtick.claims import claim_folder
    from subtick.desk import Setup, report, run_desk
    from subtick.desk.motions import recorded_hand
    from subtick.desk.verdicts import trials
    from subtick.files import write_whole
    from subtick.logs import read_targets

    if out:
        context.with_resource(claim_folder(out))
    hands = None
    if hand:
        recorded = read_targets(hand, side, unit, calibration, episodes)
        print_notes(recorded.notes)
        hands = {hand.name: recorded_hand(recorded.paths)}
    setup, chosen = Setup(constants, sim_arm, rate, servos, payload, seed), names(scenarios)
    with progress_bar() as bar:
        task = bar.add_task("At the desk", total=1)
        checks = run_desk(
            names(controllers),
            setup,
            chosen,
            effort,
            hands,
            jobs=None,
            progress=lambda done: bar.update(task, completed=done),
        )
    failures = [check for check in report.worst(checks) if not check.passed]
    if json:
        print_json(report.as_json(checks, setup))
    else:
        Console(width=max(Console().width, 60 + 20 * len(names(controllers)))).print(
            report.as_table(checks)
        )
        print_notes([report.describe(check) for check in failures])
    if out:
        write_whole(out / "desk.json", json_format.dumps(report.as_json(checks, setup), indent=2))
        planned = {trial[:3]: trial for trial in trials(chosen, effort, hands)}
        for number, check in enumerate(failures, 1):
            chart = report.draw(check, planned[check.scenario, check.case, check.arm], setup)
            write_whole(out / report.picture_name(check, number), chart.as_bytes())
        print_notes([f"Wrote desk.json and {len(failures)} pictures of failures to {out}"])
    if failures:
        sys.exit(1)

"""`subtick bench`."""

from pathlib import Path
from typing import Annotated

import typer

from subtick.cli import log_options
from subtick.cli.options import (
    SUITES_HELP,
    Constants,
    Controllers,
    Json,
    Rate,
    Settings,
    Split,
    names,
    print_json,
    progress_bar,
)
from subtick.errors import InputError


def bench(
    context: typer.Context,
    controllers: Controllers = "direct,pi,mpc,mpca,mpc+ekf,learned",
    suites: Annotated[
        str,
        typer.Option(metavar="A,B", help=SUITES_HELP),
    ] = "lerobot,drift,load",
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FACTOR=A,B", help="Score each value, as in bits=10,12. Twice gives a grid."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="The first test seed.")] = 0,
    seeds: Annotated[int, typer.Option(help="Seeds to pool; published figures pool 5.")] = 1,
    episodes: Annotated[
        int | None,
        typer.Option(help="Of each suite and seed.", show_default="96, or every recorded path"),
    ] = None,
    rate: Rate = 30,
    preview: Annotated[
        float | None,
        typer.Option(
            metavar="S", help="Of the target; 0 is teleoperation.", show_default="the suite's"
        ),
    ] = None,
    constants: Constants = None,
    settings: Settings = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For the ratios.", show_default="mpca, or the first"),
    ] = None,
    engine: Annotated[str, typer.Option(metavar="mujoco|fast")] = "mujoco",
    split: Split = "test",
    paths: Annotated[
        list[Path] | None,
        typer.Option(metavar="LOG", help="Track recorded actions instead of drawn paths."),
    ] = None,
    side: log_options.Side = None,
    unit: log_options.Unit = None,
    calibration: log_options.CalibrationFile = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the results and a report here.")
    ] = None,
    json: Json = False,
) -> None:
    """Score controllers side by side on simulated arms."""
    from rich.console import Console

    from subtick.eval.evaluate import evaluate
    from subtick.eval.report.folder import claim_report
    from subtick.eval.table import as_table
    from subtick.logs import Targets, read_targets

    recorded = read_targets(paths, side, unit, calibration) if paths else Targets([], [])
    log_options.print_notes(recorded.notes)
    if out:
        context.with_resource(claim_report(out))
    with progress_bar() as bar:
        task = bar.add_task("Scoring (the first run also compiles)", total=1)
        results = evaluate(
            names(controllers),
            names(suites),
            episodes,
            vary=_factor_values(vary or []),
            seed=seed,
            seeds=seeds,
            split=split,
            rate_hz=rate,
            preview_s=preview,
            constants=constants,
            settings=settings or (),
            against=against,
            engine=engine,
            paths=recorded.paths,
            on_progress=lambda done: bar.update(task, completed=done),
        )
    if json:
        print_json(results.as_json())
    else:
        Console().print(as_table(results))
    if out:
        log_options.print_notes([f"Wrote {path}" for path in results.save(out)])


def _factor_values(texts: list[str]) -> dict[str, list[float]]:
    factors: dict[str, list[float]] = {}
    for text in texts:
        factor, _, values = text.partition("=")
        try:
            factors.setdefault(factor.strip().lower(), []).extend(map(float, values.split(",")))
        except ValueError as error:
            raise InputError(
                f"--vary takes FACTOR=A,B with numbers, as in bits=10,12; got {text!r}"
            ) from error
    return factors

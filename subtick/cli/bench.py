"""`subtick bench`."""

from pathlib import Path
from typing import Annotated

import typer

from subtick.cli import log_options
from subtick.cli.options import Constants, Json, Rate, Settings, names, print_json, progress_bar


def bench(
    controllers: Annotated[
        str, typer.Option(metavar="A,B", help="Aliases, or PLANNER+OBSERVER.")
    ] = "direct,inv,solve,mpc,mpca,learned",
    suites: Annotated[
        str,
        typer.Option(
            metavar="A,B", help="Of nominal, study, drift, load, sticky, unseen, heldout."
        ),
    ] = "drift,load",
    seed: Annotated[int, typer.Option(help="The first test seed.")] = 0,
    seeds: Annotated[int, typer.Option(help="Seeds to pool; published figures pool 5.")] = 1,
    episodes: Annotated[
        int | None,
        typer.Option(help="Of each suite and seed.", show_default="96, or every recorded path"),
    ] = None,
    rate: Rate = 30,
    preview: Annotated[
        float | None,
        typer.Option(metavar="S", help="Of the target; 0 is teleoperation.", show_default="full"),
    ] = None,
    constants: Constants = None,
    settings: Settings = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For the ratios.", show_default="mpca, or the first"),
    ] = None,
    engine: Annotated[str, typer.Option(metavar="mujoco|fast")] = "mujoco",
    split: Annotated[
        str, typer.Option(metavar="test|validation", help="Make your choices on validation.")
    ] = "test",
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

    from subtick.eval.bench import Bench, run_bench
    from subtick.eval.report import check_folder, write_report
    from subtick.eval.table import as_table
    from subtick.logs import Targets, read_targets

    recorded = read_targets(paths, side, unit, calibration) if paths else Targets([], [])
    log_options.print_notes(recorded.notes)
    if episodes is None:
        episodes = len(recorded.paths) or Bench.episodes
    chosen = Bench(
        names(controllers),
        names(suites),
        seed=seed,
        seeds=seeds,
        episodes=episodes,
        rate_hz=rate,
        preview_s=preview,
        constants=constants,
        settings=settings or (),
        against=against,
        engine=engine,
        split=split,
    )
    if out:
        out.mkdir(parents=True, exist_ok=True)  # fail now, not after the work
        check_folder(out)
    with progress_bar() as bar:
        total = len(chosen.controllers) * len(chosen.suites)
        task = bar.add_task("Scoring (the first run also compiles)", total=total)
        results = run_bench(chosen, recorded.paths, lambda: bar.advance(task))
    if json:
        print_json(results.as_json())
    else:
        Console().print(as_table(results))
    if out:
        log_options.print_notes([f"Wrote {path}" for path in write_report(results, out)])

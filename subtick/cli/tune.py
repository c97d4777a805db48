"""`subtick tune`."""

from pathlib import Path
from typing import Annotated

import typer

from subtick.cli import log_options
from subtick.cli.options import SUITES_HELP, Constants, Json, Rate, names, print_json, progress_bar


def tune(
    context: typer.Context,
    controller: Annotated[
        str | None,
        typer.Argument(
            help="A controller; with --logs, an observer.", show_default="mpca, or kalman"
        ),
    ] = None,
    constants: Constants = None,
    rate: Rate = 30,
    suites: Annotated[
        str, typer.Option(metavar="A,B", help=SUITES_HELP, show_default="those of the constants")
    ] = "",
    trials: int = 200,
    episodes: Annotated[int, typer.Option(help="Of each suite, in one trial.")] = 32,
    seed: int = 0,
    logs: Annotated[
        list[Path] | None,
        typer.Option(metavar="LOG", help="Tune for `subtick replay`, on these logs; may repeat."),
    ] = None,
    side: log_options.Side = None,
    unit: log_options.Unit = None,
    calibration: log_options.CalibrationFile = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the settings here; must be new.")
    ] = None,
    json: Json = False,
) -> None:
    """Search for the best settings of a controller."""
    from subtick.claims import claim
    from subtick.logs import read_logs
    from subtick.train.tune import tune, tune_on_logs

    if out:
        context.with_resource(claim(out))
    with progress_bar() as bar:
        task = bar.add_task("Tuning", total=trials)

        def show(best_mrad: float) -> None:
            bar.update(task, advance=1, description=f"Best of late {best_mrad:.3f} mrad")

        if logs:
            segments = read_logs(logs, side, unit, calibration).segments
            tuned = tune_on_logs(controller or "kalman", constants, segments, trials, seed, show)
        else:
            how = names(suites), trials, episodes, seed, show
            tuned = tune(controller or "mpca", constants, rate, *how)
    if out:
        tuned.write(out)
    if json:
        print_json(tuned.model_dump(mode="json"))
    else:
        print(tuned.as_toml())

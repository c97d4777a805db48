"""`subtick tune`."""

from pathlib import Path
from typing import Annotated

import typer

from subtick.cli.options import Constants, Json, Rate, names, print_json, progress_bar
from subtick.errors import InputError


def tune(
    controller: Annotated[str, typer.Argument(help="An alias, or PLANNER+OBSERVER.")] = "mpca",
    constants: Constants = "so101",
    rate: Rate = 30,
    suites: Annotated[
        str, typer.Option(metavar="A,B", help="To tune on.", show_default="those of the constants")
    ] = "",
    trials: int = 200,
    episodes: Annotated[int, typer.Option(help="Validation episodes of each suite.")] = 96,
    seed: int = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the settings here; must be new.")
    ] = None,
    json: Json = False,
) -> None:
    """Tune a classical controller on validation episodes."""
    from subtick.train.tune import tune

    if out and out.exists():
        raise InputError(f"{out} exists; remove it, or choose another --out")
    with progress_bar() as bar:
        task = bar.add_task("Tuning", total=trials)

        def show(best_mrad: float) -> None:
            bar.update(task, advance=1, description=f"Best so far {best_mrad:.3f} mrad")

        tuned = tune(
            controller, constants or "so101", rate, names(suites), trials, episodes, seed, show
        )
    if json:
        print_json(tuned.model_dump(mode="json"))
    else:
        print(tuned.as_toml())
    if out:
        tuned.write(out)

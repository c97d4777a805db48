"""`subtick budget`."""

from pathlib import Path
from typing import Annotated

import typer

from subtick.cli.log_options import print_notes
from subtick.cli.options import (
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


def budget(
    context: typer.Context,
    controllers: Controllers = "mpc+ekf",
    suite: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="One of those that `subtick bench` takes.")
    ] = "lerobot",
    episodes: Annotated[int, typer.Option(help="The same ones meet every change.")] = 96,
    seed: Annotated[int, typer.Option(help="Of the episodes.")] = 0,
    split: Split = "test",
    rate: Rate = 30,
    constants: Constants = None,
    settings: Settings = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the figures and their chart here.")
    ] = None,
    json: Json = False,
) -> None:
    """Find out what limits the error: take away each effect, and hand over each truth."""
    from rich.console import Console

    from subtick.eval import budget as work
    from subtick.eval.table import budget_table

    if out:
        context.with_resource(work.claim_budget(out))
    with progress_bar() as bar:
        task = bar.add_task("Scoring (the first run also compiles)", total=1)
        found = work.budget(
            names(controllers),
            suite,
            episodes,
            seed=seed,
            split=split,
            rate_hz=rate,
            constants=constants,
            settings=settings or (),
            on_progress=lambda done: bar.update(task, completed=done),
        )
    if json:
        print_json(found.as_json())
    else:
        Console().print(budget_table(found.table, found.conditions))
    if out:
        print_notes([f"Wrote {path}" for path in found.save(out)])

"""`subtick study`."""

from pathlib import Path
from typing import Annotated

import typer

from subtick.cli.log_options import print_notes
from subtick.cli.options import Json, print_json, progress_bar


def study(
    context: typer.Context,
    quick: Annotated[
        bool, typer.Option("--quick", help="Fewer episodes and less training: rough figures.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the figures and their plots here.")
    ] = None,
    json: Json = False,
) -> None:
    """Rerun the experiments of Cornier's series, and print our figures beside his."""
    from rich.console import Console

    from subtick.study.results import claim_study, run_study
    from subtick.study.rows import FULL, QUICK

    if out:
        context.with_resource(claim_study(out))
    with progress_bar() as bar:
        task = bar.add_task("Studying (the first run also compiles)", total=1)
        results = run_study(QUICK if quick else FULL, lambda done: bar.update(task, completed=done))
    if json:
        print_json(results.as_json())
    else:
        Console().print(results.as_tables())
    if out:
        print_notes([f"Wrote {path}" for path in results.write(out)])

"""`subtick sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from subtick.cli.log_options import print_notes
from subtick.cli.options import Json, names, print_json
from subtick.errors import InputError, look_up

# Training chooses its checkpoint on validation seed 0, so a sweep scores on the next.
_SEED_OF_SPLIT = {"validation": 1, "test": 0}


def sweep(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Runs finished here are skipped.")],
    configs: Annotated[
        list[Path] | None,
        typer.Argument(help="TOML configs of `subtick train`.", show_default="its defaults"),
    ] = None,
    seeds: Annotated[int, typer.Option(help="Of each config, counted from its own seed.")] = 3,
    updates: Annotated[int | None, typer.Option(help="In place of each config's.")] = None,
    jobs: Annotated[
        int | None, typer.Option(help="Local runs at once.", show_default="one a core")
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Train on this Ray cluster instead.")
    ] = None,
    suites: Annotated[str, typer.Option(metavar="A,B", help="To score on.")] = "lerobot,drift,load",
    episodes: Annotated[int, typer.Option(help="Of each suite.")] = 96,
    split: Annotated[
        str, typer.Option(metavar="validation|test", help="Make your choices on validation.")
    ] = "validation",
    against: Annotated[
        str | None, typer.Option(metavar="CONFIG", help="Compare the others with it, seed by seed.")
    ] = None,
    json: Json = False,
) -> None:
    """Train several configs on several seeds, and compare them with intervals."""
    from rich.console import Console

    from subtick.train.config import Config
    from subtick.train.sweep import Scoring
    from subtick.train.sweep import sweep as run_sweep
    from subtick.train.sweep_report import as_tables

    if ray and jobs is not None:
        raise InputError("--jobs is for local runs; on Ray, each run takes one CPU of the cluster")
    named = {path.stem: Config.load(path, updates=updates) for path in configs or ()}
    if len(set(map(str.casefold, named))) < len(configs or ()):
        raise InputError("two configs have the same file name, which names their runs; rename one")
    seed = look_up(_SEED_OF_SPLIT, split, "split")
    scoring = Scoring(names(suites), episodes, split, seed)
    chosen = named or {"default": Config.load(updates=updates)}
    if against and against not in chosen:
        against = Path(against).stem
    report = run_sweep(
        chosen, seeds, out, scoring, against, jobs, ray, lambda news: print_notes([news])
    )
    if json:
        print_json(report)
    elif report["results"]:
        Console().print(as_tables(report))
    if failed := report["failed"]:
        print_notes(["Failed: {config}, seed {seed}: {cause}".format(**run) for run in failed])
        raise typer.Exit(1)

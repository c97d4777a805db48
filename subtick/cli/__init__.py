"""The command line: parse, call, print.

Each command has a file of its own and imports its work inside the function, so `--help` is quick.
"""

import os
import sys

import platformdirs
import typer

from subtick.cli.bench import bench
from subtick.cli.budget import budget
from subtick.cli.desk import desk
from subtick.cli.excite import excite
from subtick.cli.export import export
from subtick.cli.fit import fit
from subtick.cli.replay import replay
from subtick.cli.run import run
from subtick.cli.study import study
from subtick.cli.sweep import sweep
from subtick.cli.train import train
from subtick.cli.trial import trial
from subtick.cli.tune import tune
from subtick.errors import InputError

app = typer.Typer(
    help="Track an SO-101 arm finer than its encoders: benchmark, train, fit and drive.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(bench)
app.command()(budget)
app.command()(train)
app.command()(tune)
app.command()(sweep)
app.command()(export)
app.command()(study)
app.command()(fit)
app.command()(replay)
app.command()(desk)
app.command()(excite)
app.command()(run)
app.command()(trial)


def main() -> None:
    """Run a command. Bad input ends in one message and exit status 2."""
    # Our networks are too small to gain from threads, which on a busy machine cost dearly.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # Our charts have a style of their own, and matplotlib keeps its list of fonts here.
    os.environ.setdefault(
        "MPLCONFIGDIR", str(platformdirs.user_cache_path("subtick") / "matplotlib")
    )
    try:
        app()
    except (InputError, OSError) as error:
        print(f"subtick: {error}", file=sys.stderr)
        sys.exit(2)

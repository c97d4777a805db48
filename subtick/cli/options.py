"""Options and output that several commands share."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from rich.progress import Progress

CONSTANTS_HELP = (
    "Servo constants: lerobot, stiff, study, so101, sticky, or a file from `subtick fit`."
)
SUITES_HELP = (
    "TOML files, or any of lerobot, settled, teleop, chunks, drawing, stiff, odd, holds, pressed, "
    "nominal, study, drift, load, sticky, unseen and heldout."
)

Constants = Annotated[str | None, typer.Option(metavar="NAME|FILE", help=CONSTANTS_HELP)]
Controllers = Annotated[str, typer.Option(metavar="A,B", help="Aliases, or PLANNER+OBSERVER.")]
Split = Annotated[
    str, typer.Option(metavar="test|validation", help="Make your choices on validation.")
]
Rate = Annotated[float, typer.Option(metavar="HZ", help="Control rate, 20 to 120.")]
Settings = Annotated[
    list[str] | None, typer.Option(metavar="FILE", help="From `subtick tune`; may repeat.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, alone on stdout.")]


def names(text: str) -> list[str]:
    """The names in a comma-separated list."""
    return [name.strip() for name in text.split(",") if name.strip()]


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2))


def progress_bar() -> "Progress":
    """On stderr, gone once it is done, and silent where stderr is not a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    silent = not Console(stderr=True).is_terminal
    return Progress(console=Console(stderr=True, quiet=silent), transient=True, disable=silent)

"""`subtick excite`."""

from pathlib import Path
from typing import Annotated

import typer


def excite(
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new CSV file of goals.")],
    rate: Annotated[float, typer.Option(metavar="HZ", help="Goals a second.")] = 30,
    duration: Annotated[float, typer.Option(metavar="S", help="From 20 to 3600.")] = 180,
) -> None:
    """Make the motion for a log worth fitting: steps, then a smooth multisine."""
    from subtick.hardware.excitation import excitation
    from subtick.logs import write_goals

    goal = excitation(rate, duration)
    write_goals(out, 1 / rate, goal)
    print(f"Wrote {duration:g} s of goals at {rate:g} Hz to {out}")

"""`subtick export`."""

from pathlib import Path
from typing import Annotated

import typer


def export(
    run: Annotated[str, typer.Argument(help="A run's folder, a checkpoint, hybrid or gru.")],
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("observer.onnx"),
) -> None:
    """Write an observer's network as ONNX."""
    from subtick.learned.export import export_onnx

    export_onnx(run, out)
    print(f"Wrote {out}")

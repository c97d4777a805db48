"""`subtick train`."""

import sys
import threading
from pathlib import Path
from typing import Annotated

import typer

from subtick.cli import log_options
from subtick.cli.options import SUITES_HELP, Constants, names, progress_bar


def _unless_disk_error(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's writer thread hands a full disk to the main thread, which reports it."""
    if not isinstance(failure.exc_value, OSError):
        threading.__excepthook__(failure)


def train(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run's folder; must be new.")],
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A TOML config, which flags override.")
    ] = None,
    algo: Annotated[
        str | None,
        typer.Option(
            metavar="closed_loop|end_to_end|ppo",
            help="end_to_end trains a whole controller, and the others an observer.",
        ),
    ] = None,
    network: Annotated[
        str | None, typer.Option(metavar="module:Class", help="Your own torch.nn.Module.")
    ] = None,
    filter: Annotated[
        str | None,
        typer.Option(
            metavar="OBSERVER",
            help="What the network corrects. With alphabeta, it is the only disturbance filter.",
        ),
    ] = None,
    suites: Annotated[
        str | None,
        typer.Option(metavar="A,B", help=SUITES_HELP, show_default="a wide mixture of arms"),
    ] = None,
    loss: Annotated[
        str | None, typer.Option(metavar="module:function", help="A loss term of your own.")
    ] = None,
    updates: int | None = None,
    seed: int | None = None,
    constants: Constants = None,
    rate: Annotated[
        list[float] | None, typer.Option(metavar="HZ", help="A rate to serve; may repeat.")
    ] = None,
    start_from: Annotated[
        str | None, typer.Option(metavar="CHECKPOINT", help="First weights, such as hybrid.")
    ] = None,
    logs: Annotated[
        list[Path] | None,
        typer.Option(metavar="LOG", help="Also learn to forecast these logs; needs --constants."),
    ] = None,
    side: log_options.Side = None,
    unit: log_options.Unit = None,
    calibration: log_options.CalibrationFile = None,
    episodes: log_options.Episodes = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out.")] = False,
) -> None:
    """Train a network in closed loop. Watch it with `tensorboard --logdir DIR`."""
    from subtick.train import loop
    from subtick.train.config import Config
    from subtick.train.run_folder import RunFolder
    from subtick.train.trainer import Progress

    threading.excepthook = _unless_disk_error
    folder = RunFolder(out)
    if resume and not config and folder.config.exists():
        config = folder.config
    reading = {"side": side, "unit": unit, "episodes": episodes}
    reading["calibration"] = str(calibration) if calibration else None
    chosen = Config.load(
        config,
        algo=algo,
        network=network,
        filter=filter,
        suites=suites and names(suites),
        loss=loss,
        updates=updates,
        seed=seed,
        constants=constants,
        rates_hz=rate,
        start_from=start_from,
        logs=[{"paths": list(map(str, logs)), **reading}] if logs else None,
    )
    with progress_bar() as bar:
        task, last = bar.add_task("Training", total=chosen.updates), [0.0]

        def show(progress: Progress) -> None:
            bar.update(task, completed=progress.update)
            if progress.rms_mrad != last[0]:
                last[0] = progress.rms_mrad
                print(progress.describe(), file=sys.stderr)

        try:
            progress = loop.train(chosen, out, resume, show)
        except KeyboardInterrupt:
            print(f"Stopped. Continue with: subtick train --resume --out {out}", file=sys.stderr)
            raise
    if progress.best_update == 0:
        print(
            f"Training did not improve on the weights that it started from, so {folder.best} "
            f"holds those: {progress.best_mrad:.3f} mrad on validation. The last weights, in "
            f"{folder.latest}, have {progress.rms_mrad:.3f}."
        )
        return
    best = progress.best_mrad
    print(
        f"Wrote {folder.best}: {best:.3f} mrad, {progress.filter_mrad / best:.2f} times below "
        f"{chosen.baseline} and {progress.mpca_mrad / best:.2f} times below mpca."
    )
    pair = f"{chosen.baseline},{chosen.controller_name(out)}"
    print(f"Score it with: subtick bench --controllers {pair} --against {chosen.baseline}")

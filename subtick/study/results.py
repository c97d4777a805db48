"""Running the whole study, and showing it: tables for the terminal, JSON, and a folder of plots."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.console import Group
from rich.table import Table

from subtick.charts import style
from subtick.claims import claim, write_keeping
from subtick.study import plots, tracking
from subtick.study.rounding import rounding_rows
from subtick.study.rows import FULL, Row, Size
from subtick.study.shift import RECIPES, Outcomes, conclusion, history_rows, try_recipe

FORMAT_VERSION = 1
_SERIES = 'Hadrien Cornier, "From policy to action: the last mile of robotics control"'


@dataclass(frozen=True)
class Study:
    size: Size
    rows: list[Row]
    outcomes: Outcomes

    def as_json(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "series": _SERIES,
            "size": asdict(self.size),
            "figures": [asdict(row) | {"verdict": row.verdict} for row in self.rows],
            "networks": [
                {"name": name, **recipe._asdict(), **asdict(self.outcomes[recipe])}
                for name, recipe in RECIPES.items()
            ],
            "conclusion": conclusion(self.outcomes),
        }

    def as_tables(self) -> Group:
        rough = "" if self.size == FULL else " A quick run: the figures are rough."
        figures = _table(
            "Our figures beside the series'",
            f"Simulated. The series is {_SERIES}.{rough}",
            *("figure", "series", "ours", "accept", "verdict"),
        )
        for row in self.rows:
            cells = row.figure, row.series, f"{row.ours:.3g}", row.accept, row.verdict
            figures.add_row(*cells, style="bold red" if row.verdict == "MISSED" else None)
        networks = _table(
            "Why a network with four past steps fails",
            f"Medians of {self.size.trainings}. Errors in mrad: offline, then in closed loop on "
            "each kind of reading. Feedback is in ticks of goal for a tick of move asked for.",
            *("trained", "offline", "on rounded", "on perfect", "feedback"),
        )
        for name, recipe in RECIPES.items():
            medians = map(np.median, asdict(self.outcomes[recipe]).values())
            networks.add_row(name, *(f"{median:.3g}" for median in medians))
        return Group(figures, "", networks, "", conclusion(self.outcomes))

    @style()
    def write(self, folder: Path) -> list[Path]:
        """Write `study.json` and the plots; returns their paths."""
        files = {"study.json": json.dumps(self.as_json(), indent=2).encode()}
        figures = {
            "sawtooth": plots.sawtooth(),
            "estimate": plots.finer_than_a_tick(),
            "gain": plots.kalman_gain(),
            "load": plots.load(),
            "history": plots.history(self.outcomes),
        }
        for name, figure in figures.items():
            files[f"study-{name}.png"] = figure.as_bytes(dpi=90)
        with claim_study(folder):
            return write_keeping({folder / name: content for name, content in files.items()})


def claim_study(folder: Path) -> AbstractContextManager[None]:
    return claim(folder / "study.json", mark=rb'^\{\s*"version": \d+,\s*"series":')


def run_study(size: Size, on_progress: Callable[[float], None] = lambda share: None) -> Study:
    experiments: list[Callable[[], list[Row]]] = [
        rounding_rows,
        partial(tracking.nominal_rows, size),
        partial(tracking.data_rows, size),
        tracking.swing_rows,
        partial(tracking.load_step_rows, size),
    ]
    rows: list[Row] = []
    outcomes: Outcomes = {}
    stages = len(experiments) + len(RECIPES)
    for done, experiment in enumerate(experiments, 1):
        rows += experiment()
        on_progress(done / stages)
    for done, recipe in enumerate(RECIPES.values(), len(experiments) + 1):
        outcomes[recipe] = try_recipe(recipe, size)
        on_progress(done / stages)
    return Study(size, rows + history_rows(outcomes), outcomes)


def _table(title: str, caption: str, first: str, *others: str) -> Table:
    table = Table(first, title=title, caption=caption, box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in others:
        table.add_column(heading, justify="right", no_wrap=True)
    return table

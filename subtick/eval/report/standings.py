"""The results in the order and the words that the page and the headline plot share."""

from dataclasses import dataclass
from itertools import cycle
from statistics import geometric_mean
from typing import Any

from subtick.arm.units import MRAD, TICK
from subtick.arrays import Floats
from subtick.envs.paths import FAMILIES
from subtick.eval.bench import Entry, Results
from subtick.eval.rollout import Trace

TICK_MRAD = TICK / MRAD

# Dark enough to carry white numbers. Colour never tells controllers apart alone.
COLOURS = {"direct": "#6b7280", "mpca": "#1f6fc5", "learned": "#d9480f"}  # in every picture
_OTHER_COLOURS = "#9a6b2f #8a5fbf #1b8a6b #c2317f #0f8b9e #708a12 #39408f #8f2d2d #22262b"


@dataclass(frozen=True)
class Standing:
    """One controller on one suite."""

    entry: Entry
    figures: dict[str, Any]  # its row of results.json
    number: int  # the controller's place over all suites, from 1
    colour: str

    @property
    def name(self) -> str:
        return self.entry.controller


class Standings:
    def __init__(self, results: Results, rows: list[dict[str, Any]]) -> None:
        """`rows` is `results.rows()`, which is slow enough to take only once."""
        self.bench, self.paths, self.episodes = results.bench, results.paths, rows[0]["episodes"]
        self.overall = {
            name: geometric_mean(row["rms_mrad"] for row in rows if row["controller"] == name)
            for name in self.bench.controllers
        }
        self.names = sorted(self.overall, key=self.overall.__getitem__)  # the best first
        others = [name for name in self.bench.controllers if name not in COLOURS]
        colours = COLOURS | dict(zip(others, cycle(_OTHER_COLOURS.split())))
        self.suites: dict[str, list[Standing]] = {suite: [] for suite in self.bench.suites}
        pairs = zip(results.entries, rows, strict=True)
        for entry, row in sorted(pairs, key=lambda pair: pair[1]["rms_mrad"]):
            number = 1 + self.names.index(entry.controller)
            self.suites[entry.suite].append(Standing(entry, row, number, colours[entry.controller]))

    @property
    def rms_ends(self) -> list[float]:
        """What an axis of RMS errors has to cover, in mrad."""
        rows = [each.figures for ranking in self.suites.values() for each in ranking]
        return [end for row in rows for end in (row["rms_mrad"], *row["rms_interval"])]

    @property
    def conditions(self) -> str:
        bench, last_seed = self.bench, self.bench.seed + self.bench.seeds - 1
        parts = (
            f"{bench.engine} engine",
            f"{bench.rate_hz:g} Hz",
            bench.preview_s is not None and f"{bench.preview_s:g} s of preview",
            f"{_count(self.episodes, f'{bench.split} episode')} a suite",
            self.paths and _count(len(self.paths), "recorded path"),
            f"seeds {bench.seed}–{last_seed}" if bench.seeds > 1 else f"seed {bench.seed}",
            bench.constants and "constants from --constants",
        )
        return ", ".join(part for part in parts if isinstance(part, str) and part)

    def worst_episode(self, standing: Standing) -> str:
        return self._describe(standing, int(standing.entry.scores.squares.argmax()))

    def sample_episode(self, standing: Standing) -> str:
        """The one that `run_bench` keeps for all: the first of the last path family."""
        first_seed = standing.entry.scores.family[: self.episodes // self.bench.seeds]
        return self._describe(standing, int(first_seed.argmax()))

    def _describe(self, standing: Standing, index: int) -> str:
        seed, episode = divmod(index, self.episodes // self.bench.seeds)
        family = standing.entry.scores.family[index]
        path = self.paths[episode] if self.paths else f"{list(FAMILIES)[family]} path"
        return f"seed {self.bench.seed + seed}, episode {episode} ({path})"


def on_path(trace: Trace, values: Floats) -> tuple[Floats, Floats]:
    """The times (n,) in s after the lead-in, and `values` (steps, 5) at them, now in mrad."""
    return trace.time[trace.time >= 0], values[trace.time >= 0] / MRAD


def figure_text(value: float | None) -> str:
    """Two or three digits, and never an exponent."""
    if value is None:
        return "–"
    decimals = 0 if value >= 99.95 or value == 0 else 1 if value >= 9.995 else 2 + (value < 0.095)
    return f"{value:,.{decimals}f}"


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"

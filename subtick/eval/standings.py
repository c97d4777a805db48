"""The results in the order and the words that the page and the plots share."""

from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

from subtick.arm.units import MRAD, TICK
from subtick.arrays import Floats
from subtick.charts import colours
from subtick.envs.episodes import RECORDED
from subtick.envs.paths import FAMILIES
from subtick.eval.outcome import Entry, Outcome
from subtick.eval.trace import Trace

TICK_MRAD = TICK / MRAD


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
    def __init__(self, results: Outcome) -> None:
        self.bench, rows = results.conditions, results.rows
        self.paths, self.episodes = self.bench.paths, rows[0]["episodes"]
        self.overall = {
            name: geometric_mean(row["rms_mrad"] for row in rows if row["controller"] == name)
            for name in self.bench.controllers
        }
        self.names = sorted(self.overall, key=self.overall.__getitem__)  # the best first
        self.colours = colours(self.bench.controllers)
        self.suites: dict[str, list[Standing]] = {results.label(e): [] for e in results.entries}
        pairs = zip(results.entries, rows, strict=True)
        for entry, row in sorted(pairs, key=lambda pair: pair[1]["rms_mrad"]):
            number, colour = 1 + self.names.index(entry.controller), self.colours[entry.controller]
            self.suites[results.label(entry)].append(Standing(entry, row, number, colour))

    @property
    def rms_ends(self) -> list[float]:
        """What an axis of RMS errors has to cover, in mrad."""
        rows = [each.figures for ranking in self.suites.values() for each in ranking]
        return [end for row in rows for end in (row["rms_mrad"], *row["rms_interval"])]

    def worst_episode(self, standing: Standing) -> str:
        return self._describe(standing, int(standing.entry.scores.squares.argmax()))

    def sample_episode(self, standing: Standing) -> str:
        return self._describe(standing, standing.entry.sample)

    def _describe(self, standing: Standing, index: int) -> str:
        seed, episode = divmod(index, self.episodes // self.bench.seeds)
        family = standing.entry.scores.family[index]
        drawn = "own" if family == RECORDED else list(FAMILIES)[family]
        path = self.paths[episode] if self.paths else f"{drawn} path"
        return f"seed {self.bench.seed + seed}, episode {episode} ({path})"


def on_path(trace: Trace, values: Floats) -> tuple[Floats, Floats]:
    """The times (n,) in s after the lead-in, and `values` (steps, 5) at them, now in mrad."""
    return trace.time[trace.time >= 0], values[trace.time >= 0] / MRAD

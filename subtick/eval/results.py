"""What `evaluate` returns: the scores, as a table, as traces and as plots."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from subtick.arm.units import JOINT_NAMES
from subtick.envs.paths import FAMILIES
from subtick.errors import look_up, require_within
from subtick.eval.metrics import Scores
from subtick.eval.statistics import ratio_interval, rms_interval
from subtick.eval.trace import Trace

if TYPE_CHECKING:
    from subtick.charts import Chart

FORMAT_VERSION = 2
_IN_EACH_ROW = ("against", "engine", "split", "rate_hz", "preview_s", "constants", "seed", "seeds")


@dataclass(frozen=True)
class Conditions:
    """What was scored, in words and numbers. The fields are the arguments of `evaluate`."""

    controllers: Sequence[str]
    suites: Sequence[str]
    seed: int
    seeds: int
    episodes: int
    rate_hz: float
    preview_s: float | None
    constants: str | None
    settings: Sequence[str]
    against: str
    engine: str
    split: str
    paths: Sequence[str]
    factor: str | None
    values: Sequence[float]


@dataclass(frozen=True)
class Entry:
    """One controller on one suite, at one value of the varied factor."""

    controller: str
    suite: str
    value: float | None
    scores: Scores
    worst: Trace  # its own worst episode
    traces: Trace  # the first episodes

    @property
    def sample(self) -> int:
        """The episode that all controllers are shown on: the first of the last path family."""
        return int(self.scores.family[: len(self.traces.angle)].argmax())


@dataclass(frozen=True)
class Results:
    """The outcome of `evaluate`. Every figure in it is simulated."""

    conditions: Conditions
    entries: list[Entry] = field(repr=False)

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The figures of each entry, as in `results.json`."""
        how = self.conditions
        repeats = how.seeds if how.paths else 1  # every seed plays the same recordings
        against = {
            (e.suite, e.value): e.scores for e in self.entries if e.controller == how.against
        }
        return [
            {
                "controller": e.controller,
                "suite": e.suite,
                "factor": how.factor,
                "value": e.value,
                **e.scores.summary(),
                "rms_interval": rms_interval(e.scores, repeats),
                "ratio": against[e.suite, e.value].rms_mrad / e.scores.rms_mrad,
                "ratio_interval": ratio_interval(against[e.suite, e.value], e.scores, repeats),
                "episode_rms_mrad": np.sqrt(e.scores.squares).round(4).tolist(),
            }
            for e in self.entries
        ]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each controller, suite and varied value, with the columns of `results.csv`."""
        return pd.DataFrame(map(self._flatten, self.rows))

    def trace(self, controller: str, suite: str | None = None, value: float | None = None) -> Trace:
        """Each step of a controller's first episodes: those of the first seed, up to 128.

        The suite and the varied value are the first ones, unless they are given.
        """
        how = self.conditions
        entries = {e.controller: e for e in self._case(suite or how.suites[0], value)}
        return look_up(entries, controller, "controller").traces

    def plot(self) -> "Chart":
        """Error against the varied factor; without one, each controller's error on each suite."""
        from subtick.eval import plots

        return (plots.factor_chart if self.conditions.factor else plots.errors_chart)(self)

    def plot_episode(
        self, episode: int | None = None, suite: str | None = None, value: float | None = None
    ) -> "Chart":
        """Each joint's error under every controller, on one episode; by default a moving one."""
        from subtick.eval import plots

        entries = self._case(suite or self.conditions.suites[0], value)
        episode = entries[0].sample if episode is None else episode
        require_within("the episode", episode, 0, len(entries[0].traces.angle) - 1)
        return plots.episode_chart({e.controller: e.traces[episode] for e in entries})

    def save(self, folder: str | Path) -> list[Path]:
        """Write the report into `folder`, as `subtick bench --out` does; returns its files."""
        from subtick.eval.report.folder import write_report

        return write_report(self, Path(folder))

    def as_json(self) -> dict[str, Any]:
        """The content of `results.json`."""
        head = {"version": FORMAT_VERSION, "kind": "simulated"}
        return head | {"bench": asdict(self.conditions), "results": self.rows}

    def label(self, entry: Entry) -> str:
        """Its suite, with the varied value."""
        varied = "" if entry.value is None else f", {self.conditions.factor} = {entry.value:g}"
        return entry.suite + varied

    def _case(self, suite: str, value: float | None) -> list[Entry]:
        look_up(dict.fromkeys(self.conditions.suites), suite, "suite")
        value = self.entries[0].value if value is None else value
        look_up(
            {str(e.value): e for e in self.entries},
            str(value if value is None else float(value)),
            "value",
        )
        return [e for e in self.entries if (e.suite, e.value) == (suite, value)]

    def _flatten(self, row: dict[str, Any]) -> dict[str, Any]:
        flat = {name: row[name] for name in ("controller", "suite")}
        flat |= {"kind": "simulated", "version": FORMAT_VERSION}
        for name, interval in (("rms_mrad", "rms_interval"), ("ratio", "ratio_interval")):
            low, high = row[interval] if row["episodes"] > 1 else (None, None)
            flat |= {name: row[name], f"{name}_low": low, f"{name}_high": high}
        flat |= {name: v for name, v in row.items() if not isinstance(v, dict | list | tuple)}
        flat |= {f"{joint}_rms_mrad": row["joint_rms_mrad"][joint] for joint in JOINT_NAMES}
        flat |= {f"{family}_rms_mrad": row["family_rms_mrad"].get(family) for family in FAMILIES}
        flat |= {name: getattr(self.conditions, name) for name in _IN_EACH_ROW}
        flat |= {"recorded_paths": len(self.conditions.paths)}
        # A file's name may hold bytes that are not text, which pandas refuses.
        texts = {name: cell for name, cell in flat.items() if isinstance(cell, str)}
        return flat | {
            k: text.encode(errors="backslashreplace").decode() for k, text in texts.items()
        }

    def _repr_html_(self) -> str:
        shown = ["controller", "suite", *["value"] * bool(self.conditions.factor), "rms_mrad"]
        shown += ["ratio", "ratio_low", "ratio_high", "estimate_rms_mrad", "jitter_mrad"]
        return str(self.table[shown].to_html(index=False, float_format="{:.3g}".format))

"""What the benchmark found: its conditions, and the scores as rows, as a table and as traces."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from subtick.arm.units import JOINT_NAMES
from subtick.envs.paths import DRAWING, FAMILIES
from subtick.errors import look_up
from subtick.eval.metrics import Scores
from subtick.eval.statistics import ratio_interval, rms_interval, tip_interval
from subtick.eval.trace import Trace

FORMAT_VERSION = 2
RATE = "rate"  # the one factor that is not a suite's
_IN_EACH_ROW = ("against", "engine", "split", "preview_s", "constants", "seed", "seeds")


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
    second_factor: str | None
    second_values: Sequence[float]

    @property
    def factors(self) -> list[str]:
        return [name for name in (self.factor, self.second_factor) if name]

    def __str__(self) -> str:
        last_seed, episodes = self.seed + self.seeds - 1, self.seeds * self.count
        parts = (
            f"{self.engine} engine",
            RATE not in self.factors and f"{self.rate_hz:g} Hz",
            self.preview_s is not None and f"{self.preview_s:g} s of preview",
            f"{_count(episodes, f'{self.split} episode')} a suite",
            self.paths and _count(len(self.paths), "recorded path"),
            f"seeds {self.seed}–{last_seed}" if self.seeds > 1 else f"seed {self.seed}",
            self.constants and "constants from --constants",
        )
        return ", ".join(part for part in parts if isinstance(part, str) and part)

    @property
    def count(self) -> int:
        """Of the episodes that each suite and seed has."""
        return len(self.paths) or self.episodes


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


@dataclass(frozen=True)
class Entry:
    """One controller on one suite, at one value of each varied factor."""

    controller: str
    suite: str
    values: tuple[float, ...]
    scores: Scores
    worst: Trace  # its own worst episode
    traces: Trace  # the first episodes

    @property
    def value(self) -> float | None:
        """Of the first varied factor."""
        return self.values[0] if self.values else None

    @property
    def sample(self) -> int:
        """The episode that all controllers are shown on: the first of the last path family."""
        return int(self.scores.family[: len(self.traces.angle)].argmax())


@dataclass(frozen=True)
class Outcome:
    conditions: Conditions
    entries: list[Entry] = field(repr=False)

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The figures of each entry, as in `results.json`."""
        how = self.conditions
        repeats = how.seeds if how.paths else 1  # every seed plays the same recordings
        against = {
            (e.suite, e.values): e.scores for e in self.entries if e.controller == how.against
        }
        return [
            {
                "controller": e.controller,
                "suite": e.suite,
                "factor": how.factor,
                "value": e.value,
                "second_factor": how.second_factor,
                "second_value": e.values[1] if how.second_factor else None,
                "rate_hz": dict(zip(how.factors, e.values, strict=True)).get(RATE, how.rate_hz),
                **e.scores.summary(),
                "rms_interval": rms_interval(e.scores, repeats),
                "tip_interval": tip_interval(e.scores, repeats),
                "ratio": against[e.suite, e.values].rms_mrad / e.scores.rms_mrad,
                "ratio_interval": ratio_interval(against[e.suite, e.values], e.scores, repeats),
                "episode_rms_mrad": np.sqrt(e.scores.squares).round(4).tolist(),
            }
            for e in self.entries
        ]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each controller, suite and varied value, with the columns of `results.csv`."""
        return pd.DataFrame(map(self._flatten, self.rows))

    def trace(
        self,
        controller: str,
        suite: str | None = None,
        value: float | Sequence[float] | None = None,
    ) -> Trace:
        """Each step of a controller's first episodes: at most 128, all of the first seed.

        The suite and the varied values are the first ones, unless they are given.
        """
        entries = {entry.controller: entry for entry in self.case(suite, value)}
        return look_up(entries, controller, "controller").traces

    @property
    def drawn_suite(self) -> str | None:
        """The first suite whose paths were given at the tip."""
        return next((e.suite for e in self.entries if (e.scores.family == DRAWING).all()), None)

    def as_json(self) -> dict[str, Any]:
        """The content of `results.json`."""
        head = {"version": FORMAT_VERSION, "kind": "simulated"}
        return head | {"bench": asdict(self.conditions), "results": self.rows}

    def label(self, entry: Entry) -> str:
        """Its suite, with the varied values."""
        varied = zip(self.conditions.factors, entry.values, strict=True)
        return ", ".join([entry.suite, *(f"{name} = {value:g}" for name, value in varied)])

    def case(self, suite: str | None, value: float | Sequence[float] | None) -> list[Entry]:
        """Every controller's entry for one suite and value; None is the first."""
        suite = suite or self.conditions.suites[0]
        look_up(dict.fromkeys(self.conditions.suites), suite, "suite")
        known = {" and ".join(map("{:.12g}".format, e.values)): e.values for e in self.entries}
        asked = self.entries[0].values if value is None else np.atleast_1d(value)
        values = look_up(known, " and ".join(map("{:.12g}".format, asked)), "value")
        return [e for e in self.entries if (e.suite, e.values) == (suite, values)]

    def _flatten(self, row: dict[str, Any]) -> dict[str, Any]:
        flat = {name: row[name] for name in ("controller", "suite")}
        flat |= {"kind": "simulated", "version": FORMAT_VERSION}
        for name in ("rms_mrad", "ratio", "tip_rms_mm"):
            low, high = (
                row[f"{name.partition('_')[0]}_interval"] if row["episodes"] > 1 else (None, None)
            )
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
        shown = ["controller", "suite", *["value", "second_value"][: len(self.conditions.factors)]]
        shown += [
            "rms_mrad",
            "ratio",
            "ratio_low",
            "ratio_high",
            "estimate_rms_mrad",
            "jitter_mrad",
        ]
        return str(self.table[shown].to_html(index=False, float_format="{:.3g}".format))

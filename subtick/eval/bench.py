"""The benchmark: every controller meets the same test episodes and the same noise."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from subtick.arm.constants import Constants, as_records, load_constants
from subtick.arm.timing import period
from subtick.control.controller import Controller
from subtick.controllers import (
    check_settings,
    find_planner,
    make_controller,
    settings_for,
    split_name,
)
from subtick.envs.draws import Draws
from subtick.envs.engines import ENGINES
from subtick.envs.episodes import PATH_S, Episodes
from subtick.envs.suites import get_suite
from subtick.errors import InputError, look_up, require_within
from subtick.eval.metrics import Scores
from subtick.eval.oracle import Oracle
from subtick.eval.rollout import MAX_EPISODES, Trace, run_episodes
from subtick.eval.statistics import ratio_interval, rms_interval
from subtick.logs import TargetPath

FORMAT_VERSION = 1
_ARM_STEPS_AT_ONCE = 200_000  # bounds the memory


@dataclass(frozen=True)
class Bench:
    """What to score. `seeds` test seeds from `seed` on are pooled, with `episodes` from each."""

    controllers: Sequence[str] = ("direct", "inv", "solve", "mpc", "mpca", "learned")
    suites: Sequence[str] = ("drift", "load")
    seed: int = 0
    seeds: int = 1
    episodes: int = 96
    rate_hz: float = 30
    preview_s: float | None = None  # None: all that a controller can use
    constants: str | None = None  # in place of each suite's own
    settings: Sequence[str] = ()  # files from `subtick tune`
    against: str | None = None  # the controller that ratios refer to; by default mpca, or the first
    engine: str = "mujoco"
    split: str = "test"

    def __post_init__(self) -> None:
        for kind, names in (("controllers", self.controllers), ("suites", self.suites)):
            if not names or len(set(names)) < len(names):
                raise InputError(f"expected one or more {kind}, each once; got {list(names)}")
        require_within("the number of episodes", self.episodes, 1, MAX_EPISODES)
        require_within("the number of seeds", self.seeds, 1, 100)
        require_within("the preview in s", self.preview_s or 0, 0, 3600)
        look_up(ENGINES, self.engine, "engine")
        look_up(dict.fromkeys(self.controllers), self.reference, "controller to compare against")

    @property
    def reference(self) -> str:
        return self.against or ("mpca" if "mpca" in self.controllers else self.controllers[0])


@dataclass(frozen=True)
class Entry:
    """One controller on one suite."""

    controller: str
    suite: str
    scores: Scores
    worst: Trace  # its own worst episode
    sample: Trace  # the same moving episode for every controller


@dataclass(frozen=True)
class Results:
    bench: Bench
    paths: list[str]  # names of the recorded paths, if there were any
    entries: list[Entry]

    def rows(self) -> list[dict[str, Any]]:
        """The figures of each entry. `ratio` is how many times lower it is than the reference."""
        against = self.bench.reference
        repeats = self.bench.seeds if self.paths else 1  # every seed plays the same recordings
        references = {e.suite: e.scores for e in self.entries if e.controller == against}
        return [
            {
                "controller": entry.controller,
                "suite": entry.suite,
                **entry.scores.summary(),
                "rms_interval": rms_interval(entry.scores, repeats),
                "ratio": references[entry.suite].rms_mrad / entry.scores.rms_mrad,
                "ratio_interval": ratio_interval(references[entry.suite], entry.scores, repeats),
                "episode_rms_mrad": np.sqrt(entry.scores.squares).round(4).tolist(),
            }
            for entry in self.entries
        ]

    def as_json(self) -> dict[str, Any]:
        bench = asdict(self.bench) | {"against": self.bench.reference, "paths": self.paths}
        return {
            "version": FORMAT_VERSION,
            "kind": "simulated",
            "bench": bench,
            "results": self.rows(),
        }


def run_bench(
    bench: Bench, paths: Sequence[TargetPath] = (), on_entry: Callable[[], None] = lambda: None
) -> Results:
    """Score `bench`, on recorded `paths` in place of the drawn ones if any are given."""
    paths = paths[: bench.episodes]
    # Every name is checked before the first episode runs.
    check_settings(bench.controllers, bench.settings)
    constants = {s: load_constants(bench.constants or get_suite(s).constants) for s in bench.suites}
    controllers = {
        (suite, name): _controller(name, constants[suite], bench)
        for suite in bench.suites
        for name in bench.controllers
    }
    entries = []
    for (suite, name), controller in controllers.items():
        parts, worst, samples = [], [], []
        for episodes in _batches(bench, suite, paths):
            rollout = run_episodes(controller, episodes, bench.engine, bench.preview_s)
            parts.append(scores := Scores.of(rollout))
            worst.append((scores.squares.max(), rollout.trace(int(scores.squares.argmax()))))
            samples.append(rollout.trace(int(episodes.family.argmax())))
        controller.reset()
        trace = max(worst, key=lambda pair: pair[0])[1]
        entries.append(Entry(name, suite, Scores.pool(parts), trace, samples[0]))
        on_entry()
    return Results(bench, [path.name for path in paths], entries)


def _controller(name: str, constants: Constants, bench: Bench) -> Controller:
    planner, observer = split_name(name)
    if observer != "oracle":
        return make_controller(name, constants, bench.rate_hz, bench.settings)
    values = settings_for(name, constants, bench.rate_hz, bench.settings)[0]
    make_planner = partial(find_planner(planner), settings=values)
    return Controller(make_planner, Oracle, as_records(constants), period(bench.rate_hz))


def _batches(bench: Bench, suite: str, paths: Sequence[TargetPath]) -> Iterator[Episodes]:
    dt, count = period(bench.rate_hz), len(paths) or bench.episodes
    longest_s = max((len(path.target) * path.dt for path in paths), default=PATH_S)
    at_once = max(int(_ARM_STEPS_AT_ONCE * dt / longest_s), 1)
    for seed in range(bench.seed, bench.seed + bench.seeds):
        for arms in np.array_split(np.arange(count), -(-count // at_once)):
            draws = Draws.of(bench.split, seed, arms)
            episodes = get_suite(suite).draw(draws, bench.rate_hz, bench.constants)
            yield episodes.along([paths[arm].every(dt) for arm in arms]) if paths else episodes

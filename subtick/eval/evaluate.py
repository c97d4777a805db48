"""The benchmark: every controller meets the same episodes and the same noise."""

import copy
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from subtick.arm.constants import ConstantsSource, as_records
from subtick.arm.timing import period
from subtick.arrays import Records
from subtick.control.controller import Controller
from subtick.control.policy import ReferencePolicy
from subtick.controllers import Recipe, SettingsFiles, check_settings
from subtick.envs.draws import SPLITS, Draws
from subtick.envs.engines import ENGINES
from subtick.envs.episodes import Episodes
from subtick.envs.suites import Suite, SuiteSource, get_suite
from subtick.errors import InputError, look_up, require_within
from subtick.eval.metrics import Scores
from subtick.eval.oracle import with_truths
from subtick.eval.policies import FunctionPolicy, Sb3Policy
from subtick.eval.results import Conditions, Entry, Results
from subtick.eval.rollout import MAX_EPISODES, Stepper, run_episodes
from subtick.eval.trace import Trace
from subtick.logs import TargetPath

CONTROLLERS = ("direct", "pi", "mpc", "mpca", "mpc+ekf", "learned")
SUITES = ("lerobot", "drift", "load")
EPISODES = 96
MAX_VALUES = 100
_TRACED = 128  # episodes
_ARM_STEPS_AT_ONCE = 200_000  # bounds the memory


def evaluate(
    controllers: Sequence[str] | Mapping[str, Any] | str = CONTROLLERS,
    suites: Sequence[SuiteSource] | SuiteSource = SUITES,
    episodes: int | None = None,
    *,
    vary: Mapping[str, Sequence[float]] | None = None,
    seed: int = 0,
    seeds: int = 1,
    split: str = "test",
    rate_hz: float = 30,
    preview_s: float | None = None,
    constants: ConstantsSource | None = None,
    settings: SettingsFiles | str | Path = (),
    against: str | None = None,
    engine: str = "mujoco",
    paths: Sequence[TargetPath] = (),
    on_progress: Callable[[float], None] = lambda share: None,
) -> Results:
    """Score controllers side by side on simulated arms.

    Args:
        controllers: names as `make_controller` takes them, or a dict from a label to a name, a
            controller, a Stable-Baselines3 model, or any `policy(observation)`. A policy sees one
            arm's observation and gives its action, as in the single env.
        suites: built-in names, TOML files, or `Suite` objects.
        episodes: of each suite and seed; by default 96, or every recorded path.
        vary: one factor of a `Suite` and its values, such as `{"backlash": [0, 0.005]}`. Each
            value is scored on the same episodes.
        seed: the first seed.
        seeds: how many seeds to pool.
        split: `test`, or `validation` for making choices.
        rate_hz: the control rate.
        preview_s: how far ahead the target is known, in place of each suite's own.
        constants: what controllers are told and arms vary around, in place of each suite's own.
        settings: files from `subtick tune`.
        against: the controller that ratios refer to; by default `mpca`, or else the first.
        engine: `mujoco`, or `fast`.
        paths: recorded targets from `subtick.logs.read_targets`, in place of the drawn ones.
        on_progress: is called with the share of the work that is done.
    """
    named = _named(controllers)
    chosen = [
        get_suite(s) for s in ([suites] if isinstance(suites, str | Path | Suite) else suites)
    ]
    files = [settings] if isinstance(settings, str | Path) else settings
    factor, values = _factor(vary) if vary else (None, [])
    if preview_s is not None:
        chosen = [suite.varied(preview=preview_s) for suite in chosen]
    cases = [
        (suite.varied(**{factor: value}), value) if factor else (suite, None)
        for suite, value in itertools.product(chosen, values if factor else [0])
    ]
    episodes = (len(paths) or EPISODES) if episodes is None else episodes
    how = Conditions(
        controllers=list(named),
        suites=[suite.name for suite in chosen],
        seed=seed,
        seeds=seeds,
        episodes=episodes,
        rate_hz=rate_hz,
        preview_s=preview_s,
        constants=_describe(constants),
        settings=list(map(str, files)),
        against=against or ("mpca" if "mpca" in named else next(iter(named), "")),
        engine=engine,
        split=split,
        paths=[path.name for path in paths[: max(episodes, 0)]],
        factor=factor,
        values=values,
    )
    _check(how)
    check_settings([each for each in named.values() if isinstance(each, str)], files)

    # Every controller is made before the first episode runs, so that a bad name fails at once.
    makers = {label: _maker(label, each, files) for label, each in named.items()}
    jobs = [
        (label, suite, value, make(as_records(suite.nominal(constants)), period(rate_hz)))
        for suite, value in cases
        for label, make in makers.items()
    ]
    entries = []
    for label, suite, value, stepper in jobs:
        alone = getattr(stepper, "one_at_a_time", False)
        batches = _batches(how, suite, constants, paths[:episodes], alone)
        entries.append(Entry(label, suite.name, value, *_score(stepper, batches, how)))
        on_progress(len(entries) / len(jobs))
    return Results(how, entries)


def _describe(constants: ConstantsSource | None) -> str | None:
    if isinstance(constants, tuple):
        return "given in Python"
    return str(constants) if constants else None


def _named(controllers: Any) -> dict[str, Any]:
    if isinstance(controllers, Mapping):
        return {str(label): each for label, each in controllers.items()}
    names = [controllers] if isinstance(controllers, str) else list(controllers)
    if not all(isinstance(name, str) for name in names):
        raise InputError('give a controller or a policy a label, as in evaluate({"mine": policy})')
    if len(set(names)) < len(names):
        raise InputError(f"expected one or more controllers, each once; got {names}")
    return dict(zip(names, names, strict=True))


def _factor(vary: Mapping[str, Sequence[float]]) -> tuple[str, list[float]]:
    (factor, given), *others = vary.items()
    values = list(map(float, np.atleast_1d(given)))
    if others or not 0 < len(set(values)) == len(values) <= MAX_VALUES:
        raise InputError(
            f"vary takes one factor with 1 to {MAX_VALUES} different values; got {vary}"
        )
    return factor, values


def _check(how: Conditions) -> None:
    for kind, names in (("controllers", how.controllers), ("suites", how.suites)):
        if not names or len(set(names)) < len(names):
            raise InputError(f"expected one or more {kind}, each once; got {list(names)}")
    require_within("the number of episodes", how.episodes, 1, MAX_EPISODES)
    require_within("the number of seeds", how.seeds, 1, 100)
    look_up(ENGINES, how.engine, "engine")
    look_up(SPLITS, how.split, "split")
    look_up(dict.fromkeys(how.controllers), how.against, "controller to compare against")


def _maker(label: str, given: Any, files: SettingsFiles) -> Callable[[Records, float], Stepper]:
    """What makes the stepper for some nominal constants and a step's length."""
    if isinstance(given, ReferencePolicy):
        given = given.controller
    if isinstance(given, str):
        recipe = Recipe.of(given, files)

    def make(nominal: Records, dt: float) -> Stepper:
        if isinstance(given, str):
            controller = recipe.controller(nominal, dt)
            controller.warm_up()
            return with_truths(controller, recipe.truths)
        if isinstance(given, Controller):
            if abs(given.dt / dt - 1) > 1e-6:
                raise InputError(f"{label} was made for {1 / given.dt:g} Hz; give that as rate_hz")
            return copy.copy(given)  # a reset gives the copy a state of its own
        if hasattr(given, "predict") and hasattr(given, "observation_space"):
            return Sb3Policy(label, given, nominal, dt)
        if callable(given):
            return FunctionPolicy(label, given)
        raise InputError(
            f"{label} is not a name, a controller, a policy or an SB3 model: {given!r}"
        )

    return make


def _batches(
    how: Conditions,
    suite: Suite,
    constants: ConstantsSource | None,
    paths: Sequence[TargetPath],
    one_at_a_time: bool,
) -> Iterator[Episodes]:
    dt, count = period(how.rate_hz), len(paths) or how.episodes
    longest_s = max((len(path.target) * path.dt for path in paths), default=suite.path_s)
    at_once = 1 if one_at_a_time else max(int(_ARM_STEPS_AT_ONCE * dt / longest_s), 1)
    for seed in range(how.seed, how.seed + how.seeds):
        for arms in np.array_split(np.arange(count), -(-count // at_once)):
            episodes = suite.draw(Draws.of(how.split, seed, arms), how.rate_hz, constants)
            yield episodes.along([paths[arm].every(dt) for arm in arms]) if paths else episodes


def _score(
    stepper: Stepper, batches: Iterator[Episodes], how: Conditions
) -> tuple[Scores, Trace, Trace]:
    """The pooled scores, the worst episode, and the first ones."""
    parts, traces, worst = [], list[Trace](), -1.0
    traced = min(_TRACED, len(how.paths) or how.episodes)
    for episodes in batches:
        rollout = run_episodes(stepper, episodes, how.engine)
        parts.append(scores := Scores.of(rollout))
        trace = rollout.trace()
        if scores.squares.max() > worst:
            worst, worst_trace = scores.squares.max(), trace[int(scores.squares.argmax())]
        if sum(len(each.angle) for each in traces) < traced:
            traces.append(trace)
    stepper.reset()
    return Scores.pool(parts), worst_trace, Trace.join(traces, traced)

"""The benchmark: every controller meets the same episodes and the same noise."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from subtick.arm.constants import ConstantsSource, as_records
from subtick.arm.timing import period
from subtick.arrays import Records
from subtick.control.controller import Controller
from subtick.control.policy import ControllerPolicy
from subtick.controllers import Recipe, SettingsFiles, check_settings
from subtick.envs.draws import SPLITS, Draws
from subtick.envs.engines import ENGINES
from subtick.envs.episodes import Episodes
from subtick.envs.suites import Suite, SuiteSource, get_suite
from subtick.errors import InputError, look_up, require_within
from subtick.eval.metrics import Scores
from subtick.eval.oracle import with_truths
from subtick.eval.outcome import RATE, Conditions, Entry
from subtick.eval.policies import FunctionPolicy, Sb3Policy
from subtick.eval.results import Results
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
        vary: one or two factors and their values, such as `{"backlash": [0, 0.005]}`. A factor is
            one of a `Suite`, one joint's such as `elbow_flex.backlash`, or `rate` in Hz.
            Each value, or each pair of them, is scored on the same episodes.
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
    named = labelled(controllers)
    chosen = [
        get_suite(s) for s in ([suites] if isinstance(suites, str | Path | Suite) else suites)
    ]
    files = [settings] if isinstance(settings, str | Path) else settings
    varied = _factors(vary or {})
    if preview_s is not None:
        chosen = [suite.varied(preview=preview_s) for suite in chosen]
    cases = [
        _case(suite, rate_hz, dict(zip(varied, values, strict=True)))
        for suite in chosen
        for values in itertools.product(*varied.values())
    ]
    factor, second_factor = [*varied, None, None][:2]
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
        values=varied.get(str(factor), []),
        second_factor=second_factor,
        second_values=varied.get(str(second_factor), []),
    )
    _check(how)
    check_settings([each for each in named.values() if isinstance(each, str)], files)

    # Every controller is made before the first episode runs, so that a bad name fails at once.
    makers = {label: stepper_maker(label, each, files) for label, each in named.items()}
    jobs = [
        (label, case, make(as_records(case.suite.nominal(constants)), period(case.rate_hz)))
        for case in cases
        for label, make in makers.items()
    ]
    entries = []
    for label, case, stepper in jobs:
        alone = getattr(stepper, "one_at_a_time", False)
        batches = _batches(how, case, constants, paths[:episodes], alone)
        entries.append(Entry(label, case.suite.name, case.values, *_score(stepper, batches, how)))
        on_progress(len(entries) / len(jobs))
    return Results(how, entries)


def _describe(constants: ConstantsSource | None) -> str | None:
    if isinstance(constants, tuple):
        return "given in Python"
    return str(constants) if constants else None


def labelled(controllers: Any) -> dict[str, Any]:
    if isinstance(controllers, Mapping):
        return {str(label): each for label, each in controllers.items()}
    names = [controllers] if isinstance(controllers, str) else list(controllers)
    if not all(isinstance(name, str) for name in names):
        raise InputError('give a controller or a policy a label, as in evaluate({"mine": policy})')
    if len(set(names)) < len(names):
        raise InputError(f"expected one or more controllers, each once; got {names}")
    return dict(zip(names, names, strict=True))


def _factors(vary: Mapping[str, Sequence[float]]) -> dict[str, list[float]]:
    usage = f"vary takes one or two factors with different values, {MAX_VALUES} cases in all"
    try:
        factors = {name: list(map(float, np.atleast_1d(each))) for name, each in vary.items()}
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{usage}, as in {{'bits': [10, 12]}}; got {vary}") from error
    repeated = any(len(set(values)) < len(values) for values in factors.values())
    if len(factors) > 2 or repeated or not 0 < math.prod(map(len, factors.values())) <= MAX_VALUES:
        raise InputError(f"{usage}; got {vary}")
    return factors


class _Case(NamedTuple):
    suite: Suite
    rate_hz: float
    values: tuple[float, ...]


def _case(suite: Suite, rate_hz: float, values: dict[str, float]) -> _Case:
    factors = {name: value for name, value in values.items() if name != RATE}
    return _Case(suite.varied(**factors), values.get(RATE, rate_hz), tuple(values.values()))


def _check(how: Conditions) -> None:
    for kind, names in (("controllers", how.controllers), ("suites", how.suites)):
        if not names or len(set(names)) < len(names):
            raise InputError(f"expected one or more {kind}, each once; got {list(names)}")
    require_within("the number of episodes", how.episodes, 1, MAX_EPISODES)
    require_within("the number of seeds", how.seeds, 1, 100)
    look_up(ENGINES, how.engine, "engine")
    look_up(SPLITS, how.split, "split")
    look_up(dict.fromkeys(how.controllers), how.against, "controller to compare against")


def stepper_maker(
    label: str, given: Any, files: SettingsFiles
) -> Callable[[Records, float], Stepper]:
    """What makes the stepper for some nominal constants and a step's length."""
    if isinstance(given, ControllerPolicy):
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
    case: _Case,
    constants: ConstantsSource | None,
    paths: Sequence[TargetPath],
    one_at_a_time: bool,
) -> Iterator[Episodes]:
    suite, dt, count = case.suite, period(case.rate_hz), how.count
    longest_s = max((len(path.target) * path.dt for path in paths), default=suite.path_s)
    at_once = 1 if one_at_a_time else max(int(_ARM_STEPS_AT_ONCE * dt / longest_s), 1)
    for seed in range(how.seed, how.seed + how.seeds):
        for arms in np.array_split(np.arange(count), -(-count // at_once)):
            episodes = suite.draw(Draws.of(how.split, seed, arms), case.rate_hz, constants)
            yield episodes.along([paths[arm].every(dt) for arm in arms]) if paths else episodes


def _score(
    stepper: Stepper, batches: Iterator[Episodes], how: Conditions
) -> tuple[Scores, Trace, Trace]:
    """The pooled scores, the worst episode, and the first ones."""
    parts, traces, worst = [], list[Trace](), -1.0
    traced = min(_TRACED, how.count)
    for episodes in batches:
        rollout = run_episodes(stepper, episodes, how.engine)
        parts.append(scores := Scores.of(rollout))
        trace = rollout.trace()
        if scores.squares.max() > worst:
            worst, worst_trace = scores.squares.max(), trace[int(scores.squares.argmax())]
        traced = min(traced, max(_ARM_STEPS_AT_ONCE // episodes.steps, 1))
        if sum(len(each.angle) for each in traces) < traced:
            traces.append(trace)
    stepper.reset()
    return Scores.pool(parts), worst_trace, Trace.join(traces, traced)

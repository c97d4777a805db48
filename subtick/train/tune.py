"""Tuning controllers with Optuna: on validation episodes, or an observer on logs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import geometric_mean
from typing import Any

import numpy as np
import optuna

from subtick.arm.constants import BUILT_IN, ConstantsSource, as_records, load_constants
from subtick.arm.parameters import ACCELERATION_UNIT
from subtick.arm.units import MRAD
from subtick.baselines.tuning import REPLAY, Tuned
from subtick.control.controller import Controller
from subtick.control.observer import Observer
from subtick.control.settings import Values, fill, ranges
from subtick.controllers import Recipe, make_controller
from subtick.envs.draws import Draws
from subtick.envs.episodes import Episodes
from subtick.envs.suites import SuiteSource, get_suite
from subtick.errors import InputError, NotFiniteError, require_within
from subtick.eval.metrics import Scores
from subtick.eval.oracle import with_truths
from subtick.eval.rollout import MAX_EPISODES, run_episodes
from subtick.logs import Segment
from subtick.rms import rms
from subtick.sysid.replay_batch import forecast_errors, make_replay_batches

# A controller may not buy accuracy with wear. Each limit leaves a margin for other episodes.
MAX_JITTER_MRAD = 11.5
MAX_REVERSALS_PER_S = 0.2
MAX_ACCEL = 1.4  # times that of `direct`, where actions are noisy or come one at a time
RINGING_MRAD = 22.0  # of jitter, on arms that are far from their constants

_FARTHEST = 0.3  # share of a setting's range that one search can move it
_OWN_SUITES = {
    None: ("lerobot", "teleop", "chunks"),
    "lerobot": ("lerobot", "teleop", "chunks"),
    "study": ("nominal", "study"),
    "sticky": ("sticky",),
}


@dataclass(frozen=True)
class Search:
    """How to search. The first trial is the shipped settings, so the result is never worse."""

    constants: ConstantsSource | None = None  # by default, those of the suites
    trials: int = 200
    seed: int = 0
    on_trial: Callable[[float], None] = lambda best_mrad: None


def tune(
    name: str,
    search: Search,
    rate_hz: float = 30,
    suites: Sequence[SuiteSource] = (),
    episodes: int = 96,
) -> Tuned:
    """The settings with the least RMS error, as a geometric mean over `suites`.

    Of a controller with a network, only the planner is tuned.
    """
    require_within("the number of episodes", episodes, 1, MAX_EPISODES)
    usual = _OWN_SUITES.get(search.constants, ("drift", "load"))  # type: ignore[arg-type]
    chosen = [get_suite(suite) for suite in suites or usual]
    names, nominal = [s.name for s in chosen], {s.nominal(search.constants) for s in chosen}
    if len(nominal) > 1:
        raise InputError(f"{', '.join(names)} have different constants; choose with --constants")
    search = replace(search, constants=(constants := nominal.pop()))
    draws = Draws.of("validation", search.seed, np.arange(episodes))
    batches = [suite.draw(draws, rate_hz, constants) for suite in chosen]
    # The actions rule the error on rough suites, so a third of the episodes tell enough.
    few = draws[np.arange(episodes) <= episodes // 3]
    batches = [
        s.draw(few, rate_hz, constants) if _rough(b) else b
        for s, b in zip(chosen, batches, strict=True)
    ]
    direct = make_controller("direct", constants, rate_hz)
    most_accel = [MAX_ACCEL * _score(direct, b).accel_rms if _rough(b) else np.inf for b in batches]
    stress = stressed(get_suite(chosen[0].base).draw(few, rate_hz, constants))

    def judge(controller: Controller) -> tuple[float, float]:
        scores = [_score(controller, batch) for batch in batches]
        excess = [each.accel_rms / most for each, most in zip(scores, most_accel, strict=True)]
        for each, batch in zip(scores, batches, strict=True):
            if not _rough(batch):
                excess.append(each.jitter_mrad / MAX_JITTER_MRAD)
                excess.append(
                    batch.nominal["band"].any() * each.hold_reversals_per_s / MAX_REVERSALS_PER_S
                )
        penalty = 3 * np.log(np.maximum(excess, 1)).sum()
        if not _rough(stress):
            penalty += np.log(max(_score(controller, stress).jitter_mrad / RINGING_MRAD, 1)) / 2
        rms_mrad = geometric_mean(each.rms_mrad for each in scores)
        return np.log(rms_mrad) + penalty, rms_mrad

    return _optimise(Recipe.of(name), search, rate_hz, names, judge)


def stressed(episodes: Episodes) -> Episodes:
    """The same episodes, on arms with kp doubled, with kp halved, or with LeRobot's profile."""
    servos = episodes.servos.copy()
    case = np.arange(len(episodes))[:, None] // 4 % (2 if servos["acceleration"].any() else 3)
    servos["kp"] *= np.choose(case, [2, 0.5, 1])
    servos["acceleration"] = np.where(case == 2, 39 / ACCELERATION_UNIT, servos["acceleration"])
    return replace(episodes, servos=servos)


def _rough(episodes: Episodes) -> bool:
    return episodes.rows == 1 or bool(episodes.world["action_noise"].any())


def _score(controller: Controller, episodes: Episodes) -> Scores:
    return Scores.of(run_episodes(controller, episodes, "fast", observe=False))


def tune_on_logs(observer: str, search: Search, segments: Sequence[Segment]) -> Tuned:
    """The observer's settings with the best forecast on logs, for `subtick replay`.

    The cost is the mean logarithm of the error, so that a few violent moves do not decide it.
    """
    if not search.constants:
        raise InputError("tuning on logs needs --constants, from `subtick fit` on those logs")
    batches = make_replay_batches(load_constants(search.constants), segments)
    batch = max(batches, key=lambda each: len(each.goal))

    def judge(controller: Controller) -> tuple[float, float]:
        errors = forecast_errors(controller, batch) / MRAD
        return float(np.log1p((errors / 5) ** 2).mean()), rms(errors)

    return _optimise(Recipe.of(f"{REPLAY}+{observer}"), search, 1 / batch.dt, [], judge)


def _optimise(
    recipe: Recipe,
    search: Search,
    rate_hz: float,
    suites: list[str],
    judge: Callable[[Controller], tuple[float, float]],
) -> Tuned:
    """`judge` gives a controller's cost and its RMS error in mrad."""
    require_within("the number of trials", search.trials, 1, 100_000)
    assert search.constants
    nominal, dt = as_records(search.constants), 1 / rate_hz
    kinds = recipe.planner.Settings, getattr(recipe.observer, "Settings", Observer.Settings)
    shipped = recipe.settings(nominal, dt)
    starts = dict(zip(("planner", "observer"), map(fill, kinds, shipped), strict=True))
    first = {f"{part}.{name}": 0.0 for part in starts for name in starts[part]._fields}
    if not first:
        raise InputError(f"{'+'.join(recipe.names)} has no settings to tune")

    def objective(trial: optuna.Trial) -> float:
        planner, observer = (_suggest(trial, part, start) for part, start in starts.items())
        controller = replace(recipe, chosen=(planner, observer)).controller(nominal, dt)
        cost, rms_mrad = judge(with_truths(controller, recipe.truths))
        trial.set_user_attr("result", (rms_mrad, planner, observer))
        return cost

    def report(study: optuna.Study, trial: object) -> None:
        search.on_trial(study.best_trial.user_attrs["result"][0])

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    # CMA-ES gets clearly further than TPE in the thirty settings of mpc+ekf.
    sampler = optuna.samplers.CmaEsSampler(seed=search.seed, warn_independent_sampling=False)
    study = optuna.create_study(sampler=sampler)
    study.enqueue_trial(first)
    study.optimize(objective, 1, callbacks=[report])
    with suppress(KeyboardInterrupt):  # Ctrl-C ends the search, and keeps the best so far
        study.optimize(objective, search.trials - 1, callbacks=[report], catch=[NotFiniteError])
    rms_mrad, planner_settings, observer_settings = study.best_trial.user_attrs["result"]
    return Tuned(
        planner=recipe.names[0],
        observer=recipe.names[1],
        rate_hz=round(rate_hz, 2),
        constants=str(search.constants)
        if search.constants in BUILT_IN
        else load_constants(search.constants),
        suites=suites,
        trials=len(study.trials),
        validation_rms_mrad=round(rms_mrad, 4),
        planner_settings=planner_settings,
        observer_settings=observer_settings,
    )


def _suggest(trial: optuna.Trial, part: str, start: Any) -> Values:
    """Settings around `start`. The trial moves each by a share of its range, so 0 is the centre."""
    values = {}
    for name, (low, high) in ranges(type(start)).items():
        move = trial.suggest_float(f"{part}.{name}", -_FARTHEST, _FARTHEST)
        value = getattr(start, name)
        if move:
            value = (
                max(value, low) * (high / low) ** move if low > 0 else value + (high - low) * move
            )
            value = float(f"{min(max(value, low), high):.4g}")
        values[name] = value
    return values

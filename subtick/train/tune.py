"""Tuning classical controllers with Optuna: on validation episodes, or an observer on logs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import optuna

from subtick.arm.constants import BUILT_IN, as_records, load_constants
from subtick.arm.units import MRAD
from subtick.baselines.planners.direct import Direct
from subtick.baselines.tuning import REPLAY, Tuned, shipped_settings
from subtick.control.controller import Controller
from subtick.control.planner import Planner
from subtick.control.settings import Values, fill, ranges
from subtick.controllers import find_classical_observer, find_planner, split_name
from subtick.envs.draws import Draws
from subtick.envs.suites import get_suite
from subtick.errors import InputError, NotFiniteError, require_within
from subtick.eval.metrics import Scores
from subtick.eval.rollout import MAX_EPISODES, run_episodes
from subtick.logs import Segment
from subtick.rms import rms
from subtick.sysid.replay_batch import forecast_errors, make_replay_batches

# A controller may not buy accuracy with wear. Both limits leave a margin for other episodes.
MAX_JITTER_MRAD = 11.5
MAX_REVERSALS_PER_S = 0.2

_FARTHEST = 0.6  # share of a setting's range that one search can move it
_OWN_SUITES = {"study": ("nominal", "study"), "sticky": ("sticky",)}


@dataclass(frozen=True)
class Search:
    """How to search. The first trial is the shipped settings, so the result is never worse."""

    constants: str | None = None  # by default, those of the suites
    trials: int = 200
    seed: int = 0
    on_trial: Callable[[float], None] = lambda best_mrad: None


def tune(
    name: str, search: Search, rate_hz: float = 30, suites: Sequence[str] = (), episodes: int = 96
) -> Tuned:
    """The settings with the least RMS error, as a geometric mean over `suites`."""
    require_within("the number of episodes", episodes, 1, MAX_EPISODES)
    suites = list(suites or _OWN_SUITES.get(search.constants or "", ("drift", "load")))
    nominal = {search.constants or get_suite(suite).constants for suite in suites}
    if len(nominal) > 1:
        raise InputError(f"{', '.join(suites)} have different constants; choose with --constants")
    search = replace(search, constants=nominal.pop())
    draws = Draws.of("validation", search.seed, np.arange(episodes))
    batches = [get_suite(suite).draw(draws, rate_hz, search.constants) for suite in suites]

    def judge(controller: Controller) -> tuple[float, float]:
        scores = [Scores.of(run_episodes(controller, batch, "fast")) for batch in batches]
        log_rms = float(np.mean([np.log(each.rms_mrad) for each in scores]))
        return log_rms + _wear(scores, bool(batches[0].nominal["band"].any())), np.exp(log_rms)

    planner, observer = split_name(name)
    return _optimise(planner, find_planner(planner), observer, search, rate_hz, suites, judge)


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
        return float(np.log1p(errors**2).mean()), rms(errors)

    return _optimise(REPLAY, Direct, observer, search, 1 / batch.dt, [], judge)


def _optimise(
    planner: str,
    planner_class: type[Planner],
    observer: str,
    search: Search,
    rate_hz: float,
    suites: list[str],
    judge: Callable[[Controller], tuple[float, float]],
) -> Tuned:
    """`judge` gives a controller's cost and its RMS error in mrad."""
    require_within("the number of trials", search.trials, 1, 100_000)
    constants = str(search.constants)
    observer_class, nominal = find_classical_observer(observer), load_constants(constants)
    if observer_class is None:
        raise InputError(f"{observer} is a network: train it with `subtick train`")
    parts = {"planner": planner_class.Settings, "observer": observer_class.Settings}
    if not any(map(ranges, parts.values())):
        raise InputError(f"{planner}+{observer} has no settings to tune")

    shipped = shipped_settings(planner, observer, nominal, rate_hz)
    starts = {part: fill(parts[part], values) for part, values in zip(parts, shipped, strict=True)}

    def objective(trial: optuna.Trial) -> float:
        chosen = [_suggest(trial, part, start) for part, start in starts.items()]
        make_planner = partial(planner_class, settings=chosen[0])
        make_observer = partial(observer_class, settings=chosen[1])
        cost, rms_mrad = judge(
            Controller(make_planner, make_observer, as_records(nominal), 1 / rate_hz)
        )
        trial.set_user_attr("result", (rms_mrad, *chosen))
        return cost

    def report(study: optuna.Study, trial: object) -> None:
        search.on_trial(study.best_trial.user_attrs["result"][0])

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    # CMA-ES gets clearly further than TPE in the twenty settings of ekf.
    sampler = optuna.samplers.CmaEsSampler(seed=search.seed, warn_independent_sampling=False)
    study = optuna.create_study(sampler=sampler)
    study.enqueue_trial({f"{part}.{name}": 0.0 for part in parts for name in ranges(parts[part])})
    study.optimize(objective, 1, callbacks=[report])
    with suppress(KeyboardInterrupt):  # Ctrl-C ends the search, and keeps the best so far
        study.optimize(objective, search.trials - 1, callbacks=[report], catch=[NotFiniteError])
    rms_mrad, planner_settings, observer_settings = study.best_trial.user_attrs["result"]
    return Tuned(
        planner=planner,
        observer=observer,
        rate_hz=round(rate_hz, 2),
        constants=constants if constants in BUILT_IN else nominal,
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
        move, value = (
            trial.suggest_float(f"{part}.{name}", -_FARTHEST, _FARTHEST),
            getattr(start, name),
        )
        value = value * (high / low) ** move if low > 0 else value + (high - low) * move
        values[name] = float(f"{min(max(value, low), high):.4g}")
    return values


def _wear(scores: Sequence[Scores], has_band: bool) -> float:
    """A penalty that grows steeply past either limit, in units of log RMS."""
    jitter = max(each.jitter_mrad for each in scores) / MAX_JITTER_MRAD
    reversals = has_band * max(each.hold_reversals_per_s for each in scores) / MAX_REVERSALS_PER_S
    return 3 * float(np.log(max(jitter, 1)) + np.log(max(reversals, 1)))

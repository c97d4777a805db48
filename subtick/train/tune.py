"""Tuning a classical controller with Optuna, on validation episodes only."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import optuna

from subtick.arm.constants import BUILT_IN, as_records, load_constants
from subtick.arm.ticks import period
from subtick.baselines.controller import Controller
from subtick.baselines.settings import Tuned, Values, fill, ranges
from subtick.controllers import find_classical_observer, find_planner, settings_for, split_name
from subtick.envs.draws import Draws
from subtick.envs.suites import get_suite
from subtick.errors import InputError, require_within
from subtick.eval.metrics import Scores
from subtick.eval.rollout import MAX_EPISODES, run_episodes

# A controller may not buy accuracy with wear. Both limits leave a margin for other episodes.
MAX_JITTER_MRAD = 11.5
MAX_REVERSALS_PER_S = 0.25

_OWN_SUITES = {"study": ("nominal", "study"), "sticky": ("sticky",)}


def tune(
    name: str,
    constants: str = "so101",
    rate_hz: float = 30,
    suites: Sequence[str] = (),
    trials: int = 200,
    episodes: int = 96,
    seed: int = 0,
    on_trial: Callable[[float], None] = lambda best_mrad: None,
) -> Tuned:
    """The settings with the least RMS error, as a geometric mean over `suites`.

    The first trial is the shipped settings, so the result is never worse than they are.
    """
    require_within("the number of trials", trials, 1, 100_000)
    require_within("the number of episodes", episodes, 1, MAX_EPISODES)
    planner, observer = split_name(name)
    planner_class, observer_class = find_planner(planner), find_classical_observer(observer)
    if observer_class is None:
        raise InputError(f"{observer} is a network: train it with `subtick train`")
    parts = {"planner": planner_class.Settings, "observer": observer_class.Settings}
    if not any(map(ranges, parts.values())):
        raise InputError(f"{name} has no settings to tune")

    told = load_constants(constants)
    suites = list(suites or _OWN_SUITES.get(constants, ("drift", "load")))
    draws = Draws.of("validation", seed, np.arange(episodes))
    batches = [get_suite(suite).draw(draws, rate_hz, told) for suite in suites]

    def objective(trial: optuna.Trial) -> float:
        chosen = [_suggest(trial, part, settings) for part, settings in parts.items()]
        controller = Controller(
            partial(planner_class, settings=chosen[0]),
            partial(observer_class, settings=chosen[1]),
            as_records(told),
            period(rate_hz),
        )
        scores = [Scores.of(run_episodes(controller, batch, "fast")) for batch in batches]
        rms_mrad = float(np.exp(np.mean([np.log(each.rms_mrad) for each in scores])))
        trial.set_user_attr("result", (rms_mrad, *chosen))
        has_band = any(joint.band for joint in told)
        return float(np.log(rms_mrad) + _wear(scores, has_band))

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    # CMA-ES gets clearly further than TPE in the twenty settings of ekf.
    sampler = optuna.samplers.CmaEsSampler(seed=seed, warn_independent_sampling=False)
    study = optuna.create_study(sampler=sampler)
    study.enqueue_trial(_first_trial(parts, settings_for(name, told, rate_hz)))
    report = lambda study, _: on_trial(study.best_trial.user_attrs["result"][0])  # noqa: E731
    study.optimize(objective, trials, callbacks=[report])
    rms_mrad, planner_settings, observer_settings = study.best_trial.user_attrs["result"]
    return Tuned(
        planner=planner,
        observer=observer,
        rate_hz=rate_hz,
        constants=constants if constants in BUILT_IN else told,
        suites=suites,
        trials=trials,
        validation_rms_mrad=round(rms_mrad, 4),
        planner_settings=planner_settings,
        observer_settings=observer_settings,
    )


def _suggest(trial: optuna.Trial, part: str, settings: type) -> Values:
    return {
        name: float(f"{trial.suggest_float(f'{part}.{name}', low, high, log=low > 0):.4g}")
        for name, (low, high) in ranges(settings).items()
    }


def _first_trial(parts: dict[str, type], shipped: Sequence[Values]) -> Values:
    return {
        f"{part}.{name}": float(np.clip(getattr(fill(settings, values), name), *bounds))
        for (part, settings), values in zip(parts.items(), shipped, strict=True)
        for name, bounds in ranges(settings).items()
    }


def _wear(scores: Sequence[Scores], has_band: bool) -> float:
    """A penalty that grows steeply past either limit, in units of log RMS."""
    jitter = max(each.jitter_mrad for each in scores) / MAX_JITTER_MRAD
    reversals = has_band * max(each.hold_reversals_per_s for each in scores) / MAX_REVERSALS_PER_S
    return 3 * float(np.log(max(jitter, 1)) + np.log(max(reversals, 1)))

"""Tuning controllers by CMA-ES: on simulated episodes, or an observer on logs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from cmaes import CMA

from subtick.arm.constants import BUILT_IN, ConstantsSource, as_records, load_constants
from subtick.arm.timing import period
from subtick.arm.units import MRAD
from subtick.arrays import Floats
from subtick.baselines.tuning import REPLAY, Tuned
from subtick.control.controller import Controller
from subtick.control.settings import NoSettings, Values, fill, ranges
from subtick.controllers import Recipe
from subtick.envs.draws import Draws, check_seed
from subtick.envs.suites import SuiteSource, get_suite
from subtick.errors import InputError, NotFiniteError, require_within
from subtick.eval.oracle import with_truths
from subtick.eval.rollout import MAX_EPISODES
from subtick.logs import Segment
from subtick.rms import rms
from subtick.sysid.replay_batch import forecast_errors, make_replay_batches
from subtick.train.objective import Judgement, Objective

_FIRST_SPREAD = 0.1  # of the search, as a share of each setting's range
_VALIDATION = 4  # times the episodes of a trial, for the final choice
_OWN_SUITES = {
    None: ("lerobot", "teleop", "chunks"),
    "lerobot": ("lerobot", "teleop", "chunks"),
    "stiff": ("lerobot", "teleop", "chunks"),
    "study": ("nominal", "study"),
    "sticky": ("sticky",),
}

Judge = Callable[[Controller], Judgement]
Progress = Callable[[float], object] | None


def tune(
    controller: str = "mpca",
    constants: ConstantsSource | None = None,
    rate_hz: float = 30,
    suites: Sequence[SuiteSource] | SuiteSource = (),
    trials: int = 200,
    episodes: int = 32,
    seed: int = 0,
    on_trial: Progress = None,
    planner_only: bool = False,
) -> Tuned:
    """Search for a controller's best settings, around those that it ships with.

    Each generation of trials meets new training episodes. Validation episodes then choose between
    what was found and where the search began. Of a controller with a network, only the planner is
    tuned. `write(path)` on the result makes a file for `make_controller` and `evaluate`.

    Args:
        controller: a name, as `make_controller` takes it.
        constants: what it is told, and what the arms are drawn around; by default, the suites'.
        rate_hz: how often it steps.
        suites: to be accurate on; by default, those of the constants.
        trials: how many settings to try.
        episodes: of each suite, in one trial.
        seed: of the search and of the episodes.
        on_trial: is called after each trial, with the RMS error in mrad of the best of late.
        planner_only: leave the observer as it is, so that fewer trials are enough.
    """
    require_within("the number of episodes", episodes, 1, MAX_EPISODES // _VALIDATION)
    named = suites if isinstance(suites, list | tuple) else [suites]
    chosen = [*map(get_suite, named or _OWN_SUITES.get(constants, ("drift", "load")))]  # type: ignore[arg-type]
    names, nominal = [s.name for s in chosen], {s.nominal(constants) for s in chosen}
    if len(nominal) > 1:
        raise InputError(f"{', '.join(names)} have different constants; choose with --constants")
    told = nominal.pop()

    def judge_for(generation: int | None) -> Judge:
        if generation is None:
            draws = Draws.of("validation", seed, np.arange(_VALIDATION * episodes))
        else:
            draws = Draws.of("train", seed, np.arange(episodes), generation)
        return Objective(chosen, told, rate_hz, draws)

    how = trials, seed, on_trial, planner_only
    tuned = _search(Recipe.of(controller), told, period(rate_hz), judge_for, *how)
    return tuned.model_copy(update={"suites": names})


def tune_on_logs(
    observer: str,
    constants: ConstantsSource | None,
    segments: Sequence[Segment],
    trials: int = 200,
    seed: int = 0,
    on_trial: Progress = None,
) -> Tuned:
    """The observer's settings with the best forecast on logs, for `subtick replay`.

    The cost is the mean logarithm of the error, so that a few violent moves do not decide it.
    """
    if not constants:
        raise InputError("tuning on logs needs --constants, from `subtick fit` on those logs")
    batches = make_replay_batches(load_constants(constants), segments)
    batch = max(batches, key=lambda each: len(each.goal))

    def judge(controller: Controller) -> Judgement:
        errors = forecast_errors(controller, batch) / MRAD
        return Judgement(float(np.log1p((errors / 5) ** 2).mean()), rms(errors))

    recipe = Recipe.of(f"{REPLAY}+{observer}")
    return _search(recipe, constants, batch.dt, lambda _: judge, trials, seed, on_trial)


def _search(
    recipe: Recipe,
    constants: ConstantsSource,
    dt: float,
    judge_for: Callable[[int | None], Judge],
    trials: int,
    seed: int,
    on_trial: Progress,
    planner_only: bool = False,
) -> Tuned:
    nominal = as_records(constants)
    kinds = recipe.planner.Settings, getattr(recipe.observer, "Settings", NoSettings)
    usual = recipe.settings(nominal, dt)
    starts = [*map(fill, kinds, usual)][: 1 if planner_only else 2]
    if not any(starts):
        raise InputError(f"{'+'.join(recipe.names)} has no settings to tune")

    def build(settings: list[Values]) -> Controller:
        chosen = replace(recipe, chosen=(settings[0], [*settings, usual[1]][1]))
        return with_truths(chosen.controller(nominal, dt), recipe.truths)

    best, judgement, tried = minimise(starts, build, judge_for, trials, seed, on_trial)
    return Tuned(
        planner=recipe.names[0],
        observer=recipe.names[1],
        rate_hz=round(1 / dt, 2),
        constants=str(constants) if constants in BUILT_IN else load_constants(constants),
        suites=[],
        trials=tried,
        validation_rms_mrad=round(judgement.rms_mrad, 4),
        planner_settings=best[0],
        observer_settings=[*best, usual[1]][1],
    )


def minimise(
    starts: Sequence[Any],
    build: Callable[[list[Values]], Controller],
    judge_for: Callable[[int | None], Judge],
    trials: int,
    seed: int,
    on_trial: Progress = None,
) -> tuple[list[Values], Judgement, int]:
    """The best settings around the NamedTuples `starts`, their judgement, and the trials made.

    `judge_for(generation)` gives that generation's judge, and `judge_for(None)` the final one.
    """
    require_within("the number of trials", trials, 1, 100_000)
    check_seed(seed)
    size = max(sum(map(len, starts)), 2)  # the fewest that CMA takes
    cma = CMA(np.zeros(size), _FIRST_SPREAD, seed=seed % 2**32)

    def judged(judge: Judge, move: Floats) -> Judgement:
        try:
            return judge(build(_moved(starts, move)))
        except NotFiniteError:
            return Judgement(1e9, np.inf)

    means, leader, tried = [cma.mean], cma.mean, 0
    with suppress(KeyboardInterrupt):  # Ctrl-C ends the search, and keeps what it has found
        while tried < trials:
            judge, results = judge_for(cma.generation), []
            for _ in range(min(cma.population_size, trials - tried)):
                move, tried = cma.ask(), tried + 1
                results.append((move, judged(judge, move)))
                leader, best = min(results, key=lambda result: result[1])
                if on_trial:
                    on_trial(best.rms_mrad)
            if len(results) == cma.population_size:
                cma.tell([(move, judgement.cost) for move, judgement in results])
                means.append(cma.mean.copy())

    # The episodes' luck makes the mean wander, and an average of its last places evens that out.
    judge, finalists = judge_for(None), [np.mean(means[2 * len(means) // 3 :], axis=0), leader]
    results = [(means[0], judge(build(_moved(starts, means[0]))))]
    results += [(move, judged(judge, move)) for move in finalists]
    move, judgement = min(results, key=lambda result: result[1])
    return _moved(starts, move), judgement, tried


def _moved(starts: Sequence[Any], move: Floats) -> list[Values]:
    """Each setting of `starts`, moved by its share of its range; 0 leaves it as it is."""
    shares, moved = iter(move), [start._asdict() for start in starts]
    for start, values in zip(starts, moved, strict=True):
        for name, (low, high) in ranges(type(start)).items():
            value, share = values[name], next(shares)
            if share:
                value = max(value, low) * (high / low) ** share if low > 0 else value
                value += (high - low) * share * (low <= 0)
                values[name] = float(f"{min(max(value, low), high):.4g}")
    return moved

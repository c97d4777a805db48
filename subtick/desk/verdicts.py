"""Running the scenarios, and holding each figure against plain LeRobot's."""

import logging
import multiprocessing
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from subtick.arrays import Floats
from subtick.desk.rig import PLAIN, Driver, Rig, Setup
from subtick.desk.scenario import SCENARIOS
from subtick.errors import InputError, look_up, require_within

CONTROLLERS = ("pi", "mpca", "mpc+ekf", "learned")
ANY = "any"  # in place of a controller's name, where none has a say
EFFORTS = ("short", "usual", "thorough")
MAX_CONTROLLERS = 16

_PLAN: list[Any] = []  # forked processes inherit it, so a case need not be one that pickles
_SHORT_CASES = 2
_OF_HANDS = ("hand", "replay", "laden_replay")


class Trial(NamedTuple):
    """One case of a scenario, on one arm."""

    scenario: str
    case: str
    arm: str
    given: Any


class Check(NamedTuple):
    """One figure of one trial. Of a figure with many elements, it is the one nearest its bound."""

    controller: str
    follow: str
    scenario: str
    case: str
    arm: str
    figure: str
    unit: str
    ours: float
    plain: float
    bound: float

    @property
    def passed(self) -> bool:
        return self.ours <= self.bound

    @property
    def share(self) -> float:
        """Of the bound."""
        return (self.ours + 1e-9) / (self.bound + 1e-9)


def trials(
    scenarios: Sequence[str] | None = None,
    effort: str = "usual",
    hands: Mapping[str, Floats] | None = None,
    arms: Sequence[str] | None = None,
) -> list[Trial]:
    """Each case on every arm if `thorough`, and else on one arm, in turn; only two if `short`."""
    look_up(dict.fromkeys(EFFORTS), effort, "effort")
    found = []
    for name in scenarios or SCENARIOS:
        scenario = look_up(SCENARIOS, name, "scenario")
        cases = list((hands if hands and name in _OF_HANDS else scenario.cases).items())
        kinds = arms or scenario.arms
        count = max(len(cases), len(kinds))
        pairs = [(cases[k % len(cases)], kinds[k % len(kinds)]) for k in range(count)]
        if effort == "thorough":
            pairs = list(product(cases, kinds))
        elif effort == "short":
            pairs = pairs[:: -(-count // _SHORT_CASES)]
        found += [Trial(name, case, arm, given) for (case, given), arm in pairs]
    return found


def drivers(controllers: Sequence[str]) -> list[Driver]:
    """Each controller, and a demonstration, in which the controller has no say."""
    require_within("the number of controllers", len(controllers), 1, MAX_CONTROLLERS)
    if len(set(controllers)) < len(controllers):
        raise InputError(f"name each controller once, not {','.join(controllers)}")
    return [*map(Driver, controllers), Driver("direct", "demonstration")]


def run_desk(
    controllers: Sequence[str] = CONTROLLERS,
    setup: Setup | None = None,
    scenarios: Sequence[str] | None = None,
    effort: str = "usual",
    hands: Mapping[str, Floats] | None = None,
    arms: Sequence[str] | None = None,
    jobs: int | None = 1,
    progress: Callable[[float], object] | None = None,
) -> list[Check]:
    """Every figure of every trial, for each controller in both modes.

    Args:
        controllers: names, as `make_controller` takes them.
        setup: the constants, the rate, the servos and the seed.
        scenarios: some of `SCENARIOS`; by default, all.
        effort: `short`, `usual` or `thorough`.
        hands: by name, recorded actions (n, 5) in rad at 30 Hz, in place of the drawn hand.
        arms: some of `ARMS`, in place of each scenario's own.
        jobs: processes; None for one on each core.
        progress: is called with the share that is done.
    """
    setup, planned = setup or Setup(), trials(scenarios, effort, hands, arms)
    everyone = drivers(controllers)
    for driver in everyone:  # finds bad names, and compiles once what every process will need
        with quietly():
            Rig(driver, "exact", setup).start()
    _PLAN[:] = everyone, setup, planned
    jobs = min(jobs or os.cpu_count() or 1, len(planned))
    forking = jobs > 1 and "fork" in multiprocessing.get_all_start_methods()
    context, checks = multiprocessing.get_context("fork" if forking else None), []
    with ProcessPoolExecutor(jobs, context) if forking else nullcontext() as pool:
        results = (pool.map if pool else map)(_judge, range(len(planned)))
        for done, result in enumerate(results, 1):
            checks += result
            if progress:
                progress(done / len(planned))
    return checks


def perform(trial: Trial, driver: Driver, setup: Setup) -> tuple[Rig, Mapping[str, Any]]:
    """The rig after the trial, and the figures."""
    rig = Rig(driver, trial.arm, setup)
    with quietly():
        return rig, SCENARIOS[trial.scenario].script(rig, trial.given)


def _judge(number: int) -> list[Check]:
    everyone, setup, planned = _PLAN
    trial = planned[number]
    bounds, plain, checks = SCENARIOS[trial.scenario].bounds, perform(trial, PLAIN, setup)[1], []
    for driver in everyone:
        names = [name for name in plain if driver.follow in bounds[name].modes]
        figures = perform(trial, driver, setup)[1] if names else {}
        who = ANY if driver.follow == "demonstration" else str(driver.controller), driver.follow
        if names and driver.follow == "demonstration" and setup.servos != "stock":
            # It is to lag as the stock arm does, and may push as the stiff one does.
            stock = perform(trial, PLAIN, replace(setup, servos="stock"))[1]
            plain = {name: np.maximum(*_paired(plain[name], stock[name])) for name in names}
        for name in names:
            bound, (ours, theirs) = bounds[name], _paired(figures[name], plain[name])
            limit = bound.times * theirs + bound.plus
            worst = ((ours + 1e-9) / (limit + 1e-9)).argmax()
            values = float(ours[worst]), float(theirs[worst]), float(limit[worst])
            checks.append(
                Check(*who, trial.scenario, trial.case, trial.arm, name, bound.unit, *values)
            )
    return checks


def _paired(one: Any, other: Any) -> tuple[Floats, Floats]:
    """Two runs' tapes may differ in length by a substep."""
    count = min(np.size(one), np.size(other))
    return np.ravel(one)[:count], np.ravel(other)[:count]


@contextmanager
def quietly() -> Iterator[None]:
    """The scenarios provoke the bridge's warnings on purpose."""
    logger = logging.getLogger("subtick.hardware.bridge")
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before

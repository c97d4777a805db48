"""Which lesson comes next: several batches of episodes are in flight at once, out of step."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from torch import nn

from subtick.arm.constants import as_records, load_constants
from subtick.arm.ticks import Records, period, preview_rows
from subtick.baselines.controller import Controller
from subtick.baselines.mpc import Mpc
from subtick.envs.draws import Draws
from subtick.envs.training import training_episodes
from subtick.learned.checkpoint import Design
from subtick.train.config import Config
from subtick.train.lessons import Lesson, closed_loop_lessons

_IN_FLIGHT = 6
_FIRST_RATE_SHARE = 0.65  # of the updates
_SHORT_PREVIEWS = 0.1  # share of batches, at full breadth


def controller_around(network: nn.Module, design: Design, told: Records, dt: float) -> Controller:
    planner = partial(Mpc, settings=design.planner_settings)
    return Controller(planner, design.observer(network), told, dt)


def lessons(config: Config, design: Design, network: nn.Module, stage: int) -> Iterator[Lesson]:
    """Lessons without end. They depend on the seed, the `stage` and the weights alone."""
    rng = np.random.default_rng([config.seed, stage])
    own = as_records(load_constants(config.constants)) if config.constants else None
    rates = np.array(config.rates_hz)
    # A faster rate has longer windows of fewer arms, and more lessons in an episode.
    stretch = np.sqrt(rates / 30)
    shares = np.full(len(rates), (1 - _FIRST_RATE_SHARE) / max(len(rates) - 1, 1))
    shares[0] = _FIRST_RATE_SHARE
    odds = shares / stretch

    def take_off() -> Iterator[Lesson]:
        pick = rng.choice(len(rates), p=odds / odds.sum())
        dt, arms = period(rates[pick]), max(round(config.arms / stretch[pick]), 1)
        draws = Draws.of("train", rng.integers(2**62), np.arange(arms))
        episodes = training_episodes(draws, dt, own, config.breadth)
        rows = preview_rows(dt, episodes.told["dead_time"].max())
        if rng.random() < _SHORT_PREVIEWS * config.breadth:
            rows = rng.choice([1, rng.integers(1, rows)])
        controller = controller_around(network, design, episodes.told, dt)
        window = round(config.window * stretch[pick])
        return closed_loop_lessons(controller, episodes, config, window, rows, rng)

    flights = [take_off() for _ in range(_IN_FLIGHT)]
    while True:
        turn = rng.integers(_IN_FLIGHT)
        while (lesson := next(flights[turn], None)) is None:
            flights[turn] = take_off()
        yield lesson

"""Which lesson comes next: several batches of episodes are in flight at once, out of step."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from torch import nn

from subtick.arm.constants import as_records, load_constants
from subtick.arm.ticks import MAX_RATE_HZ, MIN_RATE_HZ, Records, period, preview_rows
from subtick.envs.draws import Draws
from subtick.envs.episodes import PATH_S
from subtick.envs.training import training_episodes
from subtick.errors import InputError
from subtick.eval.reel import Reel, make_reels
from subtick.learned.checkpoint import Design
from subtick.logs import read_logs
from subtick.train.config import Config, LogSource
from subtick.train.lessons import Lesson, closed_loop_lessons, log_lessons

_IN_FLIGHT = 6
_FIRST_RATE_SHARE = 0.65  # of the updates
_SHORT_PREVIEWS = 0.1  # share of batches, at full breadth
_LONG_PATHS = 0.04  # share of batches; without them, nothing is known of an arm's later life
_LOG_WINDOWS = 12  # that a batch of logs is followed for


class Curriculum:
    def __init__(self, config: Config, design: Design, network: nn.Module) -> None:
        self.config, self._controller = config, partial(design.controller, network)
        self._own = as_records(load_constants(config.constants)) if config.constants else None
        self._reels = [reel for source in config.logs for reel in self._read(source)]
        # A network that learns from a log also serves its rate, so that it can replay it.
        for rate_hz in (1 / reel.dt for _, reel in self._reels):
            if not design.serves(rate_hz):
                design.rates_hz.append(float(np.clip(round(rate_hz, 1), MIN_RATE_HZ, MAX_RATE_HZ)))
        self._rates_hz = np.array(design.rates_hz)

    def lessons(self, stage: int) -> Iterator[Lesson]:
        """Lessons without end. They depend on the seed, the `stage` and the weights alone."""
        rng = np.random.default_rng([self.config.seed, stage])
        flights: list[Iterator[Lesson]] = [iter(())] * (_IN_FLIGHT + 1)
        while True:
            on_logs = bool(self._reels) and rng.random() < self.config.log_share
            turn = _IN_FLIGHT if on_logs else rng.integers(_IN_FLIGHT)
            while (lesson := next(flights[turn], None)) is None:
                flights[turn] = self._replay(rng) if on_logs else self._simulate(rng)
            yield lesson

    def _batch_shape(self, dt: float) -> tuple[int, int]:
        """Arms and steps of an update. A faster rate has longer windows of fewer arms."""
        stretch = (30 * dt) ** -0.5
        return max(round(self.config.arms / stretch), 1), round(self.config.window * stretch)

    def _simulate(self, rng: np.random.Generator) -> Iterator[Lesson]:
        config, rates = self.config, self._rates_hz
        shares = np.full(len(rates), (1 - _FIRST_RATE_SHARE) / max(len(rates) - 1, 1))
        shares[0] = _FIRST_RATE_SHARE
        odds = shares / np.sqrt(rates)  # a faster rate has more lessons in an episode
        dt = period(rng.choice(rates, p=odds / odds.sum()))
        arms, window = self._batch_shape(dt)
        draws = Draws.of("train", rng.integers(2**62), np.arange(arms))
        path_s = PATH_S * (4 if rng.random() < _LONG_PATHS else 1)
        episodes = training_episodes(draws, dt, self._own, config.breadth, path_s)
        rows = preview_rows(dt, episodes.told["dead_time"].max())
        if rng.random() < _SHORT_PREVIEWS * config.breadth:
            rows = 1 if rng.random() < 0.5 else int(rng.integers(1, rows))
        controller = self._controller(episodes.told, dt)
        return closed_loop_lessons(controller, episodes, config, window, rows, rng)

    def _replay(self, rng: np.random.Generator) -> Iterator[Lesson]:
        lengths = np.array([len(reel.goal) for _, reel in self._reels])
        told, reel = self._reels[rng.choice(len(lengths), p=lengths / lengths.sum())]
        arms, window = self._batch_shape(reel.dt)
        starts = rng.integers(len(reel.goal), size=arms)
        controller = self._controller(told, reel.dt)
        return log_lessons(controller, reel, starts, self.config, window, _LOG_WINDOWS)

    def _read(self, source: LogSource) -> list[tuple[Records, Reel]]:
        fitted = source.constants or self.config.constants
        if not fitted:
            raise InputError("training on logs needs --constants, from `subtick fit` on those logs")
        constants = load_constants(fitted)
        how = source.side, source.unit, source.calibration, source.episodes
        segments = read_logs(source.paths, *how).segments
        return [(as_records(constants), reel) for reel in make_reels(constants, segments)]

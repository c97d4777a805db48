"""Which lesson comes next: several batches of episodes are in flight at once, out of step."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from torch import nn

from subtick.arm.constants import as_records, load_constants
from subtick.arm.timing import MAX_RATE_HZ, MIN_RATE_HZ, period, preview_rows
from subtick.arrays import Records
from subtick.envs.draws import Draws
from subtick.envs.episodes import PATH_S
from subtick.envs.training import training_episodes
from subtick.errors import InputError
from subtick.learned.design import Design
from subtick.logs import read_logs
from subtick.sysid.replay_batch import ReplayBatch, make_replay_batches
from subtick.train.config import Config, LogSource
from subtick.train.losses import WindowLoss, closed_loop_losses, log_losses

_IN_FLIGHT = 6
_FIRST_RATE_SHARE = 0.65  # of the updates
_SHORT_PREVIEWS = 0.1  # share of batches, at full breadth
_LONG_PATHS = 0.04  # share of batches; without them, nothing is known of an arm's later life
_LOG_WINDOWS = 12  # that a batch of logs is followed for


class Sampler:
    def __init__(self, config: Config, design: Design, network: nn.Module) -> None:
        self.config, self._controller = config, partial(design.controller, network)
        self._own = as_records(load_constants(config.constants)) if config.constants else None
        self._logs = [batch for source in config.logs for batch in self._read(source)]
        # A network that learns from a log also serves its rate, so that it can replay it.
        for rate_hz in (1 / batch.dt for _, batch in self._logs):
            if not design.serves(rate_hz):
                design.rates_hz.append(float(np.clip(round(rate_hz, 1), MIN_RATE_HZ, MAX_RATE_HZ)))
        self._rates_hz = np.array(design.rates_hz)

    def losses(self, stage: int) -> Iterator[WindowLoss]:
        """Lessons without end. They depend on the seed, the `stage` and the weights alone."""
        rng = np.random.default_rng([self.config.seed, stage])
        rollouts: list[Iterator[WindowLoss]] = [iter(())] * (_IN_FLIGHT + 1)
        while True:
            on_logs = bool(self._logs) and rng.random() < self.config.log_share
            turn = _IN_FLIGHT if on_logs else rng.integers(_IN_FLIGHT)
            while (lesson := next(rollouts[turn], None)) is None:
                rollouts[turn] = self._replay(rng) if on_logs else self._simulate(rng)
            yield lesson

    def _batch_shape(self, dt: float) -> tuple[int, int]:
        """Arms and steps of an update. A faster rate has longer windows of fewer arms."""
        stretch = (30 * dt) ** -0.5
        return max(round(self.config.arms / stretch), 1), round(self.config.window * stretch)

    def _simulate(self, rng: np.random.Generator) -> Iterator[WindowLoss]:
        config, rates = self.config, self._rates_hz
        shares = np.full(len(rates), (1 - _FIRST_RATE_SHARE) / max(len(rates) - 1, 1))
        shares[0] = _FIRST_RATE_SHARE
        odds = shares / np.sqrt(rates)  # a faster rate has more losses in an episode
        dt = period(rng.choice(rates, p=odds / odds.sum()))
        arms, window = self._batch_shape(dt)
        draws = Draws.of("train", rng.integers(2**62), np.arange(arms))
        path_s = PATH_S * (4 if rng.random() < _LONG_PATHS else 1)
        episodes = training_episodes(draws, dt, self._own, config.breadth, path_s)
        rows = preview_rows(dt, episodes.nominal["dead_time"].max())
        if rng.random() < _SHORT_PREVIEWS * config.breadth:
            rows = 1 if rng.random() < 0.5 else int(rng.integers(1, rows))
        controller = self._controller(episodes.nominal, dt)
        return closed_loop_losses(controller, episodes, config, window, rows, rng)

    def _replay(self, rng: np.random.Generator) -> Iterator[WindowLoss]:
        lengths = np.array([len(batch.goal) for _, batch in self._logs])
        nominal, batch = self._logs[rng.choice(len(lengths), p=lengths / lengths.sum())]
        arms, window = self._batch_shape(batch.dt)
        starts = rng.integers(len(batch.goal), size=arms)
        controller = self._controller(nominal, batch.dt)
        return log_losses(controller, batch, starts, self.config, window, _LOG_WINDOWS)

    def _read(self, source: LogSource) -> list[tuple[Records, ReplayBatch]]:
        fitted = source.constants or self.config.constants
        if not fitted:
            raise InputError("training on logs needs --constants, from `subtick fit` on those logs")
        constants = load_constants(fitted)
        how = source.side, source.unit, source.calibration, source.episodes
        segments = read_logs(source.paths, *how).segments
        return [
            (as_records(constants), batch) for batch in make_replay_batches(constants, segments)
        ]

"""Which window comes next: several batches of episodes are under way at once, out of step."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from torch import nn

from subtick.arm.constants import as_records, load_constants
from subtick.arm.timing import HORIZON_S, MAX_RATE_HZ, MIN_RATE_HZ, period
from subtick.arrays import Records
from subtick.control.controller import Controller
from subtick.envs.draws import Draws
from subtick.envs.episodes import PATH_S, Episodes
from subtick.envs.suites import Suite, get_suite
from subtick.envs.training import add_hard_cases, stall, training_episodes
from subtick.envs.variations import chunked, teleoperated
from subtick.errors import InputError
from subtick.learned.design import Design
from subtick.logs import read_logs
from subtick.sysid.replay_batch import ReplayBatch, make_replay_batches
from subtick.train.config import Config, LogSource
from subtick.train.losses import WindowLoss, log_losses

Losses = Callable[[Controller, Episodes, Config, int, np.random.Generator], Iterator[WindowLoss]]

_UNDER_WAY = 6  # batches
_ACTIONS = {"hand": 0.5, "chunks": 0.3, "short preview": 0.2}  # shares of the rough batches
_LONG_PATHS = 0.04  # share of batches; without them, nothing is known of an arm's later life
_LOG_WINDOWS = 12  # that a batch of logs is followed for


class Sampler:
    def __init__(self, config: Config, design: Design, network: nn.Module, losses: Losses) -> None:
        self._losses = losses
        self.config, self._controller = config, partial(design.controller, network)
        self._own = as_records(Suite().nominal(config.constants)) if config.constants else None
        self._suites = list(map(get_suite, config.suites))
        self._logs = [batch for source in config.logs for batch in self._read(source)]
        # A network that learns from a log also serves its rate, so that it can replay it.
        for rate_hz in (1 / batch.dt for _, batch in self._logs):
            if not design.serves(rate_hz):
                design.rates_hz.append(float(np.clip(round(rate_hz, 1), MIN_RATE_HZ, MAX_RATE_HZ)))
        self._rates_hz = np.array(design.rates_hz)

    def losses(self, stage: int, worker: int) -> Iterator[WindowLoss]:
        """Without end. They depend on the seed, the `stage`, the `worker` and the weights alone."""
        rng = np.random.default_rng([self.config.seed, stage, worker])
        rollouts: list[Iterator[WindowLoss]] = [iter(())] * (_UNDER_WAY + 1)
        while True:
            on_logs = bool(self._logs) and rng.random() < self.config.log_share
            turn = _UNDER_WAY if on_logs else rng.integers(_UNDER_WAY)
            while (loss := next(rollouts[turn], None)) is None:
                rollouts[turn] = self._replay(rng) if on_logs else self._simulate(rng)
            yield loss

    def _batch_shape(self, dt: float) -> tuple[int, int]:
        """Arms and steps of a worker's update. A faster rate has longer windows of fewer arms."""
        stretch = (30 * dt) ** -0.5
        arms = self.config.arms / self.config.workers / stretch
        return max(round(arms), 1), round(self.config.window * stretch)

    def _simulate(self, rng: np.random.Generator) -> Iterator[WindowLoss]:
        config, rates = self.config, self._rates_hz
        shares = np.full(len(rates), (1 - config.first_rate_share) / max(len(rates) - 1, 1))
        shares[0] = config.first_rate_share
        odds = shares / np.sqrt(rates)  # a faster rate has more windows in an episode
        rate_hz = rng.choice(rates, p=odds / odds.sum())
        if config.rate_span and rate_hz != rates[0] and rate_hz in (rates.min(), rates.max()):
            rate_hz = np.exp(rng.uniform(*np.log([rates.min(), rates.max()])))
        dt = period(rate_hz)
        arms, window = self._batch_shape(dt)
        draws = Draws.of("train", rng.integers(2**62), np.arange(arms))
        longer = 4 if rng.random() < _LONG_PATHS else 1
        if self._suites:
            suite = self._suites[rng.integers(len(self._suites))]
            episodes = suite.draw(draws, 1 / dt, config.constants, suite.path_s * longer)
        else:
            # A batch shares its settings and its preview, so it has one kind of servo and actions.
            real = rng.random() < config.real_share
            episodes = training_episodes(
                draws, dt, self._own, config.breadth, PATH_S * longer, real
            )
            if rng.random() < config.rough_share:
                _roughen(episodes, draws, rng)
            add_hard_cases(episodes, draws, config.hard_share, told_stiff=self._own is None)
            if config.stalls_per_s and episodes.preview_s is not None:
                stall(episodes, draws, config.stalls_per_s)
        controller = self._controller(episodes.nominal, dt)
        return self._losses(controller, episodes, config, min(window, episodes.steps), rng)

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
        segments = read_logs(**source.model_dump(exclude={"constants"})).segments
        return [
            (as_records(constants), batch) for batch in make_replay_batches(constants, segments)
        ]


def _roughen(episodes: Episodes, draws: Draws, rng: np.random.Generator) -> None:
    kind = rng.choice(list(_ACTIONS), p=list(_ACTIONS.values()))
    if kind == "chunks":
        chunked(episodes, draws)
    elif kind == "hand" or rng.random() < 0.5:
        episodes.targets[:] = episodes.targets[:, :1].clip(-1, 1)
        teleoperated(episodes, draws)
    if kind == "short preview":
        episodes.preview_s = HORIZON_S * rng.random() ** 2

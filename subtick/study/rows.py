"""What the study is made of: its size, and rows that set our figure beside the series'."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from subtick.arm.constants import ConstantsSource
from subtick.baselines.planners.fitted import Fitted
from subtick.envs.draws import Draws
from subtick.envs.episodes import Episodes
from subtick.envs.suites import get_suite

RATE_HZ = 30
FITTED = partial(Fitted, settings={"worthwhile_ticks": 0})  # the series has no hold gate


@dataclass(frozen=True)
class Size:
    seeds: int  # of test episodes, pooled
    episodes: int  # of each seed
    long_log_s: float  # to fit constants to, and to train networks on
    trainings: int  # of each network, with different seeds
    updates: int  # in one training

    def test_episodes(self, constants: ConstantsSource = "study") -> Episodes:
        """Episodes on an arm that is just as these constants say."""
        seeds, arms = np.divmod(np.arange(self.seeds * self.episodes), self.episodes)
        return get_suite("nominal").draw(Draws.of("test", seeds, arms), RATE_HZ, constants)


FULL = Size(seeds=5, episodes=96, long_log_s=1152, trainings=3, updates=800)
QUICK = Size(seeds=1, episodes=12, long_log_s=192, trainings=1, updates=250)
ONE_EPISODE = replace(QUICK, episodes=1)


@dataclass(frozen=True)
class Row:
    name: str
    figure: str  # what is measured, with its unit
    series: str  # as the series gives it
    ours: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def near(cls, name: str, figure: str, series: float, ours: float, share: float) -> Self:
        return cls(name, figure, f"{series:g}", ours, series * (1 - share), series * (1 + share))

    @property
    def accept(self) -> str:
        if self.high is None:
            return ""
        return f"≤ {self.high:.3g}" if self.low is None else f"{self.low:.3g}–{self.high:.3g}"

    @property
    def verdict(self) -> str:
        if self.high is None:
            return "reported"
        return "ok" if (self.low or 0) <= self.ours <= self.high else "MISSED"

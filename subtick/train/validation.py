"""Closed-loop validation: a network beside its baselines, on episodes that training never sees."""

from itertools import product
from statistics import geometric_mean
from typing import Any

import numpy as np
from torch import nn

from subtick.controllers import make_controller
from subtick.envs.draws import Draws
from subtick.envs.episodes import Episodes
from subtick.envs.suites import get_suite
from subtick.eval.metrics import Scores
from subtick.eval.plots import episode_chart
from subtick.eval.rollout import Rollout, run_episodes
from subtick.learned.design import Design
from subtick.train.config import Config
from subtick.train.dashboard import Dashboard

_EPISODES = 48  # of each suite
_SUITES = ("lerobot", "drift", "load", "sticky")
_END_TO_END = ("lerobot", "stiff", "odd", "holds", "teleop", "chunks")
_AROUND_OWN = ("drift", "load")  # a fit has taken most of the spread of `lerobot` away
_FIGURES = (
    "rms_mrad",
    "jitter_mrad",
    "estimate_rms_mrad",
    "accel_rms",
    "saturated_share",
    "goal_reversals_per_s",
)


class Validation:
    """The baselines are `mpc` with the network's own filter, and then `mpca`."""

    def __init__(self, config: Config, dashboard: Dashboard) -> None:
        self._dashboard, rate_hz = dashboard, config.rates_hz[0]
        self._names = {"filter": config.baseline, "mpca": "mpca"}
        usual = _END_TO_END if config.algo == "end_to_end" else _SUITES
        suites = map(get_suite, config.suites or (_AROUND_OWN if config.constants else usual))
        draws = Draws.of("validation", 0, np.arange(_EPISODES))
        self._episodes: dict[str, Episodes] = {}
        self._shown: dict[str, Rollout] = {}  # of each baseline, on the first suite
        self._baselines: dict[str, dict[str, dict[str, Any]]] = {tag: {} for tag in self._names}
        for suite in suites:
            self._episodes[suite.name] = episodes = suite.draw(draws, rate_hz, config.constants)
            for tag, name in self._names.items():
                controller = make_controller(name, suite.nominal(config.constants), rate_hz)
                rollout = run_episodes(controller, episodes, "fast", observe=False)
                self._baselines[tag][suite.name] = Scores.of(rollout).summary()
                self._shown.setdefault(name, rollout)
        self.baselines_mrad = [_overall(each) for each in self._baselines.values()]

    def score(self, update: int, design: Design, network: nn.Module) -> tuple[float, str]:
        """The RMS error in mrad as a geometric mean over the suites, and the gains in words."""
        rollouts, ours, figures = {}, {}, {}
        for suite, episodes in self._episodes.items():
            controller = design.controller(network, episodes.nominal, episodes.dt)
            rollouts[suite] = run_episodes(controller, episodes, "fast", observe=False)
            ours[suite] = Scores.of(rollouts[suite]).summary()
        rms_mrad, first, gains = _overall(ours), next(iter(ours)), []
        for tag, scores in ({"": ours} | self._baselines).items():
            end = f"_{tag}" if tag else ""
            figures[f"validation/rms_mrad{end}"] = _overall(scores)
            for suite, figure in product(scores, _FIGURES):
                figures[f"validation_{suite}/{figure}{end}"] = scores[suite][figure]
        for tag, scores in self._baselines.items():
            ratio = figures[f"validation/times_below_{tag}"] = _overall(scores) / rms_mrad
            on_first = f" ({scores[first]['rms_mrad'] / ours[first]['rms_mrad']:.2f} on {first})"
            gains.append(f"{ratio:.2f} times below {self._names[tag]}{on_first * (len(ours) > 1)}")
        self._dashboard.log(update, figures)

        moving = int(np.argmax(self._episodes[first].family))
        name = self._names["filter"]
        pair = {name: self._shown[name], "this run": rollouts[first]}
        chart = episode_chart({name: each.trace()[moving] for name, each in pair.items()})
        self._dashboard.show(update, "validation/tracking", chart)
        return rms_mrad, " and ".join(gains)


def _overall(summaries: dict[str, dict[str, Any]]) -> float:
    return geometric_mean(each["rms_mrad"] for each in summaries.values())

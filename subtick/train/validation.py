"""Closed-loop validation: a network beside `mpca`, on episodes that training never sees."""

from statistics import geometric_mean

import numpy as np
from torch import nn

from subtick.controllers import make_controller
from subtick.envs.draws import Draws
from subtick.envs.suites import get_suite
from subtick.eval.metrics import Scores
from subtick.eval.plots import episode_chart
from subtick.eval.rollout import run_episodes
from subtick.learned.design import Design
from subtick.train.config import Config
from subtick.train.dashboard import Dashboard

_EPISODES = 48  # of each suite
_SUITES = ("lerobot", "drift", "load", "sticky")
_AROUND_OWN = ("drift", "load")  # a fit has taken most of the spread of `lerobot` away
_FIGURES = ("rms_mrad", "jitter_mrad", "estimate_rms_mrad", "accel_rms", "saturated_share")


class Validation:
    def __init__(self, config: Config, dashboard: Dashboard) -> None:
        self._dashboard, rate_hz = dashboard, config.rates_hz[0]
        draws = Draws.of("validation", 0, np.arange(_EPISODES))
        self._episodes, self._mpca = {}, {}
        for suite in map(
            get_suite, config.suites or (_AROUND_OWN if config.constants else _SUITES)
        ):
            self._episodes[suite.name] = episodes = suite.draw(draws, rate_hz, config.constants)
            mpca = make_controller("mpca", suite.nominal(config.constants), rate_hz)
            self._mpca[suite.name] = run_episodes(mpca, episodes, "fast", observe=False)
        self._baseline = {name: Scores.of(each).summary() for name, each in self._mpca.items()}
        self.mpca_mrad = geometric_mean(each["rms_mrad"] for each in self._baseline.values())

    def score(self, update: int, design: Design, network: nn.Module) -> tuple[float, str]:
        """The RMS error in mrad as a geometric mean over the suites, and the first one's ratio."""
        rollouts, errors, log = {}, [], self._dashboard.log
        for name, episodes in self._episodes.items():
            controller = design.controller(network, episodes.nominal, episodes.dt)
            rollouts[name] = run_episodes(controller, episodes, "fast", observe=False)
            ours, mpca = Scores.of(rollouts[name]).summary(), self._baseline[name]
            for figure in _FIGURES:
                tag = f"validation_{name}/{figure}"
                log(update, {tag: ours[figure], f"{tag}_mpca": mpca[figure]})
            errors.append(ours["rms_mrad"])
        rms_mrad = geometric_mean(errors)
        overall = {"rms_mrad": rms_mrad, "rms_mrad_mpca": self.mpca_mrad}
        overall["times_below_mpca"] = self.mpca_mrad / rms_mrad
        log(update, {f"validation/{name}": value for name, value in overall.items()})

        first = next(iter(rollouts))
        moving = int(np.argmax(self._episodes[first].family))
        pair = {"mpca": self._mpca[first], "this run": rollouts[first]}
        chart = episode_chart({name: each.trace()[moving] for name, each in pair.items()})
        self._dashboard.show(update, "validation/tracking", chart)
        ratio = self._baseline[first]["rms_mrad"] / errors[0]
        return rms_mrad, f" ({ratio:.2f} on {first})" * (len(errors) > 1)

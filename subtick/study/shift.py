"""Why a network with history fails in closed loop: rounding noise, or distribution shift?

Readings are rounded or perfect, and training is offline or in closed loop. Closed-loop training
changes the data alone: the same lesson and as many seconds, most of them driven by the network
itself, as in DAgger (Ross et al., 2011). Every network is then run on both kinds of reading.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from subtick.arm.units import MRAD, TICK
from subtick.envs.draws import Draws
from subtick.envs.episodes import PATH_S
from subtick.envs.suites import get_suite
from subtick.rms import rms
from subtick.study.history import ASKED, InverseNet, Log, drive
from subtick.study.rows import RATE_HZ, Row, Size

_ROUNDS = 4  # of closed-loop training; the first is offline
_FAILURE = 10  # times the error of the network without history


class Recipe(NamedTuple):
    history: bool = True
    rounded: bool = True  # the readings that it is trained on
    closed_loop: bool = False
    dither_ticks: float = 1  # on the goals of the log; at 1, history halves the offline error


PLAIN, SERIES = Recipe(history=False), Recipe()
PERFECT, CLOSED = Recipe(rounded=False), Recipe(closed_loop=True)
RICH = Recipe(dither_ticks=4)
RECIPES = {
    "no history": PLAIN,
    "rounded, offline": SERIES,
    "rounded, closed loop": CLOSED,
    "perfect, offline": PERFECT,
    "perfect, closed loop": Recipe(rounded=False, closed_loop=True),
    "rounded, offline, more dither": RICH,
}


@dataclass(frozen=True)
class Outcome:
    """One figure for each training."""

    offline_mrad: list[float]  # of the goal that it names, on a held-out offline log
    rounded_mrad: list[float]  # tracking error in closed loop, on rounded readings
    perfect_mrad: list[float]  # the same on perfect readings
    feedback: list[float]  # ticks of goal for one more tick of move asked for


Outcomes = dict[Recipe, Outcome]


def try_recipe(recipe: Recipe, size: Size) -> Outcome:
    test = replace(size, seeds=1).test_episodes()
    held_out = drive(None, test, recipe.rounded, recipe.dither_ticks)
    further = held_out.inputs.copy()
    further[:, ASKED] += TICK
    nets = [_train(recipe, size, seed) for seed in range(size.trainings)]

    def track(rounded: bool) -> list[float]:
        return [rms(drive(net, test, rounded, engine="mujoco").error) / MRAD for net in nets]

    return Outcome(
        [rms(net(held_out.inputs) - held_out.offsets) / MRAD for net in nets],
        track(rounded=True),
        track(rounded=False),
        [float(np.mean(net(further) - net(held_out.inputs)) / TICK) for net in nets],
    )


def _train(recipe: Recipe, size: Size, seed: int) -> InverseNet:
    rounds = _ROUNDS if recipe.closed_loop else 1
    learn = partial(InverseNet, history=recipe.history, updates=size.updates, seed=seed)
    logs: list[Log] = []
    for arms in np.split(np.arange(round(size.long_log_s / PATH_S)), rounds):
        episodes = get_suite("nominal").draw(Draws.of("train", seed, arms), RATE_HZ)
        driver = learn(logs) if logs else None
        logs.append(drive(driver, episodes, recipe.rounded, recipe.dither_ticks))
    return learn(logs)


def history_rows(outcomes: Outcomes) -> list[Row]:
    plain, series = outcomes[PLAIN], outcomes[SERIES]
    offline = float(np.median(series.offline_mrad) / np.median(plain.offline_mrad))
    closed = float(np.median(series.rounded_mrad) / np.median(plain.rounded_mrad))
    return [
        Row("history_offline", "history: offline error, times", "0.5", offline),
        Row("history_closed_loop", "history: closed-loop error, times", "81", closed),
    ]


def conclusion(outcomes: Outcomes) -> str:
    """What these outcomes support, in words."""
    limit = _FAILURE * np.median(outcomes[PLAIN].rounded_mrad)

    def fails(errors: list[float]) -> bool:
        return bool(np.median(errors) > limit)

    if not fails(outcomes[SERIES].rounded_mrad):
        return "The network with history did not fail here, so there is nothing to explain."
    noise = (
        "Not amplified noise: the network fails on perfect readings too."
        if fails(outcomes[SERIES].perfect_mrad)
        else "Amplified noise: the same network works once its readings are perfect."
    )
    shift = (
        "Training in closed loop does not cure it."
        if fails(outcomes[CLOSED].rounded_mrad)
        else "Distribution shift: training in closed loop cures it, on rounded readings."
    )
    lesson = (
        "Offline training fails without rounding as well."
        if fails(outcomes[PERFECT].perfect_mrad)
        else "Rounding does its harm in training: an offline log of perfect readings also cures it."
    )
    return f"{noise} {shift} {lesson}"

"""The plots that explain the study's figures. Each runs the small experiment that it shows."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from matplotlib.axes import Axes

from subtick.arm.units import MRAD, READING_VARIANCE, TICK, to_ticks
from subtick.arrays import Floats, Records
from subtick.baselines.observers.fixed_gain import AlphaBeta, AlphaBetaSettings
from subtick.baselines.observers.kalman import ANGLE, Kalman, KalmanSettings
from subtick.baselines.planners.inverse import Inverse
from subtick.charts import Chart
from subtick.control.controller import Controller
from subtick.envs.episodes import Episodes
from subtick.envs.simulation import Simulation
from subtick.rms import rms
from subtick.study.rows import FITTED, ONE_EPISODE, QUICK
from subtick.study.shift import RECIPES, Outcomes
from subtick.study.tracking import PAYLOAD_KG, PICK_UP_S, PUT_DOWN_S, load_step, run

_CRAWL = 0.008  # rad/s, a tick in about six steps
_LIFT = 1


def _panels(title: str, *labels: str) -> tuple[Chart, list[Axes]]:
    """Panels over one time axis, with a label for each."""
    figure = Chart(7, 1 + 1.6 * len(labels))
    axes = list(figure.subplots(len(labels), sharex=True, squeeze=False)[:, 0])
    for ax, label in zip(axes, labels, strict=True):
        ax.set_ylabel(label)
    axes[0].set_title(title)
    axes[-1].set_xlabel("time, s")
    return figure, axes


def _legends(figure: Chart) -> Chart:
    for ax in figure.axes:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _with_rms(name: str, error: Floats) -> str:
    return f"{name}: {rms(error) / MRAD:.2f} RMS"


def sawtooth() -> Chart:
    time = np.linspace(0, 6 * TICK / _CRAWL, 2000)
    angle = _CRAWL * time
    reading = to_ticks(angle) * TICK
    figure, (top, bottom) = _panels("Rounding leaves a sawtooth", "angle, mrad", "error, mrad")
    top.plot(time, angle / MRAD, "k", label="true")
    top.plot(time, reading / MRAD, label="reading")
    bottom.plot(time, (reading - angle) / MRAD, label=_with_rms("reading", reading - angle))
    return _legends(figure)


def _crawl() -> Episodes:
    episodes = ONE_EPISODE.test_episodes()
    episodes.targets[:] = episodes.targets[:, :1] + _CRAWL * episodes.time.clip(0)[..., None]
    return episodes


def finer_than_a_tick() -> Chart:
    episodes = _crawl()
    rollout, shown = run(FITTED, AlphaBeta, episodes), np.s_[60:110, 0, _LIFT]
    time, angle = episodes.time[0, shown[0]], rollout.angle[shown]
    figure, (top, bottom) = _panels(
        "The model fills in between ticks (fitted+alphabeta)", "angle, mrad", "error, mrad"
    )
    top.plot(time, (angle - angle[0]) / MRAD, "k", label="true")
    for name, known in ("reading", rollout.reading * TICK), ("estimate", rollout.estimate):
        error = known[shown] - angle
        top.plot(time, (known[shown] - angle[0]) / MRAD, ".", label=name)
        bottom.plot(time, error / MRAD, ".-", label=_with_rms(name, error))
    return _legends(figure)


def kalman_gain() -> Chart:
    figure, (top, bottom) = _panels(
        "The Kalman gain settles, lower for a better model", "gain on the angle", "its spread, mrad"
    )
    for noise in (1, 0.1, 0.01):
        time, filters = _filter_history(noise)
        label = f"model noise × {noise:g}"
        top.plot(time, filters["gain"][:, ANGLE], ".-", label=label)
        bottom.plot(time, np.sqrt(filters["P"][:, ANGLE, ANGLE]) / MRAD, ".-", label=label)
    top.axhline(AlphaBetaSettings().alpha, color="0.5", linestyle="--", label="alphabeta")
    bottom.axhline(np.sqrt(READING_VARIANCE) / MRAD, color="0.5", linestyle="--", label="a reading")
    return _legends(figure)


def _filter_history(noise: float) -> tuple[Floats, Records]:
    """The lift's filter after a reset, with the default process noises scaled by `noise`."""
    episodes, usual = _crawl(), KalmanSettings()._asdict()
    scaled = {name: noise * usual[name] for name in ("fast_nm", "slow_nm", "white_nm", "angle_rad")}
    controller = Controller(
        Inverse, partial(Kalman, settings=scaled), episodes.nominal[0], episodes.dt
    )
    sim, filters = Simulation(episodes, "mujoco"), []
    for _ in range(40):
        sim.step(controller.step(sim.reading, sim.preview(12)))
        filters.append(cast(Kalman, controller.observer).filters[0, _LIFT].copy())
    return episodes.dt * np.arange(len(filters)), np.array(filters)


def load() -> Chart:
    rollouts = load_step(replace(QUICK, episodes=4))
    figure, (top, bottom) = _panels(
        f"The shoulder lifts {PAYLOAD_KG * 1e3:g} g on a moving path", "error, mrad", "w, mrad"
    )
    episodes = rollouts["mpca"].episodes
    shown = np.s_[: episodes.steps, list(episodes.family).index(2), _LIFT]  # the multisine
    time = episodes.time[0, shown[0]]
    top.axvspan(PICK_UP_S, PUT_DOWN_S, color="0.92", label="carried")
    bottom.plot(time, rollouts["mpca"].true_w[shown] / MRAD, "k", linewidth=0.7, label="true")
    for name, rollout in rollouts.items():
        top.plot(time, (rollout.angle - rollout.target)[shown] / MRAD, label=name)
        bottom.plot(time, rollout.w[shown] / MRAD, label=name)
    return _legends(figure)


def history(outcomes: Outcomes) -> Chart:
    figure = Chart(7, 3.2)
    ax = figure.subplots()
    rows = np.arange(len(RECIPES))
    rounded = [outcomes[recipe].rounded_mrad for recipe in RECIPES.values()]
    perfect = [outcomes[recipe].perfect_mrad for recipe in RECIPES.values()]
    for errors, shift, name in (rounded, -0.13, "rounded"), (perfect, 0.13, "perfect"):
        places = np.repeat(rows + shift, len(errors[0]))
        ax.semilogx(np.ravel(errors), places, "o", alpha=0.7, label=f"run on {name} readings")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_yticks(rows, RECIPES)
    ax.set(xlabel="closed-loop error, mrad (a dot for each training)", ylabel="trained")
    ax.set_title("A network with four past steps")
    ax.invert_yaxis()
    ax.grid(axis="x", color="0.9")
    ax.legend(loc="lower right")
    return figure

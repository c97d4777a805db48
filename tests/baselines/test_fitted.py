from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from subtick.arm.constants import BUILT_IN, as_records
from subtick.arm.units import TICK
from subtick.baselines import OBSERVERS
from subtick.baselines.observers.fixed_gain import AlphaBeta
from subtick.baselines.observers.raw import Raw
from subtick.baselines.planners.fitted import Fitted
from subtick.control.controller import Controller
from subtick.controllers import make_controller
from subtick.envs.draws import Draws
from subtick.envs.episodes import plain_episodes
from subtick.envs.simulation import Simulation
from subtick.envs.suites import get_suite
from subtick.eval.metrics import Scores
from subtick.eval.oracle import Oracle
from subtick.eval.rollout import run_episodes
from subtick.rms import rms


def draws(count):
    return Draws.of("test", 11, np.arange(count))


def holds(constants):
    episodes = plain_episodes(draws(2), as_records(BUILT_IN[constants]), 1 / 30, 6)
    episodes.targets[:] = episodes.targets[:, :1]
    return episodes


@pytest.mark.parametrize("rate_hz", [20, 30, 100])
def test_told_the_truth_it_tracks_mujoco_through_unequal_dead_times_and_bands(rate_hz):
    nominal = as_records(BUILT_IN["so101"])
    nominal["dead_time"] = 0, 0.012, 0.028, 1 / 30, 0.09
    episodes = plain_episodes(draws(4), nominal, 1 / rate_hz, 2)
    oracle = Oracle(Controller(Fitted, Raw, nominal, episodes.dt))
    rollout = run_episodes(oracle, episodes, "mujoco")
    moving = episodes.family >= 2  # on the others, the gate lets an error of 1.5 ticks stand
    assert rms(rollout.error[:, moving]) < TICK / 3


def test_a_trace_of_dead_time_changes_little():
    goals = []
    for dead_time in (0, 1e-4):
        joint = BUILT_IN["study"][0].model_copy(update={"dead_time": dead_time})
        controller = make_controller("fitted", (joint,) * 5)
        goals.append(controller.step(np.zeros(5, int), np.full((1, 5), 10 * TICK)))
    np.testing.assert_allclose(*goals, atol=1)


def test_the_series_controller_tracks_its_own_arm_finer_than_a_reading():
    """A reading is 0.44 mrad off. `alphabeta` predicts one joint at a time, and gets to 0.35."""
    episodes = get_suite("nominal").draw(draws(8), 30)
    controller = Controller(Fitted, AlphaBeta, episodes.nominal[0], episodes.dt)
    summary = Scores.of(run_episodes(controller, episodes, "fast")).summary()
    assert summary["estimate_rms_mrad"] < 0.35
    assert summary["rms_mrad"] < 0.32


@pytest.mark.parametrize("observer", OBSERVERS)
@pytest.mark.parametrize("suite", ["load", "sticky"])
def test_every_observer_beats_direct_without_chatter(observer, suite):
    episodes = get_suite(suite).draw(draws(8), 30)
    make = partial(make_controller, constants=get_suite(suite).constants)
    ours, direct = (
        Scores.of(run_episodes(make(name), episodes, "fast"))
        for name in (f"fitted+{observer}", "direct")
    )
    assert ours.rms_mrad < direct.rms_mrad / 4
    assert ours.hold_reversals_per_s <= 0.3


@pytest.mark.parametrize("observer", OBSERVERS)
@pytest.mark.parametrize("constants", BUILT_IN)
@pytest.mark.parametrize("blocked_steps", [0, 45])
def test_recovers_from_a_step_and_from_blocked_joints(observer, constants, blocked_steps):
    """To within two ticks, and the backlash in which a link may come to rest."""
    episodes = holds(constants)
    episodes.targets[:, 15:] += np.array([0.8, 0.04])[:, None, None]
    controller, sim = make_controller(f"fitted+{observer}", constants), Simulation(episodes)
    for k in range(episodes.steps):
        sim.plant.blocks["dry"] = 50 if k < blocked_steps else episodes.servos["dry"][0, 0]
        sim.step(controller.step(sim.reading, sim.preview(12)))
    assert rms(sim.angle - episodes.targets[:, -1]) < 2 * TICK + episodes.nominal["backlash"].max()


def test_a_masked_reset_is_a_fresh_start_that_leaves_the_other_arm_alone():
    reading, target = np.full((2, 5), 100), np.full((2, 1, 5), 0.17)
    used, untouched, new = (make_controller("fitted+ekf") for _ in range(3))
    for _ in range(10):
        used.step(reading, target), untouched.step(reading, target)
    used.reset(np.array([True, False]))
    for _ in range(5):
        goal = used.step(reading, target)
        assert (goal[0] == new.step(reading, target)[0]).all()
        assert (goal[1] == untouched.step(reading, target)[1]).all()


@given(seed=st.integers(0, 2**32), rate_hz=st.floats(20, 120), dead_time=st.floats(0, 0.15))
def test_goals_stay_within_reach_whatever_comes_in(seed, rate_hz, dead_time):
    rng = np.random.default_rng(seed)
    joint = BUILT_IN["sticky"][0].model_copy(update={"dead_time": dead_time})
    controller, reading = make_controller("fitted+ekf", (joint,) * 5, rate_hz), np.zeros(5, int)
    for _ in range(20):
        reading += rng.integers(-40, 41, 5) | 1
        goal = controller.step(reading, rng.uniform(-2, 2, (3, 5)))
        assert np.abs(goal - reading).max() <= 256
        assert np.isfinite(controller.estimate.w).all()

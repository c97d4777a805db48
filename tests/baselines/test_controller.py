"""One contract for every controller, in ordinary use and under abuse."""

import functools
import pickle

import numpy as np
import pytest

from subtick import InputError, make_controller
from subtick.arm.units import GOAL_REACH, TICK
from subtick.envs.draws import Draws
from subtick.envs.simulation import Simulation
from subtick.envs.suites import SUITES, Suite
from subtick.eval.metrics import Scores
from subtick.eval.rollout import run_episodes

FEEDBACK = ["pi", "solve", "mpc", "adapt", "mpca", "mpc+ekf", "mpc+eso", "mpc+gru", "learned"]
READING, TARGET = np.zeros(5, int), np.zeros((13, 5))


def drift(arms=8, path_s=6):
    return SUITES["drift"].draw(Draws.of("validation", 3, np.arange(arms)), 30, path_s=path_s)


def fly(name, episodes, meddle=lambda k, sim: sim.reading):
    """Errors and goals in rad, (steps, arms, 5); `meddle` gives each step's reading."""
    controller, sim, errors, goals = make_controller(name, "so101"), Simulation(episodes), [], []
    for k in range(episodes.steps):
        goal = controller.step(meddle(k, sim), sim.preview(13), sim.goal)
        assert goal.dtype.kind == "i"
        sim.step(goal)
        errors.append(sim.angle - episodes.targets[:, k + 1])
        goals.append(goal * TICK)
    return np.array(errors), np.array(goals)


@functools.cache
def undisturbed(name, path_s=6):
    return fly(name, drift(path_s=path_s))


def rms(values):
    return np.sqrt(np.mean(values**2))


def assert_recovers(name, episodes, at, meddle=lambda k, sim: sim.reading):
    """A second after step `at`, the error is within a few ticks of an undisturbed run's."""
    usual = undisturbed(name, (episodes.steps - 15) / 30)[0]
    errors = fly(name, episodes, meddle)[0]
    assert rms(errors[at + 30 : at + 45]) < 2 * rms(usual[at + 30 :]) + 3 * TICK


@pytest.mark.parametrize("name", ["direct", "inv", "fitted+ekf", "mpc+particle", *FEEDBACK])
def test_one_arm_is_a_batch_of_one_and_a_mask_resets_only_its_arms(name):
    rng = np.random.default_rng(0)
    readings = rng.integers(-1, 2, (20, 3, 5)).cumsum(axis=0)
    targets = rng.normal(0, 0.002, (33, 3, 5)).cumsum(axis=0).transpose(1, 0, 2)
    batch, steady, restarted = (make_controller(name) for _ in range(3))
    for k, reading in enumerate(readings):
        if k == 10:
            batch.reset(np.array([False, True, False]))
            restarted.reset()
        goals = batch.step(reading, targets[:, k : k + 13])
        assert np.array_equal(goals[0], steady.step(reading[0], targets[0, k : k + 13]))
        assert np.array_equal(goals[1], restarted.step(reading[1], targets[1, k : k + 13]))


@pytest.mark.parametrize("name", FEEDBACK)
@pytest.mark.parametrize("rows", [1, 2, 5, 100])
def test_any_preview_works_and_goals_stay_within_reach(name, rows):
    controller = make_controller(name)
    for target in (0.0, 3.0, -3.0):  # much further is refused, as degrees
        goal = controller.step(READING, np.full((rows, 5), target))
        assert np.abs(goal).max() <= GOAL_REACH


@pytest.mark.parametrize("name", FEEDBACK)
@pytest.mark.parametrize("glitch", [None, 1000])
def test_a_dropped_or_wild_reading_moves_no_goal_far(name, glitch):
    def meddle(k, sim):
        return sim.reading if k != 90 else glitch and sim.reading + glitch

    usual, meddled = undisturbed(name), fly(name, drift(), meddle)
    assert np.abs(meddled[1] - usual[1])[90].max() < 0.04
    assert rms(meddled[0]) < 1.1 * rms(usual[0])


@pytest.mark.parametrize("name", FEEDBACK)
def test_tracking_recovers_from_frozen_readings(name):
    frozen = []

    def meddle(k, sim):
        if not 60 < k < 90:
            frozen[:] = [sim.reading.copy()]
        return frozen[0]

    assert_recovers(name, drift(), 90, meddle)


@pytest.mark.parametrize("name", FEEDBACK)
def test_tracking_recovers_from_a_joint_blocked_for_5_s(name):
    def meddle(k, sim):
        if k in (30, 180):
            sim.plant.blocks["dry"][:, 2] += 50 if k == 30 else -50
            sim.plant.blocks["grip"][:, 2] = k == 30
        return sim.reading

    assert_recovers(name, drift(path_s=8), 180, meddle)


@pytest.mark.parametrize("name", FEEDBACK)
def test_tracking_recovers_from_targets_that_step_and_race(name):
    stepping, racing = drift(), drift()
    stepping.targets[:, 60:] += 0.5
    racing.targets[:, 30:90] += 0.4 * np.sin(np.arange(60) * np.pi / 6)[:, None]
    assert_recovers(name, stepping, 60)
    assert_recovers(name, racing, 90)


# An arm that rings has a jitter of 50 mrad or more.
@pytest.mark.parametrize("name", ["pi", "mpca", "mpc+ekf", "fitted+ekf", "learned"])
@pytest.mark.parametrize(
    ("base", "factors"),
    [
        ("drift", {"acceleration": 254}),
        ("drift", {"kp": 32}),
        ("drift", {"kp": 8}),
        ("lerobot", {"p_gain": 32}),
        ("lerobot", {"p_gain": 8}),
    ],
    ids=str,
)
def test_no_controller_rings_on_an_arm_that_is_far_from_its_constants(name, base, factors):
    episodes = Suite(base, **factors).draw(Draws.of("validation", 3, np.arange(16)), 30)
    controller = make_controller(name, SUITES[base].constants)
    scores = Scores.of(run_episodes(controller, episodes, "fast", observe=False))
    assert scores.jitter_mrad < 30


RINGS_AT_FIRST = pytest.mark.xfail(strict=True, reason="5.6 mrad: it rings for the first second")


@pytest.mark.parametrize(
    ("name", "most"),
    [pytest.param("mpca", 0.005, marks=RINGS_AT_FIRST), ("mpc+ekf", 0.005), ("learned", 0.002)],
)
def test_an_acceleration_limit_that_is_not_told_costs_little(name, most):
    episodes = drift()
    episodes.servos["acceleration"] = 254
    assert rms(fly(name, episodes)[0]) < most


@pytest.mark.parametrize("name", ["pi", "fitted+ekf", "mpc+particle", "learned"])
def test_a_controller_can_be_pickled_in_mid_episode(name):
    controller, target = make_controller(name), TARGET + 0.01
    for _ in range(3):
        controller.step(READING, target)
    twin = pickle.loads(pickle.dumps(controller))
    for k in range(5):
        assert np.array_equal(twin.step(READING + k, target), controller.step(READING + k, target))


@pytest.mark.parametrize(
    ("reading", "target", "cause"),
    [
        (READING[:4], TARGET, r"shape \(5,\).*\(4,\)"),
        (READING, TARGET[0], "target of shape"),
        (READING, TARGET[:0], "n ≥ 1"),
        (READING, TARGET + np.nan, "NaN"),
        (READING, TARGET + 2048, "rad"),
        (READING + np.nan, TARGET, "NaN"),
        (READING + 0.3, TARGET, "whole ticks"),
        (READING + 2047, TARGET, "raw count"),
        (READING + 3900, TARGET, "raw count"),
        (READING + 10**12, TARGET, "whole ticks"),
        (READING, TARGET + 45, "degrees"),
        (None, TARGET, "needs a reading"),
    ],
)
def test_bad_input_names_the_cause(reading, target, cause):
    with pytest.raises(InputError, match=cause):
        make_controller("mpca").step(reading, target)


def test_the_number_of_arms_is_fixed_until_a_reset():
    controller = make_controller("mpca")
    controller.step(READING, TARGET)
    with pytest.raises(InputError, match="expected 1 arms, got 2"):
        controller.step([READING] * 2, [TARGET] * 2)
    controller.reset()
    assert controller.step([READING] * 2, [TARGET] * 2).shape == (2, 5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["mcpa"], "unknown controller.*mcpa.*mpca"),
        (["mpc+kallman"], "unknown observer.*kalman"),
        (["mpc+oracle"], "truth"),
        (["mpc+nowhere:Net"], "cannot import"),
        (["mpca", "so102"], "unknown constants"),
        (["mpca", "so101", float("nan")], "rate"),
        (["learned", "so101", 10], "rate"),
    ],
)
def test_a_bad_name_or_rate_names_the_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        make_controller(*arguments)

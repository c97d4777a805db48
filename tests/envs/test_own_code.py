"""Suites with a user's own sensor, disturbance or path at the tip, and copies of envs."""

import copy
import pickle

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import subtick
from subtick import InputError, Suite
from subtick.arm.dynamics import tip_position
from subtick.arm.links import load_model
from subtick.arm.units import TICK, to_ticks
from subtick.envs.draws import Draws
from subtick.envs.sb3 import TrackVecEnv
from subtick.envs.simulation import Simulation
from subtick.envs.suites import SUITES, get_suite
from subtick.envs.tip import joint_angles
from subtick.hardware.motions import built_in_path

ID = "subtick:SO101Track-v0"


def draw(suite, arms=range(8), rate=30):
    return suite.draw(Draws.of("test", 0, arms), rate)


def sense(suite, arms=range(8), engine="fast"):
    """True angles and readings in rad, each (steps, arms, 5)."""
    sim, rows = Simulation(draw(suite, arms), engine), []
    for k in range(60):
        rows.append([sim.angle.copy(), sim.reading * TICK])
        sim.step(to_ticks(sim.episodes.targets[:, k]))
    return np.moveaxis(rows, 1, 0)


def shaky(angle, rng):
    return angle + rng.episode.uniform(-0.1, 0.1) + rng.normal(0, 0.003)


def gusts(time, angle, speed, rng):
    return rng.normal(0, 0.2, angle.shape)


@pytest.mark.parametrize("engine", ["fast", "mujoco"])
def test_a_sensor_that_changes_nothing_reads_as_the_built_in_one(engine):
    own = sense(Suite(sensor=lambda angle, rng: angle), engine=engine)
    assert np.array_equal(own, sense(Suite(), engine=engine))


def test_a_sensors_numbers_are_new_each_step_or_last_the_episode():
    angle, reading = sense(Suite("nominal", sensor=shaky, bits=16))
    error = reading - angle
    assert error.mean(axis=0).std() == pytest.approx(0.1 / 3**0.5, rel=0.2)
    assert error.std(axis=0).mean() == pytest.approx(0.003, rel=0.05)
    assert np.abs(error[0] - error.mean(axis=0)).max() < 0.012


def test_random_code_of_ones_own_depends_on_the_episode_alone():
    suite = Suite("nominal", sensor=shaky, disturbance=gusts)
    assert np.array_equal(sense(suite, [5])[:, :, 0], sense(suite)[:, :, 5])
    calm, gusty = Suite("load"), Suite("load", disturbance=gusts)
    found = subtick.evaluate({"a": "mpca", "b": "mpca"}, [calm, gusty], 4, engine="fast")
    calm, _, first, second = found.table.rms_mrad
    assert first == second > 1.5 * calm


def test_a_factor_for_one_joint_leaves_the_others():
    both = draw(Suite(elbow_flex={"backlash": 0.02, "bits": 10}, backlash=0.001))
    assert (both.servos["backlash"] == [0.001, 0.001, 0.02, 0.001, 0.001]).all()
    assert (both.nominal["bits"] == [12, 12, 10, 12, 12]).all()
    assert np.array_equal(both.servos["kp"], draw(Suite()).servos["kp"])


@given(st.floats(0.2, 0.36), st.floats(-1, 1), st.floats(0.03, 0.3))
def test_joint_angles_put_mujocos_tip_where_it_was_asked(reach, azimuth, height):
    model, tip = load_model(), np.array([reach * np.cos(azimuth), reach * np.sin(azimuth), height])
    data = mujoco.MjData(model)
    data.qpos = joint_angles(tip)
    mujoco.mj_kinematics(model, data)
    assert data.body("payload").xpos == pytest.approx(tip, abs=1e-6)


def test_drawings_are_true_figures_clear_of_the_table_and_smooth():
    draws = Draws.of("test", 0, np.arange(40))
    targets = SUITES["drawing"].draw(draws, 120).targets
    tip = tip_position(targets.reshape(-1, 5)).reshape(40, -1, 3) - [0.33, 0, 0.2]
    circles, squares = (tip[draws.turn % 4 == figure] for figure in (0, 1))
    assert np.ptp(np.linalg.norm(circles, axis=2), axis=1).max() < 1e-6
    assert np.ptp(np.abs(squares).max(axis=2), axis=1).max() < 1e-6
    assert np.abs(tip[..., 0]).max() < 1e-6
    assert 0.04 < np.abs(tip).max() <= 0.05
    assert np.abs(np.diff(targets, 2, axis=1)).max() * 120**2 < 25


def test_run_plays_the_four_figures_without_a_jump():
    path = built_in_path("drawing", 30, 20, 0)
    assert 18 * 30 < len(path) <= 20 * 30
    assert np.abs(np.diff(path, axis=0)).max() * 30 < 1.5
    assert np.ptp(tip_position(path), axis=0) == pytest.approx([0, 0.06, 0.06], abs=0.002)


def line(time, rng):
    return np.add([0.3, -0.1, 0.1], np.outer(time, [0, 0.03, 0]))


def test_a_path_may_be_given_at_the_tip():
    trace = subtick.evaluate("direct", Suite(tip_path=line), 1, engine="fast").trace("direct")[0]
    assert trace.target_tip == pytest.approx(line(trace.time.clip(0), None), abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"sensor": lambda angle: angle}, r"like sensor\(angle, rng\)"),
        ({"sensor": lambda angle, rng: angle / TICK}, "angles in rad"),
        ({"sensor": lambda angle, rng: angle * np.nan}, "angles in rad"),
        ({"sensor": lambda angle, rng: angle + rng.normal(size=5)}, "start with the 8 arms"),
        ({"sensor": 0.01}, "must be a function"),
        ({"disturbance": lambda time: 0}, "like disturbance"),
        ({"tip_path": lambda time, rng: 1000 * line(time, rng)}, "cannot reach.*in m"),
        ({"tip_path": lambda time, rng: np.zeros((len(time), 5))}, "shape"),
        ({"tip_path": line, "path": "hold"}, "not both"),
        ({"elbow": {"kp": 9}}, "unknown joint 'elbow'"),
        ({"elbow_flex": {"payload": 0.1}}, "'payload' of one joint"),
        ({"unscored_s": 6}, "unscored_s must be"),
        ({"path_s": "long"}, "must be a number"),
    ],
)
def test_bad_code_of_ones_own_names_the_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        sense(Suite(**arguments))


def test_a_suite_comes_back_from_its_table_if_its_functions_can_be_imported():
    suite = Suite("load", sensor=shaky, tip_path=line, wrist_roll={"kp": (9, 11)}, path_s=3)
    again = get_suite(suite.as_table())
    assert (again.name, np.array_equal(sense(again), sense(suite))) == (suite.name, True)
    assert Suite(sensor=lambda angle, rng: angle).as_table() is None


@pytest.mark.parametrize("engine", ["fast", "mujoco"])
@pytest.mark.parametrize("kind", ["single", "vector", "sb3"])
def test_a_copy_of_an_env_goes_on_as_the_original_does(kind, engine):
    how = {"suite": "lerobot", "engine": engine, "max_episode_steps": 12}
    makers = {"single": lambda: gym.make(ID, **how), "vector": lambda: gym.make_vec(ID, 3, **how)}
    env = makers.get(kind, lambda: TrackVecEnv(3, **how))()
    action = np.full((5,) if kind == "single" else (3, 5), 0.1)
    env.reset()
    for _ in range(5):
        env.step(action)
    twins = copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    original, *copies = ([each.step(-action) for _ in range(15)] for each in (env, *twins))
    np.testing.assert_equal(copies, [original] * 2)

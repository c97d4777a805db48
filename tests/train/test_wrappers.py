import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.vec_env import DummyVecEnv

import subtick
from subtick.envs.sb3 import TrackVecEnv
from subtick.learned.checkpoint import Checkpoint
from subtick.train.config import Config
from subtick.train.trainer import design_for
from subtick.train.wrappers import EachJoint, ObserverAction, ResidualAction

STEPS = 195


def seeded(env):
    env.seed(3)
    return env


def assert_same_rewards(wrapped, act, name):
    """Over two episodes, `wrapped` under `act` earns what the named controller does."""
    plain = seeded(TrackVecEnv(2))
    policy = subtick.make_policy(name, plain)
    rows, observation, done = seeded(wrapped).reset(), plain.reset(), None
    for _ in range(2 * STEPS):
        assert rows[0] in wrapped.observation_space
        rows, reward, *_ = wrapped.step(act(rows))
        observation, wanted, done, _ = plain.step(policy.predict(observation, None, done)[0])
        np.testing.assert_array_equal(reward, wanted)


@pytest.mark.parametrize("name", ["mpca", "pi"])
def test_no_residual_is_the_controller_itself(name):
    assert_same_rewards(ResidualAction(TrackVecEnv(2), name), lambda _: np.zeros((2, 5, 1)), name)


@given(st.floats(-3, 3), st.integers(1, 20))
def test_a_residual_moves_the_goal_by_at_most_its_ticks(action, ticks):
    goals = []
    for each in (0, action):
        env = seeded(ResidualAction(TrackVecEnv(1), "direct", ticks))
        env.reset()
        env.step(np.full((1, 5, 1), each))
        goals.append(env.task.sim.goal)
    assert np.abs(goals[1] - goals[0] - np.clip(action, -1, 1) * ticks).max() <= 0.5 + 1e-5


@pytest.mark.parametrize("filter", ["alphabeta", "ekf"])
def test_a_policy_acts_in_the_wrapper_as_it_does_from_a_checkpoint(tmp_path, filter):
    torch.manual_seed(0)
    design = design_for(Config(algo="ppo", filter=filter))
    actor = design.build_network().requires_grad_(False)
    actor.decode.weight *= 10
    Checkpoint(design, actor, {}).save(tmp_path / "actor.safetensors")

    def act(rows):
        return actor.decode(actor.hidden(torch.from_numpy(rows))).numpy()

    wrapped = ObserverAction(TrackVecEnv(2), filter=filter)
    assert_same_rewards(wrapped, act, f"mpc+{tmp_path / 'actor.safetensors'}")


def test_a_positive_w_is_a_push_that_the_planner_leans_against():
    env = seeded(ObserverAction(TrackVecEnv(2), "inv", "alphabeta", ["w"]))
    goals = []
    for action in (0, 2):
        seeded(env).reset()
        env.step(np.full((2, 5, 1), action))
        goals.append(env.task.sim.goal.copy())
    assert (goals[1] < goals[0]).all()


@pytest.mark.parametrize("wrapper", [ResidualAction, ObserverAction])
def test_each_joint_gets_its_own_reward_and_last_observation(wrapper):
    def single():
        return gym.make("subtick:SO101Track-v0", engine="fast")

    arms, joints = (wrapper(DummyVecEnv([single, single])) for _ in range(2))
    seeded(arms).reset(), (joints := seeded(EachJoint(joints))).reset()
    shape = STEPS, 2, *arms.action_space.shape
    for action in np.random.default_rng(0).uniform(-1, 1, shape):
        rows, reward, _, arm_infos = arms.step(action)
        flat, own, done, infos = joints.step(action.reshape(10, -1))
        np.testing.assert_array_equal(flat, rows.reshape(10, -1))
        squares = (1 - 10 * own.reshape(2, 5)) ** 2
        np.testing.assert_allclose(-np.sqrt(squares.mean(axis=1)), reward, rtol=1e-5)
    error = 1e3 * (arm_infos[1]["true_angle"] - arms.aim[1])
    np.testing.assert_allclose(squares[1], error**2 + 1, rtol=1e-5)
    assert done.tolist() == [info["TimeLimit.truncated"] for info in infos] == [True] * 10
    last = np.array([info["terminal_observation"] for info in infos])
    np.testing.assert_array_equal(last[5:], arm_infos[1]["terminal_observation"])
    assert last.shape == flat.shape
    assert (last != flat).any(axis=1).all()


def test_bad_input_names_the_cause():
    env = ResidualAction(TrackVecEnv(1))
    env.reset()
    with pytest.raises(subtick.InputError, match=r"\(1, 5, 1\), got \(1, 5\)"):
        env.step(np.zeros((1, 5)))
    with pytest.raises(subtick.InputError, match="NaN"):
        env.step(np.full((1, 5, 1), np.nan))
    with pytest.raises(subtick.InputError, match="unknown action 'torque'"):
        ObserverAction(TrackVecEnv(1), actions=["torque"])
    with pytest.raises(subtick.InputError, match=r"write EachJoint\(ResidualAction"):
        EachJoint(TrackVecEnv(4))

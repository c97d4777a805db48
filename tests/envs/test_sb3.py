import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

import subtick
from subtick.envs.draws import Draws
from subtick.envs.sb3 import TrackVecEnv
from subtick.envs.suites import get_suite
from subtick.eval.rollout import run_episodes

STEPS = 195


def test_it_steps_and_ends_episodes_as_sb3s_own_vec_env_does():
    ours = TrackVecEnv(3)
    theirs = DummyVecEnv([lambda: gym.make("subtick:SO101Track-v0", engine="fast")])
    ours.seed(4), theirs.seed(4)
    first = ours.reset()
    np.testing.assert_array_equal(first["target"][:1], theirs.reset()["target"])
    ends = 0
    for action in np.random.default_rng(0).uniform(-0.1, 0.1, (2 * STEPS + 3, 3, 5)):
        (seen, reward, done, infos), wanted = ours.step(action), theirs.step(action[:1])
        np.testing.assert_equal({name: seen[name][:1] for name in seen}, dict(wanted[0]))
        np.testing.assert_equal((reward[:1], done[:1], infos[:1]), wanted[1:])
        ends += "terminal_observation" in infos[2]
    assert ends == 2


def test_neighbouring_seeds_share_no_episode_and_a_seed_repeats():
    env, poses = TrackVecEnv(8), []
    for seed in (0, 1, 0):
        env.seed(seed)
        poses.append(env.reset()["target"][:, 0, 0])
    poses.append(env.reset()["target"][:, 0, 0])
    np.testing.assert_array_equal(poses[0], poses[2])
    assert len(np.unique(poses)) == 24


def test_ppo_bootstraps_a_time_out():
    env = TrackVecEnv(2)
    model = PPO("MultiInputPolicy", env, 0.0, n_steps=STEPS, batch_size=2 * STEPS, n_epochs=1)
    with torch.no_grad():
        model.policy.value_net.weight.zero_()
        model.policy.value_net.bias.fill_(1e6)
    rewards = model.learn(1).rollout_buffer.rewards
    assert (rewards[:-1] < 0).all()
    np.testing.assert_allclose(rewards[-1], model.gamma * 1e6, rtol=1e-3)


def test_evaluate_policy_gives_a_controller_the_benchmarks_errors():
    env = VecMonitor(TrackVecEnv(4, split="validation"))
    env.seed(7)
    policy = subtick.make_policy("mpca", env)
    returns, lengths = evaluate_policy(policy, env, 8, return_episode_rewards=True)

    draws = Draws.of("validation", 7, np.arange(8) % 4, np.arange(8) // 4)
    rollout = run_episodes(
        subtick.make_controller("mpca", "so101"), get_suite("load").draw(draws, 30), "fast"
    )
    squares = np.mean((1e3 * (rollout.angle - rollout.target)[1:]) ** 2, axis=-1)
    np.testing.assert_allclose(returns, -np.sqrt(squares + 1).sum(axis=0), rtol=1e-4)
    assert lengths == [STEPS] * 8


def test_a_reference_policy_sees_through_vec_normalize():
    returns = []
    for wrap in (lambda env: env, VecNormalize):
        env = wrap(VecMonitor(TrackVecEnv(4)))
        env.seed(7)
        returns.append(evaluate_policy(subtick.make_policy("mpca", env), env, 4)[0])
    assert returns[1] == pytest.approx(returns[0], rel=0.05)

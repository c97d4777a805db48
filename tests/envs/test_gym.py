import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_sb3

import subtick
from subtick.arm.units import TICK

ID = "subtick:SO101Track-v0"
STILL = np.zeros(5, np.float32)


@pytest.mark.filterwarnings("ignore:.*unconventional shape")
@pytest.mark.parametrize("engine", ["mujoco", "fast"])
def test_both_checkers_pass(engine):
    check_env(gym.make(ID, engine=engine).unwrapped)
    check_sb3(gym.make(ID, engine=engine))


@pytest.mark.parametrize(("rate", "steps", "rows"), [(20, 130, 10), (30, 195, 13), (120, 780, 38)])
def test_an_episode_keeps_the_contract(rate, steps, rows):
    env, rng = gym.make(ID, rate_hz=rate, engine="fast"), np.random.default_rng(0)
    before, info = env.reset(seed=1)
    assert before["target"].shape == (rows, 5)
    for step in range(1, steps + 1):
        action = rng.uniform(-0.1, 0.1, 5).astype(np.float32)
        after, reward, terminated, truncated, info = env.step(action)
        error_mrad = (info["true_angle"] - before["target"][1]) * 1e3
        assert reward == pytest.approx(-np.sqrt(np.mean(error_mrad**2) + 1))
        assert after["reading"] == pytest.approx(np.rint(info["true_angle"] / TICK) * TICK)
        assert after["goal"] == pytest.approx(before["target"][0] + 0.393 * action, abs=0.53 * TICK)
        assert (terminated, truncated, info["scored"]) == (False, step == steps, step > rate / 2)
        before = after


def test_the_vector_env_runs_like_single_envs_through_resets():
    ours = gym.make_vec(ID, num_envs=3, engine="fast")
    theirs = gym.make_vec(ID, num_envs=3, engine="fast", vectorization_mode="sync")
    assert type(ours) is not type(theirs)
    ours.reset(seed=[4, 5, 6]), theirs.reset(seed=[4, 5, 6])
    for _ in range(400):
        np.testing.assert_equal(
            ours.step(np.tile(STILL, (3, 1))), theirs.step(np.tile(STILL, (3, 1)))
        )


def test_neighbouring_seeds_give_other_episodes():
    envs = gym.make_vec(ID, num_envs=8, engine="fast")
    poses = [envs.reset(seed=seed)[0]["target"][:, 0, 0] for seed in (0, 1)]
    assert len(np.unique(poses)) == 16


@pytest.mark.parametrize("name", ["mpca", "learned"])
def test_a_reference_policy_scores_as_in_the_benchmark(name):
    envs = gym.make_vec(ID, num_envs=8, suite="load", engine="fast", split="test")
    policy, (observation, _), errors = subtick.make_policy(name, envs), envs.reset(seed=0), []
    for _ in range(195):
        observation, _, _, _, info = envs.step(policy(observation))
        errors += list((info["true_angle"] - observation["target"][:, 0])[info["scored"]])
    scores = subtick.evaluate(name, "load", 8, engine="fast").entries[0].scores
    assert np.sqrt(np.mean(np.square(errors))) * 1e3 == pytest.approx(scores.rms_mrad)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"suite": "lode"}, "lode"), ({"engine": "ode"}, "ode"), ({"rate_hz": 10}, "rate")],
)
def test_bad_settings_name_the_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        gym.make(ID, **settings)


@pytest.mark.parametrize(("action", "cause"), [(STILL[:4], "shape"), (STILL + np.nan, "NaN")])
def test_a_bad_action_names_the_cause(action, cause):
    env = gym.make(ID, engine="fast").unwrapped
    env.reset(seed=0)
    with pytest.raises(ValueError, match=cause):
        env.step(action)


def test_reset_refuses_options_that_it_does_not_know():
    for env in gym.make(ID, engine="fast"), gym.make_vec(ID, 2, engine="fast"):
        with pytest.raises(ValueError, match="suite"):
            env.reset(options={"suite": "drift"})


def test_a_reset_mask_holds_beside_a_seed_and_a_seed_may_be_none():
    envs = gym.make_vec(ID, 2, engine="fast")
    before = envs.reset(seed=[5, None])[0]["target"]
    after = envs.reset(seed=9, options={"reset_mask": np.array([False, True])})[0]["target"]
    assert (before == after).all(axis=(1, 2)).tolist() == [True, False]
    assert np.array_equal(before[0], gym.make(ID, engine="fast").reset(seed=5)[0]["target"])


@pytest.mark.parametrize("steps", [50, 600])
def test_max_episode_steps_sets_the_length(steps):
    one, many = (
        make(ID, engine="fast", max_episode_steps=steps) for make in (gym.make, gym.make_vec)
    )
    for env, action in (one, STILL), (many, STILL[None]):
        env.reset(seed=2)
        ends = [np.any(env.step(action)[3]) for _ in range(steps)]
        assert ends == [False] * (steps - 1) + [True]


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_each_autoreset_mode_is_gymnasiums(mode):
    how = {"num_envs": 2, "engine": "fast", "max_episode_steps": 4}
    ours = gym.make_vec(ID, autoreset_mode=mode, **how)
    theirs = gym.make_vec(
        ID, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **how
    )
    ours.reset(seed=[4, 5]), theirs.reset(seed=[4, 5])
    for _ in range(10):
        np.testing.assert_equal(*(env.step(np.tile(STILL, (2, 1)))[:4] for env in (ours, theirs)))

"""`subtick.evaluate` with what researchers bring: policies, SB3 models, and a factor to vary."""

from itertools import pairwise

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnvWrapper, VecFrameStack, VecNormalize

import subtick
from subtick.arm.units import TICK
from subtick.envs.sb3 import TrackVecEnv
from subtick.train.wrappers import EachJoint, ResidualAction


def errors(controllers, suite="load", episodes=4, **how):
    table = subtick.evaluate(controllers, suite, episodes, engine="fast", **how).table
    return dict(zip(table.controller, table.rms_mrad, strict=True))


class Integral:
    """A policy with a memory."""

    def reset(self):
        self.total = 0

    def __call__(self, observation):
        self.total += 0.3 * (observation["target"][0] - observation["reading"])
        return self.total


def test_a_name_a_controller_and_a_policy_score_alike():
    env = gym.make("subtick:SO101Track-v0", engine="fast")
    given = {"name": "mpca", "controller": subtick.make_controller("mpca", "so101")}
    given |= {"policy": subtick.make_policy("mpca", env)}
    found = errors(given | {"direct": "direct", "zero": lambda observation: np.zeros(5)})
    assert found["name"] == found["controller"] == found["policy"]
    assert found["zero"] == pytest.approx(found["direct"])


def test_a_policy_with_a_memory_scores_as_it_does_in_the_env():
    envs, squares = gym.make_vec("subtick:SO101Track-v0", 4, engine="fast", split="test"), []
    observation, policies = envs.reset(seed=0)[0], [Integral() for _ in range(4)]
    for policy in policies:
        policy.reset()
    for _ in range(195):
        rows = [{name: part[arm] for name, part in observation.items()} for arm in range(4)]
        observation, *_, info = envs.step([p(row) for p, row in zip(policies, rows, strict=True)])
        squares += list((info["true_angle"] - observation["target"][:, 0])[info["scored"]] ** 2)
    assert errors({"mine": Integral()})["mine"] == pytest.approx(1e3 * np.mean(squares) ** 0.5)


def test_an_sb3_model_enters_the_table_inside_its_wrappers():
    plain = PPO("MultiInputPolicy", TrackVecEnv(1), seed=0)
    residual = PPO("MlpPolicy", EachJoint(ResidualAction(TrackVecEnv(1), "mpca")), seed=0)
    for model in plain, residual:
        model.policy.action_net.weight.data.zero_()
    found = errors({"plain": plain, "direct": "direct", "residual": residual, "mpca": "mpca"})
    assert found["plain"] == pytest.approx(found["direct"])
    assert found["residual"] == pytest.approx(found["mpca"])


def gentle_and_flat(env):
    env = gym.wrappers.TransformAction(env, lambda action: 0.05 * action, env.action_space)
    return gym.wrappers.FlattenObservation(env)


def in_gymnasiums(wrapper):
    how = {"engine": "fast", "split": "test"}
    return make_vec_env("subtick:SO101Track-v0", 1, wrapper_class=wrapper, env_kwargs=how)


@pytest.mark.parametrize(
    "make",
    [
        lambda: in_gymnasiums(gentle_and_flat),
        lambda: VecFrameStack(in_gymnasiums(gentle_and_flat), 3),
        lambda: VecNormalize(VecFrameStack(TrackVecEnv(1, split="test"), 2), training=False),
    ],
)
def test_an_sb3_model_scores_as_it_does_inside_other_peoples_wrappers(make):
    env = make()
    kind = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
    model, angles = PPO(kind, env, seed=0), []
    model.policy.action_net.weight.data *= 20
    env.seed(0)
    observation = env.reset()
    for _ in range(40):
        observation, _, _, infos = env.step(model.predict(observation, deterministic=True)[0])
        angles.append(infos[0]["true_angle"])
    trace = subtick.evaluate({"model": model}, "load", 2, engine="fast").trace("model")
    assert trace.angle[0, 1:41] == pytest.approx(np.array(angles), abs=1e-4)


class Unknown(VecEnvWrapper):
    reset = step_wait = None


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: in_gymnasiums(lambda env: gym.wrappers.StickyAction(env, 0.5)), "StickyAction"),
        (lambda: Unknown(TrackVecEnv(1)), "Unknown"),
    ],
)
def test_a_wrapper_that_cannot_be_run_is_named(make, name):
    with pytest.raises(subtick.InputError, match=f"trained inside {name}"):
        errors({"model": PPO("MultiInputPolicy", make())})


def test_a_filters_sigma_is_of_the_size_of_its_error():
    trace = subtick.evaluate("mpc+ekf", "nominal", 4, engine="fast").trace("mpc+ekf")
    sigma = trace[2].extras["angle_sigma"]
    assert np.array_equal(sigma, trace.extras["angle_sigma"][2])
    assert 0.3 < np.std((trace.estimate - trace.angle) / trace.extras["angle_sigma"]) < 3


def test_the_tips_error_is_that_of_the_traces_and_the_report_draws_them(tmp_path):
    results = subtick.evaluate("direct", "drawing", 4, engine="fast")
    trace, row = results.trace("direct"), results.table.iloc[0]
    off = np.linalg.norm(trace.tip - trace.target_tip, axis=2)[:, trace.time > 0]
    assert 1e3 * np.sqrt(np.mean(off**2)) == pytest.approx(row.tip_rms_mm, rel=0.01)
    assert row.tip_rms_mm_low < row.tip_rms_mm < row.tip_rms_mm_high
    drawn = results.plot_drawing().axes[1].lines[1].get_xydata()
    assert drawn == pytest.approx(trace.tip[1, trace.time >= 0, 1:] * [-1000, 1000])
    assert results.save(tmp_path)[-1].name == "drawing.png"


def test_a_settled_score_leaves_out_the_start():
    results = subtick.evaluate("direct", subtick.Suite(path_s=4, unscored_s=3), 4, engine="fast")
    trace = subtick.evaluate("direct", "lerobot", 4, engine="fast").trace("direct")
    error = (trace.angle - trace.target)[:, (trace.time > 3.01) & (trace.time < 4.01)]
    assert results.entries[0].scores.steps.tolist() == [30] * 4
    assert 1e3 * np.sqrt(np.mean(error**2)) == pytest.approx(results.table.rms_mrad[0])


def test_two_factors_give_a_grid_and_one_may_be_the_rate():
    vary = {"rate": [20, 40], "elbow_flex.kp": [6, 16]}
    results = subtick.evaluate("direct", "load", 4, vary=vary, engine="fast")
    table = results.table.set_index(["value", "second_value"])
    alone = errors("direct", subtick.Suite("load", elbow_flex={"kp": 6}), rate_hz=40)["direct"]
    assert (table.rms_mrad[40, 6], table.rate_hz[40, 6]) == (alone, 40)
    assert len(results.trace("direct", value=(40, 6)).time) == 260
    assert results.plot().axes[0].images[0].get_array()[0, 1] == alone


@pytest.mark.parametrize(
    ("factor", "values"),
    [("bits", [9, 10, 11]), ("noise", [0, 1e-4, 2e-4]), ("noise", [1e-5, 1e-4, 2e-3])],
)
def test_a_factors_marks_are_possible_values_and_apart(factor, values):
    chart = subtick.evaluate("direct", "nominal", 1, vary={factor: values}, engine="fast").plot()
    chart.draw_without_rendering()
    ax = chart.axes[0]
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert all(left.x1 + 4 < right.x0 for left, right in pairwise(boxes))
    assert factor != "bits" or not (ax.get_xticks() % 1).any()


def test_traces_hold_the_steps_that_were_scored():
    results = subtick.evaluate("mpc+ekf", subtick.Suite("nominal", payload=0.2), 4, engine="fast")
    trace = results.trace("mpc+ekf")
    error = (trace.angle - trace.target)[:, trace.time > 0]
    assert 1e3 * np.sqrt(np.mean(error**2)) == pytest.approx(results.table.rms_mrad[0], rel=0.02)
    assert np.abs(trace.reading - trace.angle).max() <= TICK / 2
    assert np.corrcoef(trace.w[..., 1].ravel(), trace.true_w[..., 1].ravel())[0, 1] > 0.8
    assert results.plot_episode()._repr_png_().startswith(b"\x89PNG")


def test_vary_scores_each_value_on_the_same_episodes(cli, tmp_path):
    options = [
        "--controllers",
        "direct,pi",
        "--suites",
        "load",
        "--episodes",
        "4",
        "--engine",
        "fast",
    ]
    assert cli("bench", *options, "--vary", "backlash=0,0.015", "--out", tmp_path)[0] == 0
    table = pd.read_csv(tmp_path / "results.csv")
    results = subtick.evaluate(
        ["direct", "pi"], "load", 4, vary={"backlash": [0, 0.015]}, engine="fast"
    )
    assert list(table) == list(results.table)
    scores = table.set_index(["controller", "value"]).rms_mrad
    assert scores["pi", 0] == pytest.approx(errors(["pi"])["pi"])
    loose = subtick.Suite("load", backlash=0.015)
    assert scores["pi", 0.015] == pytest.approx(errors(["pi"], loose)["pi"]) != scores["pi", 0]
    drawn = [line.get_ydata().tolist() for line in results.plot().axes[0].lines]
    assert np.allclose(drawn, [scores["pi"], scores["direct"]])


@pytest.mark.parametrize(
    ("controllers", "cause"),
    [
        ([lambda observation: 0], "label"),
        ({"short": lambda observation: np.zeros(3)}, "short must give a finite action"),
        ({"number": 3}, "number is not"),
    ],
)
def test_a_bad_controller_names_the_cause(controllers, cause):
    with pytest.raises(subtick.InputError, match=cause):
        errors(controllers)

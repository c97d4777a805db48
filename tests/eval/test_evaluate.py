"""`subtick.evaluate` with what researchers bring: policies, SB3 models, and a factor to vary."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from stable_baselines3 import PPO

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

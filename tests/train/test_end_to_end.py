"""Training a whole controller through the slopes of a learned joint."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import subtick
from subtick.envs.draws import Draws
from subtick.envs.simulation import Simulation
from subtick.envs.training import add_hard_cases, stall, training_episodes
from subtick.learned.checkpoint import Checkpoint
from subtick.learned.planner import OUTPUTS, SIDE_OUTPUTS
from subtick.train.config import Config
from subtick.train.end_to_end import end_to_end_losses
from subtick.train.joint_slopes import JointSlopes
from subtick.train.trainer import design_for

EXAMPLES = Path(__file__).parents[2] / "examples"
TERMS = ["tracking", "overshoot", "hold", "hidden"]
pytestmark = pytest.mark.usefixtures("quick_validation")


@pytest.fixture(scope="module")
def slopes():
    model = JointSlopes()
    model.load_state_dict(Checkpoint.find("neural").slopes)
    return model


class Biased(torch.nn.Module):
    """Gives one output, which is `signs(step)` times a weight."""

    def __init__(self, output, value, signs=lambda step: 1):
        super().__init__()
        self.weight, self.signs = torch.nn.Parameter(torch.tensor(value)), signs
        self.row = torch.eye(len(OUTPUTS | SIDE_OUTPUTS))[[*OUTPUTS, *SIDE_OUTPUTS].index(output)]

    def forward(self, features, state):
        step = torch.zeros(len(features)) if state is None else state + 1
        outputs = self.weight * self.signs(int(step[0])) * self.row
        return outputs.expand(len(features), 5, -1), step


def window(slopes, network, config, path="multisine", arms=16, number=2):
    episodes = subtick.Suite(path=path).draw(Draws.of("train", 0, np.arange(arms)), 30)
    controller = design_for(config).controller(network, episodes.nominal, 1 / 30)
    windows = end_to_end_losses(slopes, controller, episodes, config, 30, np.random.default_rng(0))
    return [next(windows) for _ in range(number)][-1]


def only(term, **weights):
    weights = {f"{name}_weight": float(name == term) for name in TERMS} | weights
    return Config(algo="end_to_end", **weights)


@pytest.mark.parametrize(("output", "value"), [("offset", 1.0), ("feedforward", -1.5)])
def test_the_gradient_is_that_of_the_true_arm(slopes, output, value):
    """Against finite differences of the real closed loop, over a brief change."""

    def tracking(value):
        network = Biased(output, value, lambda step: 36 <= step < 38)
        found = window(slopes, network, only("tracking", jitter_weight=0, accel_weight=0), arms=64)
        return found.figures["loss/tracking"], torch.autograd.grad(found.loss, network.weight)[0]

    change = (tracking(1.5 * value)[0] - tracking(0.5 * value)[0]) / value
    assert change * value > 0
    assert tracking(value)[1].item() == pytest.approx(change, rel=0.4)


@pytest.mark.parametrize(
    ("term", "output", "signs", "path"),
    [
        ("overshoot", "offset", lambda step: 2, "hold"),
        ("hold", "offset", lambda step: (-1) ** step, "hold"),
        ("hidden", "true_stiffness", lambda step: 1, "multisine"),
    ],
)
def test_each_term_pulls_an_output_back(slopes, term, output, signs, path):
    for value in (-2.0, 2.0):
        network = Biased(output, value, signs)
        loss = window(slopes, network, only(term), path, arms=8).loss
        assert torch.autograd.grad(loss, network.weight)[0] * value > 0


def test_only_the_truth_teaches_the_model_of_the_joint(slopes):
    def gradient(config):
        torch.manual_seed(0)
        loss = window(slopes, Biased("offset", 1.0), config, arms=2, number=1).loss
        return torch.autograd.grad(loss, slopes.last.weight)[0]

    assert torch.equal(gradient(only("tracking")), gradient(only("none")))


def test_a_short_run_learns_and_is_scored_by_the_name_that_it_gives(cli, tmp_path):
    config = 'suites = ["lerobot"]\narms = 16\nworkers = 1\nnetwork_args = { width = 24 }'
    (tmp_path / "c.toml").write_text(config + "\nlearning_rate = 0.008")
    how = "--config", tmp_path / "c.toml", "--updates", 150, "--out", tmp_path / "run"
    status, output, _ = cli("train", "--algo", "end_to_end", *how)
    assert status == 0
    names = output.split("--controllers ")[1].split()[0].replace("mpc+ekf", "inv+ekf")
    scored = cli(
        "bench", "--controllers", names, "--against", "inv+ekf", "--episodes", 16, "--json"
    )
    assert json.loads(scored[1])["results"][1]["ratio"] > 1.2
    assert "write neural+" in cli("bench", "--controllers", f"mpc+{tmp_path / 'run'}")[2]
    assert "is an observer" in cli("bench", "--controllers", "neural+hybrid")[2]


def test_a_run_from_the_shipped_weights_starts_with_their_model_of_the_joint(tmp_path, slopes):
    how = {"suites": "lerobot", "updates": 1, "arms": 2, "learning_rate": 1e-9}
    with pytest.warns(UserWarning, match="did not improve"):
        assert subtick.train_observer(tmp_path, start_from="neural", **how) == f"neural+{tmp_path}"
    last = Checkpoint.find(str(tmp_path / "resume.safetensors")).slopes
    torch.testing.assert_close(last, dict(slopes.state_dict()))
    with pytest.raises(subtick.InputError, match="trains its observer"):
        subtick.train_observer(tmp_path / "b", start_from="hybrid", algo="end_to_end", **how)


def test_a_network_of_ones_own_with_its_own_features_outputs_and_loss(tmp_path, monkeypatch):
    shutil.copy(EXAMPLES / "uncertainty.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    own = {"network": "uncertainty:Unsure", "loss": "uncertainty:likelihood"}
    how = {"algo": "end_to_end", "suites": "lerobot", "updates": 12, "arms": 2}
    subtick.train_observer("run", **own, **how)
    controller = subtick.make_controller("neural+uncertainty:Unsure@run/resume.safetensors")
    sim = Simulation(subtick.Suite().draw(Draws.of("validation", 0, np.arange(2)), 30))
    controller.step(sim.reading, sim.preview())
    assert controller.extras["log_sigma"].shape == (2, 5)
    assert controller.extras["log_sigma"].all()


def test_the_mixture_has_the_hard_cases_on_real_servos_alone():
    draws = Draws.of("train", 0, np.arange(400))
    real, ideal = (training_episodes(draws, 1 / 30, None, 0, 6, real) for real in (True, False))
    before = ideal.servos.copy(), ideal.world.copy()
    for episodes in real, ideal:
        add_hard_cases(episodes, draws, 0.4, told_stiff=True)
    assert np.array_equal(before[0], ideal.servos)
    assert np.array_equal(before[1], ideal.world)
    assert (real.nominal["p_gain"] == 32).mean() == pytest.approx(0.4, abs=0.08)
    assert np.array_equal(real.nominal["p_gain"], real.servos["p_gain"])
    assert (real.world["payload"] == 0.4).any()
    assert real.world["press_depth"].any()
    assert np.abs(np.diff(real.targets, axis=1)).max() > 0.3


def test_a_stalled_path_stands_for_a_while_and_goes_on_from_there():
    draws = Draws.of("train", 0, np.arange(100))
    episodes = subtick.Suite(path="multisine").draw(draws, 60)
    fastest = np.abs(np.diff(episodes.targets, axis=1)).max()
    stall(episodes, draws, 0.8)
    moves = np.abs(np.diff(episodes.targets, axis=1)).max(axis=2)
    assert (moves[:, 150:] == 0).mean() == pytest.approx(1 - np.exp(-0.8 * 0.5), abs=0.05)
    assert moves.max() <= fastest

"""The slopes that stand in for the closed loop, and each term of the loss."""

import numpy as np
import pytest
import torch

import subtick
from subtick.arm.constants import as_records
from subtick.arm.units import TICK
from subtick.baselines.planners.mpc import Mpc
from subtick.control.dynamics import ANGLE
from subtick.control.model import MOVED, PROBED, JointModel
from subtick.envs.draws import Draws
from subtick.envs.simulation import Simulation
from subtick.learned.outputs import OUTPUTS
from subtick.train.config import Config
from subtick.train.losses import closed_loop_losses
from subtick.train.sensitivity import LinearLoop, forecast_slopes
from subtick.train.teacher import Teacher
from subtick.train.trainer import design_for

TERMS = ["advice", "tracking", "jitter", "angle", "forecast", "hidden"]
ZERO = np.zeros((1, 5))


@pytest.fixture
def model():
    """Linear joints at rest."""
    servos = as_records("so101")
    servos[["band", "dry", "extra_weight"]] = 0, 0, -1
    model = JointModel(servos, 1, 1 / 30)
    model.start(np.ones(1, bool), ZERO, ZERO[None])
    model.follow(ZERO[None])
    return model


def test_forecast_slopes_are_those_of_the_joint_model(model):
    rng, unused = np.random.default_rng(0), np.empty((1, 5, MOVED, len(PROBED)))
    change = rng.normal(0, 0.01, (1, 5, 2 + model.steps))
    model.state[..., :2] = change[..., :2]
    for k in range(3):
        model.state[..., -1] = change[..., 2 + k]
        model.predict(model.state, unused)
    expected = (forecast_slopes(model, 3) * change).sum(axis=-1)
    assert model.state[..., ANGLE] == pytest.approx(expected, abs=1e-6)


def test_goal_slopes_foretell_the_planner(model):
    change = np.random.default_rng(0).normal(0, 0.02, (1, 5, 2 + model.steps))
    expected = (LinearLoop(model, {}).goal_slopes() * change).sum(axis=-1)
    model.state[..., :2] = change[..., :2]
    goal = Mpc(model).search(change[..., 2:].copy())
    assert np.abs(goal).mean() > 10 * TICK
    assert goal == pytest.approx(expected, abs=2 * TICK)


def test_the_loop_undoes_a_nudge_to_its_goal(model):
    angle, goal = LinearLoop(model, {}).responses(12)[:, 0, 0]
    assert np.triu(angle, 1) == pytest.approx(0)
    assert (goal[0, 0], np.sign(goal[1, 0])) == pytest.approx((1, -1))
    assert angle[:, 0].max() > 0.05 > 10 * abs(angle[8, 0])


def test_the_teacher_tracks_far_better_than_any_controller_can():
    suite = subtick.Suite("lerobot", payload=0.2, path="multisine")
    episodes = suite.draw(Draws.of("validation", 0, np.arange(8)), 30)
    sim, errors = Simulation(episodes), []
    teacher = Teacher(sim, design_for(Config()).planner_settings)
    for k in range(episodes.steps):
        sim.step(np.rint(teacher.advise() / TICK).astype(int))
        errors.append(sim.angle - episodes.targets[:, k + 1])
    ekf = subtick.evaluate("mpc+ekf", suite, 8, split="validation", engine="fast").table.rms_mrad[0]
    assert 1e3 * np.sqrt(np.mean(np.square(errors[15:]))) < ekf / 1.5


class Biased(torch.nn.Module):
    def __init__(self, output, value):
        super().__init__()
        self.bias = torch.nn.Parameter(value * torch.eye(len(OUTPUTS))[OUTPUTS.index(output)])

    def forward(self, features, state):
        return self.bias.expand(len(features), 5, -1), state


def gradient(term, network):
    config = Config(**{f"{name}_weight": float(name == term) for name in TERMS})
    episodes = subtick.Suite(path="multisine").draw(Draws.of("train", 0, np.arange(8)), 30)
    controller = design_for(config).controller(network, episodes.nominal, 1 / 30)
    windows = closed_loop_losses(controller, episodes, config, 30, np.random.default_rng(0))
    next(windows)
    return torch.autograd.grad(next(windows).loss, network.bias)[0]


@pytest.mark.parametrize(
    ("term", "output"),
    [
        ("advice", "w"),
        ("tracking", "w"),
        ("forecast", "w"),
        ("angle", "angle"),
        ("hidden", "backlash"),
    ],
)
def test_each_term_pulls_a_biased_output_back(term, output):
    for bias in (-2.0, 2.0):
        assert gradient(term, Biased(output, bias))[OUTPUTS.index(output)] * bias > 0


def test_the_jitter_term_pulls_back_an_output_that_alternates():
    class Alternating(Biased):
        def forward(self, features, state):
            sign = torch.ones(len(features), 1, 1) if state is None else -state
            return super().forward(features, state)[0] * sign, sign

    assert gradient("jitter", Alternating("w", 2.0))[OUTPUTS.index("w")] > 0

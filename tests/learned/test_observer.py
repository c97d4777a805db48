import numpy as np
import pytest
import torch

from subtick import InputError, make_controller
from subtick.arm.constants import BUILT_IN, as_records
from subtick.envs.draws import Draws
from subtick.envs.suites import SUITES
from subtick.eval.bench import Bench, run_bench
from subtick.eval.metrics import Scores
from subtick.eval.rollout import run_episodes
from subtick.learned.checkpoint import Checkpoint
from subtick.learned.features import FEATURES, MEMORY
from subtick.learned.outputs import OUTPUTS, correct, pull_back


class Constant(torch.nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.outputs = outputs

    def forward(self, features, state):
        self.features = features
        return self.outputs(features), state


def score(network):
    design, nominal = Checkpoint.find("hybrid").design, as_records(BUILT_IN["so101"])
    episodes = SUITES["load"].draw(Draws.of("validation", 1, np.arange(16)), 30)
    controller = design.controller(network.eval(), nominal, 1 / 30)
    return Scores.of(run_episodes(controller, episodes, "fast")).rms_mrad


@pytest.mark.parametrize("suite", ["drift", "load"])
def test_the_shipped_networks_beat_the_classical_observers(suite):
    results = run_bench(Bench(["mpca", "mpc+ekf", "mpc+gru", "learned"], [suite], engine="fast"))
    mpca, ekf, gru, learned = results.rows()
    assert learned["ratio_interval"][0] > 1.9
    assert gru["ratio_interval"][0] > 1.6
    assert learned["rms_mrad"] < ekf["rms_mrad"] / 1.4
    assert learned["jitter_mrad"] < mpca["jitter_mrad"]
    assert learned["estimate_rms_mrad"] < 0.32 < mpca["estimate_rms_mrad"]


def test_a_network_gone_wrong_falls_back_to_the_filter():
    silent = Constant(lambda features: torch.zeros(len(features), 5, len(OUTPUTS)))
    raving = Constant(lambda features: 3 * features[..., :1].sign().repeat(1, 1, len(OUTPUTS)))
    assert score(raving) < 2 * score(silent)
    assert silent.features.shape[-1] == len(FEATURES) == len(set(FEATURES))
    assert silent.features.abs().max() < 6


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        (lambda outputs: outputs, r"\(outputs, state\)"),
        (lambda outputs: (outputs[..., :3], None), "outputs as"),
        (lambda outputs: (outputs, outputs.flatten(0, 1)), "first axis"),
        (lambda outputs: (outputs / 0, None), "NaN"),
    ],
)
def test_a_network_that_breaks_the_hook_is_told_how(forward, cause):
    network = torch.nn.Module()
    network.forward = lambda features, state: forward(torch.zeros(len(features), 5, len(OUTPUTS)))
    with pytest.raises(InputError, match=cause):
        score(network)


def test_pull_back_matches_finite_differences():
    rng, controller = np.random.default_rng(0), make_controller("learned")
    controller.step(np.zeros(5, int), rng.normal(0, 0.003, (13, 5)).cumsum(axis=0))
    course, knots, steps = (
        controller.model.course,
        controller.observer.knots,
        controller.model.steps,
    )
    slopes, outputs = rng.normal(size=(1, 5, 1, 2 + steps)), rng.normal(size=(1, 5, len(OUTPUTS)))

    def quantity(outputs):
        filtered, estimate = ((*np.zeros((2, 1, 5)), np.zeros((1, 5, steps))) for _ in range(2))
        evidence = np.ones((1, 5), bool), np.zeros((1, 5)), filtered
        memory = np.zeros((1, 5), MEMORY)
        correct(
            course,
            1 / 30,
            knots,
            memory,
            np.float32(outputs),
            *evidence,
            estimate,
            np.ones((1, 5)),
            False,
        )
        return (np.dstack(estimate) * slopes[:, :, 0]).sum(axis=-1)

    nudges = 1e-3 * np.eye(len(OUTPUTS))
    expected = np.dstack([quantity(outputs + d) - quantity(outputs - d) for d in nudges]) / 2e-3
    pulled = pull_back(course, knots, np.float32(outputs), slopes)[:, :, 0]
    assert pulled == pytest.approx(expected, rel=1e-3, abs=1e-8)

import numpy as np
import pytest
import torch

from subtick import InputError, evaluate, make_controller
from subtick.arm.constants import BUILT_IN, as_records
from subtick.envs.draws import Draws
from subtick.envs.suites import SUITES
from subtick.eval.metrics import Scores
from subtick.eval.rollout import run_episodes
from subtick.learned.checkpoint import SHIPPED, Checkpoint
from subtick.learned.features import FEATURES
from subtick.learned.outputs import OUTPUTS, pull_back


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
    results = evaluate(["mpca", "mpc+ekf", "mpc+gru", "learned"], suite, 48, engine="fast")
    mpca, ekf, gru, learned = results.rows
    assert learned["ratio_interval"][0] > 1.9
    assert gru["ratio_interval"][0] > 1.6
    assert learned["rms_mrad"] < ekf["rms_mrad"] / 1.4
    assert learned["jitter_mrad"] < mpca["jitter_mrad"]
    assert learned["estimate_rms_mrad"] < 0.32 < mpca["estimate_rms_mrad"]


def test_learned_beats_every_classical_controller_on_the_real_servo():
    names = ["learned", "pi", "mpca", "mpc+ekf", "fitted+ekf"]
    _, *others = evaluate(names, "lerobot", 48, against="learned", engine="fast").rows
    assert max(row["ratio_interval"][1] for row in others) < 1 / 1.1


def test_a_state_may_be_a_dict():
    class Counting(torch.nn.Module):
        def forward(self, features, state):
            count = state["count"] + 1 if state else torch.ones(len(features))
            return torch.zeros(len(features), 5, len(OUTPUTS)), {"count": count}

    design = Checkpoint.find("hybrid").design
    controller = design.controller(Counting().eval(), as_records("lerobot"), 1 / 30)
    for k in range(3):
        controller.reset([k == 2, False])
        controller.step(np.zeros((2, 5)), np.zeros((2, 1, 5)))
    assert controller.observer.runner.state["count"].tolist() == [1, 3]


def test_the_network_runs_on_one_thread_and_the_user_keeps_theirs():
    controller = make_controller(f"mpc+{SHIPPED / 'hybrid.safetensors'}")
    during, before = [], torch.get_num_threads()
    network = controller.observer.network
    network.register_forward_hook(lambda *_: during.append(torch.get_num_threads()))
    torch.set_num_threads(3)
    controller.reset()
    controller.step(np.zeros((2, 5)), np.zeros((2, 1, 5)))
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert (during, after) == ([1], 3)


def test_a_network_gone_wrong_has_under_twice_its_filters_error():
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
    observer, course, steps = controller.observer, controller.model.course, controller.model.steps
    slopes, outputs = rng.normal(size=(1, 5, 1, 2 + steps)), rng.normal(size=(1, 5, len(OUTPUTS)))

    def quantity(outputs):
        estimate = observer.apply(np.float32(outputs), wary=False)
        return (np.dstack(estimate) * slopes[:, :, 0]).sum(axis=-1)

    nudges = 1e-3 * np.eye(len(OUTPUTS))
    expected = np.dstack([quantity(outputs + d) - quantity(outputs - d) for d in nudges]) / 2e-3
    pulled = pull_back(course, observer.knots, np.float32(outputs), slopes)[:, :, 0]
    assert pulled == pytest.approx(expected, rel=1e-3, abs=1e-8)

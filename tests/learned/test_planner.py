"""`neural`, and what it shares with the learned observers."""

import numpy as np
import pytest
import torch

from subtick import Suite, evaluate, make_controller
from subtick.arm.constants import as_records, from_records
from subtick.arm.units import TICK
from subtick.control.dynamics import ANGLE, SPEED
from subtick.learned.checkpoint import Checkpoint
from subtick.learned.planner import OUTPUTS, SLOPES, _steer


def ramp(controller, arms, steps=12):
    """Each step's unrounded goal, with a reading missing on the way."""
    controller.reset()
    for k in range(steps):
        target = np.broadcast_to(0.004 * (k + np.arange(6))[:, None], (arms, 6, 5))
        controller.step(None if k == 5 else np.full((arms, 5), 2 * k), target)
        yield controller.wanted[0].copy()


@pytest.mark.parametrize("name", ["neural", "learned"])
@pytest.mark.parametrize("rate_hz", [20, 120])
def test_one_arm_gets_from_the_compiled_network_what_torch_gives_a_batch(name, rate_hz):
    controller = make_controller(name, rate_hz=rate_hz)
    alone, batch = (np.array(list(ramp(controller, arms))) for arms in (1, 2))
    assert alone == pytest.approx(batch, abs=1e-6)


def test_an_arm_that_restarts_alone_starts_as_a_new_one_does():
    controller = make_controller("neural")
    (first,) = ramp(controller, 2, 1)
    list(ramp(controller, 2))
    controller.reset([True, False])
    controller.step(np.zeros((2, 5)), np.broadcast_to(0.004 * np.arange(6)[:, None], (2, 6, 5)))
    assert controller.wanted[0] == pytest.approx(first, abs=1e-7)
    assert np.abs(controller.wanted[1] - first).max() > TICK


def test_the_goals_slopes_match_finite_differences():
    controller, rng = make_controller("neural", rate_hz=60), np.random.default_rng(0)
    list(ramp(controller, 1))
    model, memory = controller.model, controller.planner._memory
    outputs, slopes = rng.normal(size=(1, 5, len(OUTPUTS))), np.empty((1, 5, len(SLOPES)), "f4")

    def goal(nudge):
        state, kept = model.state.copy(), memory.copy()
        state[..., [ANGLE, SPEED]] += nudge[-3:-1]
        kept["kept"] += nudge[-1]
        known = model.joints, model.course, state, controller.estimate.w, model.dt, kept
        return _steer(*known, np.float32(outputs + nudge[:-3]), slopes)

    expected = np.dstack([goal(d) - goal(-d) for d in 1e-3 * np.eye(len(SLOPES))]) / 2e-3
    goal(np.zeros(len(SLOPES)))
    assert slopes == pytest.approx(expected, rel=2e-3, abs=1e-7)


def test_no_output_takes_the_goal_far_from_a_target_that_stands():
    class Raving(torch.nn.Module):
        def forward(self, features, state):
            return 1e30 * torch.randn(len(features), 5, len(design.outputs)), None

    torch.manual_seed(0)
    design = Checkpoint.find("neural").design
    controller = design.controller(Raving().eval(), as_records("lerobot"), 1 / 30)
    controller.step(np.zeros((50, 5)), np.zeros((50, 1, 5)))
    assert 0.2 < np.abs(controller.wanted).max() < 0.32


@pytest.mark.parametrize(("suite", "rate_hz"), [("lerobot", 30), ("odd", 60), ("stiff", 100)])
def test_neural_beats_the_best_filter(suite, rate_hz):
    results = evaluate(["mpc+ekf", "neural"], suite, 40, rate_hz=rate_hz, engine="fast")
    assert results.rows[1]["ratio_interval"][0] > 1.05


def test_neural_makes_use_of_a_fit():
    told = as_records("lerobot")
    true = {"kp": 12.0, "damping": 0.8, "dead_time": 0.032, "load_share": 0.35}
    told[list(true)] = tuple(true.values())
    suite, how = Suite("lerobot", **true), {"episodes": 16, "engine": "fast"}
    usual, fitted = (
        evaluate("neural", suite, constants=constants, **how).rows[0]["rms_mrad"]
        for constants in ("lerobot", from_records(told))
    )
    assert fitted < usual / 1.05

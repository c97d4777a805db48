import numpy as np
import pytest
from scipy.optimize import least_squares

import subtick
from subtick.arm.constants import as_records
from subtick.arm.plant import Plant
from subtick.arm.units import TICK
from subtick.baselines.planners.gate import HoldGate
from subtick.baselines.planners.mpc import Mpc
from subtick.control.dynamics import ANGLE, PROBES, SPEED, W
from subtick.control.model import MOVED, PROBED, JointModel

ZERO = np.zeros((1, 5))


def holding_model(constants="so101", **changes):
    constants = as_records(constants)
    for name, value in changes.items():
        constants[name] = value
    model = JointModel(constants, 1, 1 / 30)
    model.start(np.ones(1, bool), ZERO, ZERO[None])
    model.follow(ZERO[None])
    return model


def predict(model, state, goal):
    """Carry `state` through one step under `goal`; returns the slopes."""
    slopes = np.empty((1, 5, MOVED, len(PROBED)))
    model.remember(goal)
    model.predict(state, slopes)
    return slopes


def free_run_error(model, told):
    """The RMS in rad by which the `told` model's pan misses that of `model`'s plant."""
    plant, errors = Plant(1, 1 / 30), []
    holding = plant.place(np.arange(1), model.constants, told.state[..., ANGLE], np.zeros(1))
    for pan in np.rint(np.random.default_rng(0).normal(0, 12, 60).cumsum()) * TICK:
        plant.step(goal := holding + np.array([pan, 0, 0, 0, 0]))
        predict(told, told.state, goal)
        errors.append(told.state[0, 0, ANGLE] - plant.get("angle")[0, 0])
    return np.sqrt(np.mean(np.square(errors)))


def test_the_joint_model_follows_a_linear_plant():
    model = holding_model(dry=0, band=0, firmware_tick=1e-6)
    assert free_run_error(model, model) < 1e-5


@pytest.mark.parametrize("unknown", ["acceleration", "startup_force", "dry", "load_share"])
def test_the_joint_model_follows_the_real_servo_and_needs_each_part_for_it(unknown):
    model = holding_model("lerobot")
    error = free_run_error(model, model)
    assert error < 2 * TICK
    assert free_run_error(model, holding_model("lerobot", **{unknown: 0})) > 1.3 * error


def test_slopes_are_those_of_the_linear_joint():
    model = holding_model(dry=0, band=0)
    slopes = predict(model, model.state, ZERO)[0, 0, :2][:, np.isin(PROBED, [ANGLE, SPEED, W])]
    assert slopes == pytest.approx(model.linear_step()[0, 0], rel=1e-3)


def test_slopes_of_the_real_servo_are_differences_of_whole_predictions():
    model = holding_model("lerobot")
    start, goal = model.state.copy(), ZERO + 0.05
    slopes = predict(model, reached := start.copy(), goal)
    for n, probed in enumerate(PROBED):
        moved = start.copy()
        moved[..., probed] += PROBES[probed]
        model.predict(moved, np.empty_like(slopes))
        expected = (moved - reached)[..., PROBED[:MOVED]] / PROBES[probed]
        assert slopes[..., n] == pytest.approx(expected, rel=1e-3, abs=0.01)


def test_inv_leads_a_ramp_by_the_closed_form():
    controller, speed = subtick.make_controller("inv", "so101"), 0.4
    for step in range(5):
        target = np.outer(speed * (step + np.arange(13)) / 30, [1, 0, 0, 0, 0])
        goal = controller.step(np.rint(target[0] / TICK).astype(int), target)
    lead = speed * (1.7 / 16 + 0.028 + 1 / 60) + 0.12 / 16
    assert goal[0] * TICK == pytest.approx(target[0, 0] + lead, abs=TICK / 2)


def test_mpc_finds_the_least_squares_plan_of_a_linear_joint_to_the_nearest_tick():
    model = holding_model(band=0, dry=0, dead_time=0)
    smoothness, closeness, steps = 0.01, 0.001, 5
    step, w = model.linear_step()[0, 0], np.linspace(0.04, -0.02, model.steps)

    def residuals(plan):
        state, errors = np.array([0.03, -0.5]), []
        for k in range(steps):
            state = step @ [*state, plan[k] + w[k]]
            errors.append(state[0])
        offsets = np.r_[0, plan] + np.r_[w[0], w[:steps]]
        return np.r_[errors, smoothness**0.5 * np.diff(offsets), closeness**0.5 * offsets[1:]] * 1e3

    settings = {"smoothness": smoothness, "closeness": closeness, "damping": 0}
    model.reference.rough[:], model.state[..., ANGLE], model.state[..., SPEED] = 0, 0.03, -0.5
    goal = Mpc(model, settings | {"look_s": steps / 30}).search(np.tile(w, (1, 5, 1)))
    assert goal[0, 0] == pytest.approx(least_squares(residuals, np.zeros(steps)).x[0], abs=TICK / 2)


def test_the_gate_parks_a_joint_near_a_standing_target_until_a_move_is_worthwhile():
    gate = HoldGate(holding_model(), worthwhile_ticks=0.5)  # and one for single actions

    def sent(goal, error_ticks):
        gate.model.state[..., ANGLE] = error_ticks * TICK
        return gate.apply(ZERO + goal, np.zeros((1, 5, 9)), ZERO)[0, 0]

    assert sent(0.02, -3) == 0.02
    parked = sent(0.002, -0.5)
    assert [sent(0.02, -1.4), sent(-0.02, 1.4)] == [parked, parked]
    assert sent(-0.02, 1.6) == -0.02


def test_plan_changes_nothing_outside_its_planner():
    controller, target = subtick.make_controller("mpc+ekf"), np.outer(np.arange(13), [0.01] * 5)
    controller.step(np.zeros(5), target)
    model = controller.model
    shared = model.joints, model.course, model.state, *controller.estimate
    before = [each.tobytes() for each in shared]
    controller.planner.plan(controller.estimate)
    assert before == [each.tobytes() for each in shared]


@pytest.fixture(scope="module")
def scores():
    names = ["direct", "inv", "pi", "solve", "mpc", "mpca", "mpc+ekf", "mpc+oracle"]
    results = subtick.evaluate(names, ["drift", "load"], 48, engine="fast").entries
    others = subtick.evaluate(["pi", "mpca"], ["sticky", "lerobot"], 48, engine="fast").entries
    return {(entry.controller, entry.suite): entry.scores for entry in results + others}


def test_mpca_is_below_pi_on_the_real_servo(scores):
    assert scores["mpca", "lerobot"].rms_mrad < scores["pi", "lerobot"].rms_mrad / 1.15


@pytest.mark.parametrize(("suite", "most"), [("drift", 1.3), ("load", 1.5), ("sticky", 2.1)])
def test_mpca_is_no_straw_man(scores, suite, most):
    assert scores["mpca", suite].rms_mrad < most
    assert scores["mpca", suite].jitter_mrad < 12


@pytest.mark.parametrize("suite", ["drift", "load"])
def test_each_searching_controller_lies_between_pi_and_mpc_with_the_ekf(scores, suite):
    for searching in ("solve", "mpc", "mpca"):
        names = ["direct", "inv", "pi", searching, "mpc+ekf"]
        errors = [scores[name, suite].rms_mrad for name in names]
        assert errors == sorted(errors, reverse=True)
    assert scores["mpc+oracle", suite].summary()["estimate_rms_mrad"] < 0.01


def test_holds_do_not_chatter(scores):
    assert max(each.hold_reversals_per_s for each in scores.values()) <= 0.3

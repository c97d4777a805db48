import numpy as np
import pytest
from scipy.optimize import least_squares

from subtick import make_controller
from subtick.arm.constants import BUILT_IN, as_records
from subtick.arm.plant import Plant
from subtick.arm.servo import plain_servos
from subtick.arm.units import TICK
from subtick.baselines.planners.gate import ReversalGate
from subtick.baselines.planners.mpc import Mpc
from subtick.control.model import JointModel, advance, slopes
from subtick.control.observer import Estimate
from subtick.eval.bench import Bench, run_bench

ZERO = np.zeros((1, 5))


def holding_model(**changes):
    constants = as_records(BUILT_IN["so101"])
    for name, value in changes.items():
        constants[name] = value
    model = JointModel(constants, 1, 1 / 30)
    model.start(np.ones(1, bool), ZERO, ZERO[None])
    model.follow(ZERO[None])
    return model


def test_the_joint_model_follows_the_plant():
    model, plant = holding_model(dry=0, band=0), Plant(1, 1 / 30)
    servos = plain_servos(model.constants)
    servos["firmware_tick"] = 1e-9
    holding, state, older = plant.place(np.arange(1), servos, ZERO, np.zeros(1)), (0.0, 0.0), 0.0
    for goal in np.random.default_rng(0).normal(0, 0.03, 30):
        plant.step(holding + np.array([goal, 0, 0, 0, 0]))
        state, older = advance(model.joints[0, 0], *state, older, goal, 0.0), goal
        assert state[0] == pytest.approx(plant.get("angle")[0, 0], abs=1e-5)


def test_slopes_match_finite_differences():
    joint, rng = holding_model().joints[0, 1], np.random.default_rng(0)
    for point in rng.normal(0, [0.01, 0.2, 0.02, 0.2], (50, 4)):
        moved = [advance(joint, *(point + 1e-8 * unit), 0.0) for unit in np.eye(4)]
        expected = (np.array(moved) - advance(joint, *point, 0.0)).T / 1e-8
        ours = np.array([slopes(joint, row, *point) for row in (0, 1)])
        assert ours == pytest.approx(expected, abs=1e-5)


def test_inv_leads_a_ramp_by_the_closed_form():
    controller, speed = make_controller("inv"), 0.4
    for step in range(5):
        target = np.outer(speed * (step + np.arange(13)) / 30, [1, 0, 0, 0, 0])
        goal = controller.step(np.rint(target[0] / TICK).astype(int), target)
    lead = speed * (1.7 / 16 + 0.028 + 1 / 60) + 0.12 / 16
    assert goal[0] * TICK == pytest.approx(target[0, 0] + lead, abs=TICK / 2)


def test_mpc_finds_the_least_squares_plan():
    model, smoothness, closeness = holding_model(band=0), 0.01, 0.001
    joint, w = model.joints[0, 0], np.linspace(0.004, -0.002, model.steps)
    inverse = -np.interp(np.arange(-1, 8) + 0.84, np.arange(model.steps), w)

    def residuals(plan):
        goals, state, errors = np.r_[0, plan], (0.003, -0.05), []
        for k in range(8):
            state = advance(joint, *state, goals[k], goals[k + 1], w[k])
            errors.append(state[0])
        offsets = goals - inverse
        return np.r_[errors, smoothness**0.5 * np.diff(offsets), closeness**0.5 * offsets[1:]] * 1e3

    planner = Mpc(model, {"smoothness": smoothness, "closeness": closeness})
    goal = planner.plan(Estimate(ZERO + 0.003, ZERO - 0.05, np.tile(w, (1, 5, 1))))
    assert goal[0, 0] == pytest.approx(least_squares(residuals, np.zeros(8)).x[0], abs=1e-7)


def test_the_gate_passes_only_late_and_worthwhile_reversals():
    gate = ReversalGate(holding_model())
    gate.reset(np.ones(1, bool))

    def sent(goal, error_ticks):
        return gate.apply(ZERO + goal, ZERO + error_ticks * TICK)[0, 0]

    assert sent(0.02, 0) == 0.02
    assert sent(-0.02, 1.4) == 0
    assert sent(-0.02, 1.6) == -0.02
    assert [sent(0.02, -3) for _ in range(6)] == [0, 0, 0, 0, 0, 0.02]


@pytest.fixture(scope="module")
def scores():
    names = ["direct", "inv", "pi", "solve", "mpc", "mpca", "mpc+ekf", "mpc+oracle"]
    results = run_bench(Bench(names, ["drift", "load", "sticky"], engine="fast"))
    return {(entry.controller, entry.suite): entry.scores for entry in results.entries}


@pytest.mark.parametrize(("suite", "most"), [("drift", 1.3), ("load", 1.5), ("sticky", 2.1)])
def test_mpca_is_no_straw_man(scores, suite, most):
    assert scores["mpca", suite].rms_mrad < most
    assert scores["mpca", suite].jitter_mrad < 12


@pytest.mark.parametrize("suite", ["drift", "load"])
def test_each_controller_improves_on_the_last(scores, suite):
    for searching in ("solve", "mpc", "mpca"):
        names = ["direct", "inv", "pi", searching, "mpc+ekf"]
        errors = [scores[name, suite].rms_mrad for name in names]
        assert errors == sorted(errors, reverse=True)
    assert scores["mpc+oracle", suite].summary()["estimate_rms_mrad"] < 0.01


def test_holds_do_not_chatter(scores):
    assert max(each.hold_reversals_per_s for each in scores.values()) <= 0.3

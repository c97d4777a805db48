import json

import numpy as np
import pytest

import subtick
from subtick.arm.constants import as_records
from subtick.envs.draws import Draws
from subtick.envs.effects import EFFECTS


@pytest.fixture(scope="module")
def found():
    """An exact arm, whose only large trouble is its payload."""
    controllers = {"mpca": "mpca", "zero": lambda observation: np.zeros(5)}
    return subtick.budget(controllers, subtick.Suite("nominal", payload=0.4), 4)


def test_the_budget_blames_the_effect_that_was_put_in(found):
    rows = found.table.query("controller == 'mpca'").set_index("change")
    effects = rows.filter(like="without", axis=0)
    assert list(effects.index.str[8:]) == [
        "payload",
        "any surprise",
        "rounded readings",
        "all ticks",
    ]
    assert effects.worth.idxmax() == "without payload"
    assert rows.worth["true load"] > 0.3 > abs(rows.worth["true constants"])
    plain = subtick.evaluate("mpca", "nominal", 4, engine="fast").table.rms_mrad[0]
    assert rows.rms_mrad["without payload"] == pytest.approx(plain)
    assert rows.worth["without payload"] == pytest.approx(1 - plain / rows.rms_mrad["as it is"])
    assert rows.eval("worth_low <= worth <= worth_high").all()


def test_a_policy_is_handed_no_truth_and_the_chart_draws_the_table(found):
    assert not found.table.query("controller == 'zero'").change.str.contains("tru").any()
    bars = [bar.get_width() for bar in found.plot().axes[0].patches]
    assert bars == pytest.approx(100 * found.table.query("controller == 'mpca'").worth[1:])


@pytest.mark.parametrize("name", EFFECTS)
def test_taking_an_effect_away_leaves_the_paths_and_the_controller_is_told(name):
    suite = subtick.Suite("chunks", disturbance=lambda *_: 0, noise=0.001, preview=0.1)
    whole, less = (s.draw(Draws.of("test", 0, range(4)), 30) for s in (suite, suite.without(name)))
    assert (EFFECTS[name].is_in(whole), EFFECTS[name].is_in(less)) == (True, False)
    assert np.array_equal(whole.targets, less.targets)
    assert np.array_equal(whole.servos["kp"], less.servos["kp"]) == (
        name not in ("spread", "any surprise")
    )
    assert (less.nominal == as_records(suite.without(name).nominal())).all()


def test_the_command_prints_and_saves_the_budget(cli, tmp_path):
    options = "--controllers", "pi", "--suite", "nominal", "--episodes", 2, "--out", tmp_path
    status, output, _ = cli("budget", *options)
    assert (status, "without all ticks" in output) == (0, True)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".csv", ".json", ".png"]
    assert json.loads((tmp_path / "budget.json").read_text())["results"][0]["change"] == "as it is"


@pytest.mark.parametrize(
    ("option", "value"), [("--controllers", "nope"), ("--suite", "nope"), ("--episodes", 10**9)]
)
def test_bad_input_exits_2_with_one_message(cli, option, value):
    status, output, message = cli("budget", option, value)
    assert (status, output, message.count("\n"), str(value) in message) == (2, "", 1, True)

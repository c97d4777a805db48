import json
from dataclasses import replace

import numpy as np

import subtick
from subtick.arm.constants import as_records
from subtick.baselines.planners.mpc import Mpc
from subtick.baselines.tuning import REPLAY, SHIPPED, Tuned
from subtick.controllers import Recipe
from subtick.envs.draws import Draws
from subtick.envs.suites import SUITES
from subtick.train.objective import Objective

LEADING = """
import typing, subtick
class Lead(subtick.Planner):
    class Settings(typing.NamedTuple):
        lead_s: float = 0.03
    def plan(self, estimate):
        now = self.model.course[..., 0]
        return now["target"] + self.settings.lead_s * now["speed"]
"""


def test_tuning_improves_a_controller_and_its_file_is_used(cli, tmp_path):
    file = tmp_path / "pi.toml"
    how = "--episodes", 8, "--suites", "drift"
    assert cli("tune", "pi+alphabeta", "--trials", 25, *how, "--out", file)[0] == 0
    bench = "bench", "--controllers", "pi+alphabeta", *how, "--json"
    before, after = (json.loads(cli(*bench, *more)[1]) for more in ((), ("--settings", file)))
    assert after["results"][0]["rms_mrad"] < 0.8 * before["results"][0]["rms_mrad"]
    assert "not among mpca" in cli("bench", "--controllers", "mpca", "--settings", file)[2]
    assert "exists" in cli("tune", "pi", "--out", file)[2]


def test_tuning_in_python_can_leave_the_observer_alone(tmp_path):
    tuned = subtick.tune("pi+w_hat", suites="drift", trials=9, episodes=2, planner_only=True)
    tuned.write(file := str(tmp_path / "pi.toml"))
    usual, ours = (subtick.make_controller("pi+w_hat", "so101", settings=s) for s in ((), file))
    assert (tuned.trials, tuned.suites) == (9, ["drift"])
    assert ours.observer.settings == usual.observer.settings
    assert ours.planner.settings != usual.planner.settings


def test_a_planner_that_hunts_in_a_hold_is_judged_worse_on_the_real_servo_too():
    class Restless(Mpc):
        def plan(self, estimate):
            return self.search(estimate.w)

    objective = Objective([SUITES["lerobot"]], "lerobot", 30, Draws.of("train", 0, np.arange(8)))
    recipe, constants = Recipe.of("mpc+ekf"), as_records("lerobot")
    recipes = recipe, replace(recipe, planner=Restless)
    quiet, restless = (objective(each.controller(constants, 1 / 30)) for each in recipes)
    assert restless.cost - np.log(restless.rms_mrad) > quiet.cost - np.log(quiet.rms_mrad) + 0.1


def test_what_cannot_be_tuned_is_refused(cli):
    assert "different constants" in cli("tune", "--suites", "drift,sticky")[2]
    assert "no settings" in cli("tune", "direct")[2]


def test_a_networks_planner_can_be_tuned_and_the_file_is_used(cli, tmp_path):
    file, how = tmp_path / "learned.toml", ("--episodes", 2, "--suites", "load")
    assert cli("tune", "learned", "--trials", 2, *how, "--out", file)[0] == 0
    tuned = Tuned.read(file)
    tuned.planner_settings["smoothness"] = 0.123
    tuned.write(file)
    assert subtick.make_controller("learned", settings=file).planner.settings.smoothness == 0.123


def test_a_setting_without_a_range_is_tuned_too(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "leading.py").write_text(LEADING)
    how = "--suites", "nominal", "--episodes", 4, "--trials", 15, "--json"
    assert json.loads(cli("tune", "leading:Lead", *how)[1])["planner_settings"]["lead_s"] > 0.04


def test_each_shipped_tuning_is_long_enough_and_is_the_one_used():
    tunings = [Tuned.read(path) for path in SHIPPED.glob("*.toml")]
    assert min(tuned.trials for tuned in tunings) >= 200
    assert {t.observer for t in tunings if t.planner == REPLAY} == {"kalman", "ekf"}
    for tuned in tunings:
        recipe = Recipe.of("+".join(tuned.names))
        controller = recipe.controller(as_records(tuned.constants), 1 / tuned.rate_hz)
        controller.step([0] * 5, [[0] * 5])
        assert tuned.observer_settings.items() <= controller.observer.settings._asdict().items()
        assert tuned.planner_settings.items() <= controller.planner.settings._asdict().items()

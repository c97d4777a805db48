import json

from subtick import make_controller
from subtick.baselines.tuning import REPLAY, SHIPPED, Tuned
from subtick.controllers import make_replayer


def test_tuning_improves_a_controller_and_its_file_is_used(cli, tmp_path):
    file = tmp_path / "pi.toml"
    assert cli("tune", "pi", "--trials", 25, "--episodes", 8, "--rate", 50, "--out", file)[0] == 0
    bench = "bench", "--controllers", "pi", "--episodes", 8, "--rate", 50, "--json"
    before, after = (json.loads(cli(*bench, *more)[1]) for more in ((), ("--settings", file)))
    assert after["results"][0]["rms_mrad"] < 0.8 * before["results"][0]["rms_mrad"]
    assert "not among mpca" in cli("bench", "--controllers", "mpca", "--settings", file)[2]
    assert "exists" in cli("tune", "pi", "--out", file)[2]


def test_what_cannot_be_tuned_is_refused(cli):
    assert "different constants" in cli("tune", "--suites", "drift,sticky")[2]
    assert "no settings" in cli("tune", "direct")[2]
    assert "subtick train" in cli("tune", "learned")[2]


def test_each_shipped_tuning_is_long_enough_and_is_the_one_used():
    tunings = [Tuned.read(path) for path in SHIPPED.glob("*.toml")]
    assert min(tuned.trials for tuned in tunings) >= 200
    assert {t.observer for t in tunings if t.planner == REPLAY} == {"kalman", "ekf"}
    for tuned in tunings:
        if tuned.planner == REPLAY:
            controller = make_replayer(tuned.observer, tuned.constants, tuned.rate_hz)
        else:
            name = f"{tuned.planner}+{tuned.observer}"
            controller = make_controller(name, tuned.constants, tuned.rate_hz)
        controller.step([0] * 5, [[0] * 5])
        assert tuned.observer_settings.items() <= controller.observer.settings._asdict().items()
        assert tuned.planner_settings.items() <= controller.planner.settings._asdict().items()

import json
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from subtick import InputError
from subtick.learned.checkpoint import Checkpoint
from subtick.learned.tensor_file import read_tensors
from subtick.train.config import Config
from subtick.train.loop import DivergedError, train
from subtick.train.run_folder import FORMAT_VERSION
from subtick.train.soap import Soap
from subtick.train.trainer import design_for

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.usefixtures("quick_validation")
SMALL = {"arms": 4, "constants": "so101", "network_args": {"width": 16}}


def test_a_short_run_learns_and_logs(cli, tmp_path):
    assert cli("train", "--updates", 150, "--constants", "so101", "--out", tmp_path)[0] == 0
    events = EventAccumulator(str(tmp_path)).Reload()
    ours, mpca = (events.Scalars(f"validation/rms_mrad{end}") for end in ("", "_mpca"))
    assert min(event.value for event in ours) < min(0.9 * ours[0].value, mpca[0].value / 1.5)
    wanted = {"loss/total", "train/arm_steps_per_s", "validation_load/jitter_mrad"}
    assert wanted | {"validation_load/saturated_share"} <= set(events.Tags()["scalars"])
    assert events.Tags()["images"] == ["validation/tracking"]
    assert events.PluginTagToContent("hparams")
    assert not any(path.is_dir() for path in tmp_path.iterdir())
    best = Checkpoint.find(str(tmp_path)).training["validation"]["rms_mrad"]
    assert best == pytest.approx(min(event.value for event in ours))
    versions = json.loads((tmp_path / "run.json").read_text())["versions"]
    assert torch.__version__.startswith(versions["torch"])


@pytest.mark.parametrize("algo", ["closed_loop", "end_to_end"])
def test_a_resumed_run_ends_like_an_unbroken_one(cli, tmp_path, algo):
    def interrupt(progress):
        if progress.update == 15:
            raise KeyboardInterrupt

    config = Config(algo=algo, updates=20, validate_every=10, rates_hz=[30, 60], **SMALL)
    train(config, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path / "broken", show=interrupt)
    assert "--resume" in cli("train", "--out", tmp_path / "broken")[2]
    assert "no run to resume" in cli("train", "--resume", "--out", tmp_path / "brokem")[2]
    assert "another seed" in cli("train", "--resume", "--seed", 1, "--out", tmp_path / "broken")[2]
    assert cli("train", "--resume", "--out", tmp_path / "broken")[0] == 0
    for name in ("resume.safetensors", "observer.safetensors"):
        whole, broken = (
            read_tensors(tmp_path / run / name, FORMAT_VERSION)[1] for run in ("whole", "broken")
        )
        torch.testing.assert_close(whole, broken, rtol=0, atol=0)


def test_an_untrained_network_is_shown_within_a_tenth_of_its_filter(cli, tmp_path):
    (tmp_path / "c.toml").write_text('learning_rate = 1e-9\narms = 2\nsuites = ["load"]')
    log = cli("train", "--config", tmp_path / "c.toml", "--updates", 1, "--out", tmp_path / "run")[
        2
    ]
    gains = re.search(r"([\d.]+) times below mpc\+ekf and ([\d.]+) times below mpca", log)
    assert 0.9 < float(gains[1]) < 1.1 < 1.2 < float(gains[2])
    events = EventAccumulator(str(tmp_path / "run")).Reload()
    first = events.Scalars("validation/times_below_filter")[0].value
    assert first == pytest.approx(float(gains[1]), abs=0.006)


@pytest.mark.parametrize("algo", ["closed_loop", "end_to_end"])
def test_a_config_may_leave_features_out(tmp_path, algo):
    how = {"algo": algo, "suites": ["lerobot"], "updates": 1, "arms": 2}
    train(Config(features=["-*speed*", "-dt", "speed_error"], **how), tmp_path)
    names = Checkpoint.find(str(tmp_path)).design.features
    assert [name for name in names if "speed" in name or name == "dt"] == ["speed_error"]
    assert len(names) > 50
    assert design_for(Config(features=["sag", "err?r"], **how)).features == ["error", "sag"]
    for patterns, cause in (["-inovation"], "unknown feature 'inovation'"), (["-*"], "nothing"):
        with pytest.raises(InputError, match=cause):
            design_for(Config(features=patterns, **how))


def test_a_diverged_run_says_why_and_keeps_its_best(tmp_path):
    with pytest.raises(DivergedError, match=r"diverged at update \d+.*learning_rate"):
        train(Config(updates=100, learning_rate=1e6, **SMALL), tmp_path)
    assert Checkpoint.find(str(tmp_path)).training["validation"]["rms_mrad"] < 1.5


@pytest.mark.parametrize("name", ["my_observer:Tiny", "linear:Linear", "learned_gain:LearnedGain"])
def test_an_example_trains_and_is_scored_by_its_name(cli, tmp_path, monkeypatch, name):
    shutil.copy(EXAMPLES / f"{name.split(':')[0]}.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    bench = "bench", f"--controllers=mpca,mpc+{name}", "--episodes=8", "--suites=drift", "--json"
    assert "train one with" in cli(*bench)[2]
    Path("c.toml").write_text('updates = 9999\nconstants = "so101"\narms = 8')
    assert (
        cli("train", "--config", "c.toml", "--network", name, "--updates", 20, "--out", "runs/a")[0]
        == 0
    )
    assert json.loads(cli(*bench)[1])["results"][1]["ratio"] > 1.1
    last = Checkpoint.find(f"{name}@runs/a/resume.safetensors").network
    first = Checkpoint.find(f"{name}@runs/a").design.build_network()
    assert all(each.any() for each in last.parameters())
    assert not all(each.any() for each in first.parameters())


def test_a_newcomers_mistakes_are_named_and_block_nothing(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = (EXAMPLES / "linear.py").read_text()
    Path("oops.py").write_text(source.replace("(features), state", "(features)"))
    Path("mended.py").write_text(source)
    train = "train", "--updates", 1, "--constants", "so101", "--out", "run", "--network"
    assert "without .py" in cli(*train, "oops.py:Linear")[2]
    assert "(outputs, state)" in cli(*train, "oops:Linear")[2]
    assert cli(*train, "mended:Linear")[0] == 0
    assert "mpc+mended:Linear" in cli("bench", "--controllers", "mended:Linear")[2]


def test_a_folder_with_another_tools_files_is_left_alone(cli, tmp_path):
    for name in ("run.json", "config.toml"):
        (tmp_path / name).write_text('{"theirs": 1}')
    status, _, message = cli("train", "--out", tmp_path, "--updates", 1)
    assert (status, "is not empty" in message) == (2, True)
    assert {path.read_text() for path in tmp_path.iterdir()} == {'{"theirs": 1}'}


def test_fine_tuning_that_does_not_help_says_so_and_keeps_its_last_weights(cli, tmp_path):
    (tmp_path / "c.toml").write_text('learning_rate = 0.3\narms = 4\nsuites = ["load"]')
    how = "--config", tmp_path / "c.toml", "--updates", 5, "--out", tmp_path / "run"
    status, output, _ = cli("train", "--start-from", "hybrid", *how)
    assert (status, "did not improve" in output, "times below" in output) == (0, True, False)
    shipped, best, last = (
        Checkpoint.find(str(name)).network.decode.weight
        for name in ("hybrid", tmp_path / "run", tmp_path / "run" / "resume.safetensors")
    )
    assert torch.equal(best, shipped)
    assert not torch.equal(last, shipped)


def test_a_run_may_keep_its_last_weights_though_they_score_worse(tmp_path):
    how = {"learning_rate": 0.3, "arms": 4, "suites": ["load"], "updates": 5}
    progress = train(Config.load(start_from="hybrid", keep="last", **how), tmp_path)
    kept, last = (Checkpoint.find(str(tmp_path / name)) for name in ("", "resume.safetensors"))
    assert progress.best_update == 5
    assert torch.equal(kept.network.decode.weight, last.network.decode.weight)


def test_a_network_too_large_for_memory_is_refused(tmp_path):
    with pytest.raises(InputError, match="limit"):
        train(Config(network_args={"width": 1_000_000}), tmp_path)


def test_compiling_does_not_draw_from_trainings_random_numbers(tmp_path):
    """numba draws from Python's generator when it writes its cache."""

    def disturb(progress):
        random.random(), np.random.random(), torch.rand(1)  # noqa: NPY002

    for name, show in ("calm", lambda progress: None), ("disturbed", disturb):
        train(Config(updates=4, suites=["load"], **SMALL), tmp_path / name, show=show)
    calm, disturbed = (
        read_tensors(tmp_path / run / "resume.safetensors", FORMAT_VERSION)[1]
        for run in ("calm", "disturbed")
    )
    torch.testing.assert_close(calm, disturbed, rtol=0, atol=0)


def test_a_classical_observer_and_a_planner_plug_in(cli, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    names = "direct,classical:Lead,inv,inv+classical:Smooth"
    output = cli("bench", "--controllers", names, "--suites", "load", "--episodes", 8, "--json")[1]
    direct, lead, inv, smooth = (row["rms_mrad"] for row in json.loads(output)["results"])
    assert direct > lead > inv > smooth


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("updats = 5", "updats"),
        ("rates_hz = [500]", "rates_hz"),
        ("version = 99", "upgrade"),
        ('algo = "end_to_end"\nplanner_settings = { damping = 1 }', "trains a planner"),
        ("arms = 4096\nwindow = 150", "limit"),
    ],
)
def test_a_bad_config_names_the_cause(tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        Config.load(tmp_path / "c.toml")


def test_soap_is_far_ahead_of_adam_on_an_ill_conditioned_problem():
    torch.manual_seed(0)
    inputs = torch.randn(200, 6) @ torch.diag(torch.logspace(0, -2, 6)) @ torch.randn(6, 6).svd().U
    truth, weights = torch.randn(3, 6), [torch.zeros(3, 6, requires_grad=True) for _ in range(2)]
    soap, adam = Soap(weights[:1], lr=0), torch.optim.Adam(weights[1:])
    for update in range(500):
        losses = [(inputs @ (weight - truth).T).square().mean() for weight in weights]
        sum(losses).backward()
        for optimiser in soap, adam:
            optimiser.param_groups[0]["lr"] = 0.03 * (1 - update / 500)
            optimiser.step(), optimiser.zero_grad()
    assert losses[0] < losses[1] / 3

from pathlib import Path

import cloudpickle
import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import torch

from subtick import InputError, make_controller
from subtick.arm.constants import as_records
from subtick.files import read_toml
from subtick.learned.checkpoint import SHIPPED, Checkpoint
from subtick.learned.tensor_file import read_tensors, write_tensors
from subtick.train.config import Config

RECIPES = Path(__file__).parents[2] / "recipes"
HYBRID = SHIPPED / "hybrid.safetensors"


def edited(path, **changes):
    header, weights = read_tensors(HYBRID, 2)
    header["version"] = changes.pop("version", 2)
    header["design"] |= changes
    write_tensors(path, weights, header)
    return path


def test_a_round_trip_keeps_everything(tmp_path):
    before = Checkpoint.load(HYBRID)
    before.save(tmp_path / "observer.safetensors")
    after = Checkpoint.find(str(tmp_path))
    assert (after.design, after.training) == (before.design, before.training)
    torch.testing.assert_close(
        after.network.state_dict(), before.network.state_dict(), rtol=0, atol=0
    )
    assert {"config", "versions", "validation"} <= set(after.training)


@pytest.mark.parametrize("name", ["gru", "hybrid", "neural"])
def test_the_shipped_weights_come_from_their_recipes(name):
    shipped, recipe = Checkpoint.find(name), Config(**read_toml(RECIPES / f"{name}.toml"))
    assert Config(**shipped.training["config"]) == recipe
    assert shipped.design.rates_hz == recipe.rates_hz
    assert all(map(shipped.design.serves, (20, 30, 50, 60, 100, 120)))


def test_a_controller_takes_its_settings_from_the_checkpoint(tmp_path):
    own = {"planner_settings": {"smoothness": 0.123}, "filter_settings": {"fast_s": 0.456}}
    controller = make_controller(f"mpc+{edited(tmp_path / 'a.safetensors', **own)}")
    controller.step([0] * 5, [[0] * 5])
    assert controller.planner.settings.smoothness == 0.123
    assert controller.observer.inner.settings.fast_s == 0.456


def test_a_class_is_imported_only_when_the_user_names_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "theirs.py").write_text(
        "open('ran', 'w').close()\nfrom subtick.learned.networks import Recurrent as Net\n"
    )
    edited(tmp_path / "a.safetensors", network="theirs:Net")
    with pytest.raises(InputError, match="only if you name"):
        make_controller("mpc+a.safetensors")
    assert not (tmp_path / "ran").exists()
    make_controller("mpc+theirs:Net@a.safetensors")
    assert (tmp_path / "ran").exists()


def test_a_subclass_takes_the_shipped_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kin.py").write_text(
        "from subtick.learned.networks import Recurrent\nclass Net(Recurrent): pass\n"
    )
    network = make_controller("mpc+kin:Net@hybrid").observer.network
    assert type(network).__name__ == "Net"
    assert torch.equal(network.decode.weight, Checkpoint.load(HYBRID).network.decode.weight)
    with pytest.raises(InputError, match="no checkpoint at hybird"):
        make_controller("mpc+kin:Net@hybird")


def test_settings_may_be_given_by_name():
    usual = make_controller("mpc+ekf")
    ours = make_controller("mpc+ekf", settings={"smoothness": 0.123, "fast_s": 0.456})
    assert ours.planner.settings == usual.planner.settings._replace(smoothness=0.123)
    assert ours.observer.settings == usual.observer.settings._replace(fast_s=0.456)
    for bad in {"smoothnes": 1}, {"smoothness": "high"}, {"fast_s": 1}:
        with pytest.raises(InputError, match="setting"):
            make_controller("learned", settings=bad)


@pytest.mark.parametrize("name", ["learned", "neural"])
def test_a_pickled_controller_goes_on_as_the_original_does(name):
    def goals(controller):
        return [controller.step([k] * 5, [[0.004 * k] * 5]).tolist() for k in range(8)]

    ours = make_controller(name)
    first = goals(ours)
    copy = cloudpickle.loads(cloudpickle.dumps(ours))
    assert goals(copy) == goals(ours) != first
    assert goals(copy.remade(as_records("lerobot"), 1 / 60)) == goals(
        make_controller(name, rate_hz=60)
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_bytes(HYBRID.read_bytes()[:-100]), "cut short"),
        (lambda path: torch.save({"a": torch.zeros(1)}, path), "not a subtick checkpoint"),
        (lambda path: safetensors.torch.save_file({"a": torch.zeros(1)}, path), "not a subtick"),
        (lambda path: edited(path, version=99), "upgrade"),
        (lambda path: edited(path, filter="os:system"), "filter"),
        (lambda path: edited(path, network_args={"width": 10**6}), "limit"),
        (lambda path: edited(path, network_args={"width": 8}), "do not fit"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, spoil, cause):
    spoil(tmp_path / "a.safetensors")
    with pytest.raises(InputError, match=cause):
        make_controller(f"mpc+{tmp_path / 'a.safetensors'}")


def test_a_checkpoint_takes_the_features_and_gives_the_outputs_that_it_names(tmp_path):
    design = Checkpoint.find("hybrid").design
    order = [*range(40), *reversed(range(50, len(design.features)))]
    features = [design.features[index] for index in order]
    design = design.model_copy(update={"features": features, "outputs": ["w"]})
    network = design.build_network()
    network.decode.bias.data[:], seen = 2.0, []
    network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].clone()))
    ours = design.controller(network.eval(), as_records("lerobot"), 1 / 30)
    whole = make_controller(f"mpc+{HYBRID}")
    whole.observer.network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    for controller in ours, whole:
        controller.reset()
        controller.step(np.zeros((2, 5)), np.full((2, 1, 5), 0.01))
    assert torch.equal(seen[0], seen[1][..., order])
    extra = ours.estimate.w - ours.observer.inner.w
    assert extra == pytest.approx(0.003 * np.sinh(4 * np.tanh(2 / 4)))


@pytest.mark.parametrize("name", ["hybrid", "neural"])
def test_onnx_runtime_gives_the_networks_outputs_at_every_rate(cli, tmp_path, name):
    file = tmp_path / "observer.onnx"
    assert cli("export", name, "--out", file)[0] == 0
    assert b"networks.py" not in file.read_bytes()
    session, checkpoint, calls = onnxruntime.InferenceSession(file), Checkpoint.find(name), []
    checkpoint.network.register_forward_hook(lambda *call: calls.append(call))
    for rate_hz, arms in (20, 2), (30, 3), (60, 2), (120, 4):
        made = checkpoint.design.controller(checkpoint.network, as_records("lerobot"), 1 / rate_hz)
        calls.clear()
        for k in range(5):
            made.step(np.full((arms, 5), k), np.full((arms, 1, 5), 0.004 * k))
        state = np.zeros_like(calls[0][2][1])
        for _, (features, _), (outputs, _) in calls:
            theirs, state = session.run(None, {"features": features.numpy(), "state_0": state})
            assert theirs == pytest.approx(outputs.numpy(), abs=1e-4)


def test_an_export_replaces_no_other_file(cli, tmp_path):
    (tmp_path / "mine.onnx").write_text("mine")
    assert "not an earlier output" in cli("export", "gru", "--out", tmp_path / "mine.onnx")[2]

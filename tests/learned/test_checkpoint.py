from pathlib import Path

import pytest
import safetensors.torch
import torch

from subtick import InputError, make_controller
from subtick.learned.checkpoint import SHIPPED, Checkpoint
from subtick.learned.tensor_file import read_tensors, write_tensors
from subtick.train.config import Config

RECIPES = Path(__file__).parents[2] / "recipes"
HYBRID = SHIPPED / "hybrid.safetensors"


def edited(path, **changes):
    header, weights = read_tensors(HYBRID, 1)
    header["version"] = changes.pop("version", 1)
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


@pytest.mark.parametrize("name", ["gru", "hybrid"])
def test_the_shipped_weights_come_from_their_recipes(name):
    shipped, recipe = Checkpoint.find(name), Config.load(RECIPES / f"{name}.toml")
    assert Config(**shipped.training["config"]) == recipe
    assert shipped.design.rates_hz == recipe.rates_hz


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


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_bytes(HYBRID.read_bytes()[:-100]), "cut short"),
        (lambda path: torch.save({"a": torch.zeros(1)}, path), "not a subtick checkpoint"),
        (lambda path: safetensors.torch.save_file({"a": torch.zeros(1)}, path), "not a subtick"),
        (lambda path: edited(path, version=2), "upgrade"),
        (lambda path: edited(path, filter="os:system"), "filter"),
        (lambda path: edited(path, network_args={"width": 10**6}), "do not fit"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, spoil, cause):
    spoil(tmp_path / "a.safetensors")
    with pytest.raises(InputError, match=cause):
        make_controller(f"mpc+{tmp_path / 'a.safetensors'}")

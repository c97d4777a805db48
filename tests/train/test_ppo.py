import json

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from subtick import InputError
from subtick.learned.tensor_file import read_tensors
from subtick.train.config import Config
from subtick.train.loop import DivergedError, train
from subtick.train.run_folder import FORMAT_VERSION

pytestmark = pytest.mark.usefixtures("quick_validation")
SMALL = {"algo": "ppo", "arms": 2, "window": 8, "ppo": {"minibatches": 1}}


def test_a_short_run_beats_its_filter_and_is_scored_like_any_other(cli, tmp_path):
    assert cli("train", "--algo", "ppo", "--updates", 40, "--out", tmp_path)[0] == 0
    names = f"mpc+alphabeta,mpc+{tmp_path}"
    how = "--suites", "load", "--episodes", 24, "--split", "validation", "--seed", 1, "--json"
    assert json.loads(cli("bench", "--controllers", names, *how)[1])["results"][1]["ratio"] > 1.1

    tags = set(EventAccumulator(str(tmp_path)).Reload().Tags()["scalars"])
    shared = {"loss/total", "train/arm_steps_per_s", "train/learning_rate", "validation/rms_mrad"}
    assert shared | {"validation_load/jitter_mrad", "ppo/approx_kl"} <= tags
    files = {path.name for path in tmp_path.iterdir() if "tfevents" not in path.name}
    assert files == {"config.toml", "run.json", "observer.safetensors", "resume.safetensors"}


def test_a_resumed_run_ends_like_an_unbroken_one(cli, tmp_path):
    def interrupt(progress):
        if progress.update == 3:
            raise KeyboardInterrupt

    config = Config(updates=4, validate_every=2, **SMALL)
    train(config, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path / "broken", show=interrupt)
    assert cli("train", "--resume", "--out", tmp_path / "broken")[0] == 0
    whole, broken = (
        read_tensors(tmp_path / run / "resume.safetensors", FORMAT_VERSION)[1]
        for run in ("whole", "broken")
    )
    torch.testing.assert_close(whole, broken, rtol=0, atol=0)


def test_a_diverged_run_says_why(tmp_path):
    with pytest.raises(DivergedError, match=r"diverged at update \d+.*learning_rate"):
        train(Config(updates=10, learning_rate=1e12, **SMALL), tmp_path)
    assert (tmp_path / "observer.safetensors").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"ppo": {"gamma": 0.9}}, 'only with algo = "ppo"'),
        ({"algo": "ppo", "network": "recurrent"}, "actor"),
        ({"algo": "ppo", "rates_hz": [30, 60]}, "one rate"),
        ({"algo": "sac"}, "algo"),
    ],
)
def test_a_config_that_ppo_cannot_follow_is_refused(flags, cause):
    with pytest.raises(InputError, match=cause):
        Config.load(**flags)

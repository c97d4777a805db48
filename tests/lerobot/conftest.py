"""Arms, calibrations and a policy for LeRobot's commands. Nothing here reaches the network."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parent))

from feetech_servos import Servos, write_calibrations

from subtick.hardware.simulated_arm import REST
from subtick.sysid.excitation import CENTRE

_CACHES = tempfile.TemporaryDirectory()
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HOME": _CACHES.name}


@pytest.fixture
def make_servos():
    made = []
    yield lambda **options: made.append(Servos(**options)) or made[-1]
    for servos in made:
        servos.close()


@pytest.fixture
def servos(make_servos):
    return make_servos()


@pytest.fixture
def calibrations(tmp_path):
    return write_calibrations(tmp_path / "calibration")


@pytest.fixture
def make_leader(make_servos):
    """A hand that lifts the arm from its rest once `follower` gets goals, and then waves."""

    def make(follower, size=0.3):
        began = []

        def hand(now):
            began[:] = began if began and len(follower.goals) > 30 else [now]
            since = now - began[0]
            raised = np.sin(min(since / 3, 1) * np.pi / 2) ** 2
            return REST + raised * (CENTRE - REST + size * np.sin(since * np.linspace(1, 2.2, 5)))

        return make_servos(hand=hand)

    return make


@pytest.fixture
def make_policy(tmp_path):
    """The flag for a small ACT that asks for a raised pose, in chunks of 30 actions."""
    import torch
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies.act.configuration_act import ACTConfig
    from lerobot.policies.act.modeling_act import ACTPolicy
    from lerobot.policies.factory import make_pre_post_processors

    def make(arms=1):
        state, image, size = "observation.state", "observation.images.top", 6 * arms
        config = ACTConfig(
            input_features={
                state: PolicyFeature(FeatureType.STATE, (size,)),
                image: PolicyFeature(FeatureType.VISUAL, (3, 48, 64)),
            },
            output_features={"action": PolicyFeature(FeatureType.ACTION, (size,))},
            **{"chunk_size": 30, "n_action_steps": 30, "dim_model": 32, "dim_feedforward": 64},
            **{"n_encoder_layers": 1, "use_vae": False, "dropout": 0.0, "device": "cpu"},
            pretrained_backbone_weights=None,
        )
        network = ACTPolicy(config)
        for each in network.model.action_head.parameters():
            torch.nn.init.zeros_(each)
        mean = torch.tensor([*np.degrees(CENTRE), 30] * arms).float()
        spread = {"mean": mean, "std": torch.full((size,), 8.0)}
        grey = {"mean": torch.full((3, 1, 1), 0.5), "std": torch.ones(3, 1, 1)}
        processors = make_pre_post_processors(
            config, dataset_stats={state: spread, "action": spread, image: grey}
        )
        for part in (network, *processors):
            part.save_pretrained(tmp_path / "act")
        return f"--policy.path={tmp_path / 'act'}"

    return make

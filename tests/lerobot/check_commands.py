"""LeRobot's stock commands as processes, in real time, with `--robot.type=subtick`."""

import importlib.util
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from subtick import InputError
from subtick.hardware.simulated_arm import REST
from subtick.logs import read_logs
from subtick.rms import rms
from subtick.sysid.excitation import CENTRE

FAULTS = {"blind", "failed", "shook", "voltage", "heat", "overload"}
HAS_ROLLOUTS = importlib.util.find_spec("lerobot.rollout") is not None
CAMERA = "--robot.cameras={top: {type: grey, width: 64, height: 48, fps: 30}}"
QUIET = "--play_sounds=false"


@pytest.fixture
def lerobot(calibrations, tmp_path):
    """Start `lerobot-COMMAND` on a follower, with a leader too if the command takes one."""
    plugins = tmp_path / "plugins"
    (info := plugins / "lerobot_camera_grey-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: lerobot_camera_grey\nVersion: 1\n")
    environment = os.environ | {
        "HF_HOME": str(tmp_path / "hf"),
        "HF_HUB_OFFLINE": "1",
        "HF_LEROBOT_CALIBRATION": str(calibrations.parents[1]),
        "PYTHONPATH": os.pathsep.join([str(plugins), str(Path(__file__).parent)]),
        "OMP_NUM_THREADS": "1",
    }

    def start(command, follower, *options, robot="subtick", leader=None):
        arms = [f"--robot.type={robot}", f"--robot.port={follower.port}", "--robot.id=mine"]
        arms += [f"--robot.log_dir={tmp_path / 'logs'}"] * (robot == "subtick")
        arms += ["--robot.use_degrees=true"]
        follower.real_time = True
        if leader:
            leader.real_time = True
            arms += [
                "--teleop.type=so101_leader",
                f"--teleop.port={leader.port}",
                "--teleop.id=mine",
            ]
            arms += ["--teleop.use_degrees=true"]
        program = Path(sys.executable).with_name(f"lerobot-{command}")
        with (tmp_path / "output.txt").open("w") as output:
            streams = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output}
            return subprocess.Popen(
                [program, *arms, *options], env=environment, text=True, **streams
            )

    return start


@pytest.fixture
def ended_well(tmp_path):
    """Wait for a command; it must leave the arm held, with no fault. Returns its log."""

    def check(process, follower, bridged=True):
        assert process.wait(600) == 0, (tmp_path / "output.txt").read_text()[-3000:]
        process.stdin.close()
        if not bridged:
            return None
        pose = follower.arm.angle.copy()
        time.sleep(0.5)
        assert (follower.releases, follower.torque) == (0, [1] * 6)
        assert np.abs(follower.arm.angle - pose).max() < 0.01
        log = pd.read_csv(max((tmp_path / "logs").glob("*.csv")))
        assert not FAULTS & set(log.event.dropna())
        return log

    return check


@pytest.fixture
def leader(make_servos, servos):
    """A hand that lifts the arm from its rest once the follower gets goals, and then waves."""
    began = []

    def hand(now):
        began[:] = began if len(servos.goals) > 10 else [now]
        since = now - began[0]
        raised = np.sin(min(since / 3, 1) * np.pi / 2) ** 2
        return REST + raised * (CENTRE - REST + 0.3 * np.sin(since * np.linspace(1, 2.2, 5)))

    return make_servos(hand=hand)


def recording(root, seconds):
    options = {"repo_id": "me/wave", "root": root, "single_task": "wave", "num_episodes": 1}
    options |= {"episode_time_s": seconds, "push_to_hub": "false", "video": "true"}
    return [QUIET, *(f"--dataset.{name}={value}" for name, value in options.items())]


def test_teleoperation_at_60_hz_leaves_a_log_that_can_be_fitted(
    lerobot, ended_well, servos, leader, tmp_path
):
    log = ended_well(
        lerobot("teleoperate", servos, "--teleop_time_s=12", CAMERA, leader=leader), servos
    )
    assert np.median(np.diff(log.time)) == pytest.approx(1 / 60, rel=0.1)
    assert abs(servos.goals[-1][5] - 2000) <= 1  # the leader's gripper
    fit = [
        sys.executable,
        "-m",
        "subtick",
        "fit",
        tmp_path / "logs",
        "--out",
        tmp_path / "arm.toml",
    ]
    assert "Verdict: usable" in subprocess.run(fit, capture_output=True, text=True).stdout


def test_a_dataset_recorded_through_the_bridge_is_not_fitted(
    lerobot, ended_well, servos, leader, tmp_path
):
    options = recording(tmp_path / "set", 6)
    ended_well(lerobot("record", servos, *options, CAMERA, leader=leader), servos)
    assert list((tmp_path / "set" / "videos" / "observation.images.top").rglob("*.mp4"))
    with pytest.raises(InputError, match="recorded through subtick's bridge"):
        read_logs(tmp_path / "set")


def test_a_replay_with_200_g_stays_close_to_the_recording(
    lerobot, ended_well, make_servos, servos, leader, tmp_path
):
    stock = {"robot": "so101_follower"}
    options = recording(tmp_path / "set", 12)
    ended_well(lerobot("record", servos, *options, leader=leader, **stock), servos, bridged=False)
    (recorded,) = read_logs(tmp_path / "set").segments
    dataset = (
        QUIET,
        "--dataset.repo_id=me/wave",
        f"--dataset.root={tmp_path / 'set'}",
        "--dataset.episode=0",
    )

    plain, bridged = make_servos(payload=0.2), make_servos(payload=0.2)
    ended_well(lerobot("replay", plain, *dataset, **stock), plain, bridged=False)
    log = ended_well(lerobot("replay", bridged, *dataset), bridged)
    frames = len(recorded.reading)
    ours = log[log.event != "stalled"].filter(like=".pos").ffill().to_numpy()[:frames]
    # In its first second, the stock robot recovers from a lunge to its servos' stale goals.
    errors = [rms((each - recorded.reading)[30:]) for each in (plain.angles[-frames:], ours)]
    print(f"From the recording: stock {errors[0] * 1e3:.1f} mrad, subtick {errors[1] * 1e3:.1f}")
    assert errors[1] < errors[0] / 3


@pytest.fixture
def policy(tmp_path):
    """A small ACT, trained for a moment to sway the pan about a raised pose."""
    import torch
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies.act.configuration_act import ACTConfig
    from lerobot.policies.act.modeling_act import ACTPolicy
    from lerobot.policies.factory import make_pre_post_processors

    state, image = "observation.state", "observation.images.top"
    inputs = {
        state: PolicyFeature(FeatureType.STATE, (6,)),
        image: PolicyFeature(FeatureType.VISUAL, (3, 48, 64)),
    }
    config = ACTConfig(
        input_features=inputs,
        output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
        **{"chunk_size": 30, "n_action_steps": 30, "dim_model": 32, "dim_feedforward": 64},
        **{"n_encoder_layers": 1, "use_vae": False, "dropout": 0.0, "device": "cpu"},
        pretrained_backbone_weights=None,
    )
    torch.manual_seed(0)
    network = ACTPolicy(config)
    sway = torch.zeros(1, 30, 6)
    sway[..., 0] = -torch.cos(torch.arange(30) * torch.pi / 15)
    network.model.backbone.requires_grad_(False)
    optimiser = torch.optim.Adam(network.parameters(), 0.001)
    for _ in range(400):
        batch = {state: 2 * torch.randn(1, 6), image: torch.zeros(1, 3, 48, 64), "action": sway}
        optimiser.zero_grad()
        network(batch | {"action_is_pad": torch.zeros(1, 30, dtype=bool)})[0].backward()
        optimiser.step()
    spread = {"mean": torch.tensor([*np.degrees(CENTRE), 30]).float(), "std": torch.full((6,), 8.0)}
    grey = {"mean": torch.full((3, 1, 1), 0.5), "std": torch.ones(3, 1, 1)}
    processors = make_pre_post_processors(
        config, dataset_stats={state: spread, "action": spread, image: grey}
    )
    for part in (network, *processors):
        part.save_pretrained(tmp_path / "act")
    return f"--policy.path={tmp_path / 'act'}"


@pytest.mark.skipif(not HAS_ROLLOUTS, reason="LeRobot 0.4 runs a policy through lerobot-record")
@pytest.mark.parametrize("multiplier", [1, 2])
def test_a_rollout_with_a_pause_gets_the_chunk_as_its_preview(
    lerobot, ended_well, servos, policy, tmp_path, multiplier
):
    options = (
        "--strategy.type=subtick",
        "--robot.follow=target",
        "--interactive=true",
        "--duration=6",
    )
    more = f"--interpolation_multiplier={multiplier}", "--task=sway", QUIET
    process = lerobot("rollout", servos, policy, CAMERA, *options, *more)

    def wait_for(words, times):
        while process.poll() is None and (tmp_path / "output.txt").read_text().count(words) < times:
            time.sleep(0.1)

    wait_for("/start", 1)
    for segment in (1, 2):
        print("/start", file=process.stdin, flush=True)
        wait_for("/start to run again", segment)
        time.sleep(0.5)
        pose = servos.arm.angle.copy()
        time.sleep(1)
        assert np.abs(servos.arm.angle - pose).max() < 0.01
        assert np.abs(pose - CENTRE).max() < 0.25
    print("/stop", file=process.stdin, flush=True)
    log = ended_well(process, servos)
    swaying = log[log.time.between(3.5, 5.5) & log.event.isna()]
    error = swaying["shoulder_pan.pos"] - swaying["shoulder_pan.target"]
    # One action at a time, the pan would trail this sway of 0.6 rad/s RMS by 25 mrad or more.
    assert swaying["shoulder_pan.target"].std() > 0.07
    assert np.median(np.abs(error)) < 0.015


@pytest.mark.skipif(HAS_ROLLOUTS, reason="a later LeRobot has lerobot-rollout for this")
def test_lerobot_record_runs_a_policy(lerobot, ended_well, servos, policy, tmp_path):
    options = [each.replace("me/wave", "me/eval_wave") for each in recording(tmp_path / "set", 6)]
    ended_well(lerobot("record", servos, policy, CAMERA, *options), servos)
    assert np.abs(servos.arm.angle - CENTRE).max() < 0.25

"""LeRobot's commands in this process and in simulated time, where accuracy has firm bounds."""

import importlib
import json
import sys
import time
from types import SimpleNamespace

import lerobot_camera_grey  # noqa: F401, which registers the camera
import numpy as np
import pandas as pd
import pytest
import torch
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.processor import UnnormalizerProcessorStep
from lerobot.robots.so_follower import SOFollower
from lerobot_flags import FAULTS, HAS_ROLLOUTS, HOLDING, QUIET, arms, camera, recording, replaying
from lerobot_robot_subtick.arm import Arm

from subtick.arm.units import JOINT_NAMES
from subtick.rms import rms

TARGET = "--robot.follow=target"
needs_rollouts = pytest.mark.skipif(not HAS_ROLLOUTS, reason="LeRobot 0.4 has no lerobot-rollout")


@pytest.fixture
def lerobot(monkeypatch, calibrations, tmp_path):
    """Run `lerobot-COMMAND` on one follower or a pair. Returns the time and the true angles of each
    of its ticks, on the last follower."""

    def run(command, followers, *flags, robot="subtick", leader=None):
        script = importlib.import_module(f"lerobot.scripts.lerobot_{command}")
        own = followers if isinstance(followers, tuple) else (followers,)
        ticks = []

        def sleep(seconds):
            ticks.append(own[-1].arm.angle.copy())
            for each in filter(None, (*own, leader)):
                each.sleep(seconds)

        clock = SimpleNamespace(
            **vars(time) | {"perf_counter": own[0].perf_counter, "sleep": sleep}
        )
        argv = [command, *arms("robot", robot, followers, calibrations), *flags]
        argv += [f"--robot.log_dir={tmp_path / 'logs'}"] * ("subtick" in robot)
        argv += arms("teleop", "so101_leader", leader, calibrations) if leader else []
        by_port = {each.port: each for each in own}
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", argv)
            patch.setattr(SOFollower, "clock", property(lambda it: by_port[it.config.port]), False)
            for name, module in list(sys.modules.items()):
                if name.startswith("lerobot.") and "precise_sleep" in vars(module):
                    patch.setattr(module, "precise_sleep", sleep)
                if name.startswith(
                    ("lerobot.scripts", "lerobot.rollout.strat", "lerobot.utils.cy")
                ):
                    patch.setattr(module, "time", clock, raising=False)
            getattr(script, command)()
        for each in own if "subtick" in robot else ():
            assert (each.releases, each.torque) == (0, HOLDING)
        return np.array(ticks)

    return run


@pytest.fixture
def last_log(tmp_path):
    def read(side=""):
        log = pd.read_csv(max((tmp_path / "logs" / side).glob("*.csv")))
        assert not FAULTS & set(log.event.dropna())
        return log

    return read


def test_teleoperation_halves_the_error_and_leaves_a_log_to_fit(
    lerobot, make_servos, make_leader, last_log, cli, tmp_path
):
    def error(*flags, **options):
        servos = make_servos()
        leader, led = make_leader(servos), []
        hand, sleep = leader.hand, leader.sleep
        leader.sleep = lambda seconds: (led.append(hand(leader.perf_counter())), sleep(seconds))
        angles = lerobot(
            "teleoperate", servos, "--teleop_time_s=12", *flags, leader=leader, **options
        )
        return rms((angles - led)[-300:])

    plain, stiff = error(robot="so101_follower"), error(TARGET, "--robot.servos=stiff")
    target = error(TARGET)
    print(f"From the hand: plain {plain:.4f} rad, target {target:.4f}, stiff {stiff:.4f}")
    assert target < 0.55 * plain
    assert stiff < plain / 3
    assert np.median(np.diff(last_log().time)) == pytest.approx(1 / 60, rel=0.03)
    log = max((tmp_path / "logs").glob("*.csv"))
    assert "Verdict: usable" in cli("fit", log, "--no-advice", "--out", tmp_path / "arm.toml")[1]


def test_a_replay_stays_as_close_to_its_recording_as_plain_and_closer_with_200_g(
    lerobot, make_servos, make_leader, servos, tmp_path
):
    stock, dataset = {"robot": "so101_follower"}, tmp_path / "set"
    recorded = lerobot(
        "record", servos, *recording(dataset, 9), leader=make_leader(servos), **stock
    )

    def distance(payload, **options):
        angles = lerobot("replay", make_servos(payload=payload), *replaying(dataset), **options)
        return rms((angles - recorded[: len(angles)])[120:])

    empty, plain, loaded = distance(0), distance(0.2, **stock), distance(0.2)
    print(f"From the recording: empty {empty:.4f} rad; with 200 g {loaded:.4f}, plain {plain:.4f}")
    assert empty < 0.003
    assert loaded < plain / 3


def test_modes_do_not_mix(lerobot, make_servos, make_leader, make_policy, tmp_path):
    dataset, servos = tmp_path / "set", make_servos()
    options = *recording(dataset, 1), camera()
    lerobot("record", servos, *options, TARGET, leader=make_leader(servos))
    for robot in ("subtick", "so101_follower"):
        with pytest.raises(ValueError, match=r"so_follower\+subtick_target"):
            lerobot(
                "record", servos, *options, "--resume=true", leader=make_leader(servos), robot=robot
            )
    lerobot("record", servos, *options, "--resume=true", TARGET, leader=make_leader(servos))
    assert json.loads((dataset / "meta" / "info.json").read_text())["total_episodes"] == 2

    untouched, policy = make_servos(), make_policy()
    trained_on = {"dataset": {"repo_id": "me/wave", "root": str(dataset)}}
    (tmp_path / "act" / "train_config.json").write_text(json.dumps(trained_on))
    with pytest.raises(ValueError, match=r"this dataset .* give --robot.follow=target"):
        lerobot("replay", untouched, *replaying(dataset))
    with pytest.raises(ValueError, match=r"training data .* give --robot.follow=target"):
        lerobot(EVALUATE, untouched, policy, camera(), *evaluating(tmp_path / "eval", 1))
    assert not any(untouched.torque)
    assert not (tmp_path / "eval").exists()
    for flag in (TARGET, "--robot.allow_other_mode=true"):
        lerobot("replay", servos, *replaying(dataset), flag)

    if HAS_ROLLOUTS:  # whose --resume does not compare the robots
        resumed = *evaluating(dataset, 1), "--resume=true", "--robot.allow_other_mode=true"
        with pytest.raises(ValueError, match=r"resume with --robot.follow=target"):
            lerobot("rollout", untouched, policy, camera(), *resumed)


EVALUATE = "rollout" if HAS_ROLLOUTS else "record"


def evaluating(root, seconds):
    if HAS_ROLLOUTS:
        return "--strategy.type=episodic", *recording(root, seconds, "rollout_sway")
    return recording(root, seconds, "eval_sway")


@pytest.fixture
def swaying(monkeypatch):
    """Makes each ACT sway the last arm's pan by 8°, once a chunk. Returns the chunks sent to it."""
    sent, send = [], Arm.send_action

    def sway(policy, batch, **_):
        chunk = torch.zeros(1, 30, policy.config.action_feature.shape[0])
        chunk[..., -6] = -torch.cos(torch.arange(30) * torch.pi / 15)
        return chunk

    def spy(arm, action):
        if not str(arm.id).endswith("left"):
            sent.append(np.atleast_2d([*action.values()] if isinstance(action, dict) else action))
        return send(arm, action)

    monkeypatch.setattr(ACTPolicy, "predict_action_chunk", sway)
    monkeypatch.setattr(ACTPolicy, "supports_rtc", lambda policy: True, raising=False)
    monkeypatch.setattr(Arm, "send_action", spy)
    return sent


def share_foreseen(sent, ahead=3):
    """Of the actions that came with a preview this long, the share whose preview came true."""
    pairs = zip(sent, sent[ahead:], strict=False)
    true = [np.allclose(a[ahead], b[0], atol=1e-3) for a, b in pairs if len(a) > ahead]
    assert len(true) > 100
    return np.mean(true)


def pan_error(log):
    swaying = log[log.time.between(3.5, 5.5)]
    assert swaying["shoulder_pan.target"].std() > 0.07
    return rms((swaying["shoulder_pan.pos"] - swaying["shoulder_pan.target"]).dropna().to_numpy())


def test_a_recording_evaluation_of_two_arms_gets_the_preview(
    lerobot, make_servos, make_policy, swaying, last_log, tmp_path
):
    pair, cameras = (make_servos(), make_servos()), camera("robot.left_arm_config")
    flags = make_policy(arms=2), cameras, TARGET, *evaluating(tmp_path / "eval", 6)
    rename = '{"observation.images.left_top": "observation.images.top"}'
    flags += (f"--{'' if HAS_ROLLOUTS else 'dataset.'}rename_map={rename}",)
    lerobot(EVALUATE, pair, *flags, robot="bi_subtick")
    info = json.loads((tmp_path / "eval" / "meta" / "info.json").read_text())
    assert (info["total_episodes"], info["robot_type"]) == (1, "bi_so_follower+subtick_target")
    assert share_foreseen(swaying) > 0.97
    print(f"The pan's error: {pan_error(last_log('right')):.4f} rad")
    assert pan_error(last_log("right")) < 0.01
    assert last_log("left")["shoulder_pan.pos"].std() < 0.01


@needs_rollouts
@pytest.mark.parametrize("multiplier", [1, 3])
def test_a_rollout_gets_the_preview(lerobot, servos, make_policy, swaying, last_log, multiplier):
    flags = f"--interpolation_multiplier={multiplier}", "--duration=6"
    lerobot("rollout", servos, make_policy(), camera(), TARGET, QUIET, *flags)
    assert share_foreseen(swaying) > 0.97
    assert len(swaying[-1]) == 1  # the way back to the start is not the policy's
    print(f"The pan's error: {pan_error(last_log()):.4f} rad")
    assert pan_error(last_log()) < 0.01


@needs_rollouts
def test_real_time_chunking_gets_the_preview(lerobot, servos, make_policy, swaying):
    flags = "--inference.type=rtc", "--inference.queue_threshold=10", "--duration=12"
    lerobot("rollout", servos, make_policy(), camera(), TARGET, QUIET, *flags)
    assert share_foreseen(swaying, ahead=1) > 0.85  # each new chunk overturns one


def test_a_postprocessor_that_keeps_state_is_not_disturbed(
    lerobot, servos, make_policy, swaying, monkeypatch, tmp_path
):
    unnormalize = UnnormalizerProcessorStep.__call__

    def climb(step, transition):
        """Adds a running sum to the roll, as for a policy whose actions are differences."""
        transition = unnormalize(step, transition)
        roll = transition["action"][..., 4]
        roll += getattr(step, "total", 0) + torch.full_like(roll, 0.1).cumsum(-1)
        step.total = getattr(step, "total", 0) + 0.1 * roll.numel()
        return transition

    monkeypatch.setattr(UnnormalizerProcessorStep, "__call__", climb)
    lerobot(EVALUATE, servos, make_policy(), camera(), *evaluating(tmp_path / "eval", 5))
    rolls = [chunk[0, JOINT_NAMES.index("wrist_roll")] for chunk in swaying[:140]]
    assert np.diff(rolls) == pytest.approx(0.1, abs=1e-3)
    assert share_foreseen(swaying) > 0.97

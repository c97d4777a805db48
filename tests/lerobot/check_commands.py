"""LeRobot's stock commands as processes, in real time, for what only they can show."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from feetech_servos import MAX_ACCELERATION, P
from lerobot_flags import FAULTS, HAS_ROLLOUTS, HOLDING, QUIET, arms, camera, recording

from subtick import InputError
from subtick.logs import read_logs
from subtick.sysid.excitation import CENTRE


@pytest.fixture
def output(tmp_path):
    return tmp_path / "output.txt"


@pytest.fixture
def lerobot(tmp_path, output):
    """Start `lerobot-COMMAND`."""
    plugins, started = tmp_path / "plugins", []
    (info := plugins / "lerobot_camera_grey-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: lerobot_camera_grey\nVersion: 1\n")
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(plugins), str(Path(__file__).parent)]),
        "OMP_NUM_THREADS": "1",
    }

    def start(command, *flags):
        program = Path(sys.executable).with_name(f"lerobot-{command}")
        flags = [*flags, f"--robot.log_dir={tmp_path / 'logs'}"]
        with output.open("w") as file:
            streams = {"stdin": subprocess.PIPE, "stdout": file, "stderr": file}
            started.append(
                subprocess.Popen([program, *flags], env=environment, text=True, **streams)
            )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def ended_well(tmp_path, output):
    """Wait for a command; it must leave the arm held, with no fault. Returns its log."""

    def check(process, follower, side=""):
        assert process.wait(600) == 0, output.read_text()[-3000:]
        time.sleep(0.3)
        pose = follower.arm.angle.copy()
        time.sleep(0.5)
        assert (follower.releases, follower.torque) == (0, HOLDING)
        assert np.abs(follower.arm.angle - pose).max() < 0.01
        log = pd.read_csv(max((tmp_path / "logs" / side).glob("*.csv")))
        assert not FAULTS & set(log.event.dropna())
        return log

    return check


def live(*servos):
    for each in servos:
        each.real_time = True
    return servos if len(servos) > 1 else servos[0]


def test_two_arms_follow_their_own_leaders_with_stiff_servos(
    lerobot, ended_well, make_servos, make_leader, calibrations
):
    followers = live(make_servos(), make_servos())
    leaders = live(make_leader(followers[0], 0.3), make_leader(followers[1], 0.0))
    process = lerobot(
        "teleoperate",
        *arms("robot", "bi_subtick", followers, calibrations),
        *arms("teleop", "bi_so_leader", leaders, calibrations),
        *("--robot.follow=target", "--robot.servos=stiff", "--teleop_time_s=7"),
        camera("robot.right_arm_config"),
    )
    for side, follower, waves in zip(("left", "right"), followers, (True, False), strict=True):
        log = ended_well(process, follower, side)
        assert np.median(np.diff(log.time)) == pytest.approx(1 / 60, rel=0.1)
        assert (log["shoulder_pan.pos"].std() > 0.05) == waves
        assert set(log.p_gain) == {32}
        assert (follower.register(P), follower.register(MAX_ACCELERATION)) == ([16] * 6, [254] * 6)
        assert abs(follower.goals[-1][5] - 2000) <= 1  # the leader's gripper


def test_a_recording_with_a_slow_camera_saves_its_episode_and_its_mode(
    lerobot, ended_well, servos, make_leader, calibrations, tmp_path
):
    process = lerobot(
        "record",
        *arms("robot", "subtick", live(servos), calibrations),
        *arms("teleop", "so101_leader", live(make_leader(servos)), calibrations),
        *recording(tmp_path / "set", 6, video=True),
        camera(more=", slow_frames: 10"),
    )
    log = ended_well(process, servos)
    info = json.loads((tmp_path / "set" / "meta" / "info.json").read_text())
    assert (info["total_episodes"], info["robot_type"]) == (1, "so_follower+subtick_demonstration")
    assert info["total_frames"] > 40  # the slow ones and more
    assert list((tmp_path / "set" / "videos" / "observation.images.top").rglob("*.mp4"))
    assert set(log["shoulder_pan.temperature"].dropna()) == {36}
    with pytest.raises(InputError, match="recorded through subtick"):
        read_logs(tmp_path / "set")


@pytest.mark.skipif(not HAS_ROLLOUTS, reason="LeRobot 0.4 runs a policy through lerobot-record")
def test_a_rollout_with_real_time_chunking_holds_in_its_pauses(
    lerobot, ended_well, servos, make_policy, calibrations, output
):
    process = lerobot(
        "rollout",
        *arms("robot", "subtick", live(servos), calibrations),
        *(make_policy(), camera(), QUIET, "--task=rise", "--interactive=true", "--duration=4"),
        *("--strategy.type=subtick", "--inference.type=rtc", "--inference.rtc.enabled=false"),
        "--inference.action_starvation_grace_s=30",
    )

    def wait_for(words, times):
        while process.poll() is None and output.read_text().count(words) < times:
            time.sleep(0.1)
        assert process.poll() is None, output.read_text()[-3000:]

    wait_for("/start", 1)
    for segment in (1, 2):
        print("/start", file=process.stdin, flush=True)
        wait_for("/start to run again", segment)
        time.sleep(0.5)
        pose = servos.arm.angle.copy()
        time.sleep(1)
        assert np.abs(servos.arm.angle - pose).max() < 0.01
    assert np.abs(pose - CENTRE).max() < 0.1
    print("/stop", file=process.stdin, flush=True)
    ended_well(process, servos)
    assert "no preview" not in output.read_text()

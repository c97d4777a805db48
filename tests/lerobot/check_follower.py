"""The bridge on LeRobot's own follower, bus and serial driver. Run by `make test-lerobot`."""

import gc
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from feetech_servos import I_GAIN, MAX_ACCELERATION, STALL_BIT, STATUS, D, P
from lerobot.robots.so_follower import (
    SO100Follower,
    SO100FollowerConfig,
    SO101Follower,
    SO101FollowerConfig,
)
from lerobot_flags import HAS_ROLLOUTS, HOLDING

import subtick
from subtick.arm.units import JOINT_NAMES, TICK
from subtick.hardware import Bridge
from subtick.logs import read_logs

KEYS = [f"{joint}.pos" for joint in JOINT_NAMES]
DT = 1 / 30


@pytest.fixture
def bridge(servos, calibrations):
    def make(name="mpca", model=(SO101Follower, SO101FollowerConfig), way=None, **options):
        config = model[1](port=servos.port, id="mine", calibration_dir=calibrations, **options)
        return Bridge(model[0](config), subtick.make_controller(name), clock=servos, **way or {})

    return make


def zero(robot):
    ranges = [robot.calibration[joint] for joint in JOINT_NAMES]
    return np.array([(each.range_min + each.range_max) // 2 for each in ranges])


def wave(steps):
    """Actions (steps, 6) that swing about the middle, in degrees or in -100..100."""
    swing = 12 * np.sin(np.arange(steps)[:, None] * DT * np.linspace(1, 2, 5))
    return np.column_stack([swing, np.full(steps, 40.0)])


def play(robot, servos, actions, steps):
    """The errors (steps, 5) of the encoders at each action, in the robot's unit."""
    errors = []
    for k in range(steps):
        observation = robot.robot.get_observation()
        errors.append([observation[key] for key in KEYS] - np.asarray(actions[k, :5]))
        robot.send_action(actions[k : k + 15])
        servos.sleep(DT)
    return np.array(errors)


@pytest.mark.parametrize(
    ("model", "degrees"),
    [((SO101Follower, SO101FollowerConfig), True), ((SO100Follower, SO100FollowerConfig), False)],
)
def test_a_chunk_is_tracked_to_about_a_tick(bridge, servos, model, degrees):
    with bridge("mpca", model, use_degrees=degrees) as robot:
        errors = play(robot, servos, torch.tensor(wave(200), dtype=torch.float32), 180)
    assert np.sqrt(np.mean(errors[120:] ** 2)) < 0.15  # a tick is about 0.09 in either unit
    assert servos.goals[-1][5] == 1600 + 0.4 * 1500


@pytest.mark.parametrize("degrees", [True, False])
def test_every_goal_arrives_as_its_tick(bridge, servos, degrees):
    with bridge("direct", use_degrees=degrees) as robot:
        low, high = robot.follower.calibration.tick_range
        goals = np.minimum(low + np.arange(4096)[:, None], high)
        servos.settle()
        servos.goals.clear()
        for goal in goals:
            robot.follower.write(goal, {})
            servos.settle()
        robot.follower.read()
        assert (np.array(servos.goals)[:, :5] == goals + zero(robot)).all()


def test_the_controller_is_told_the_goal_that_lerobot_clipped(bridge, servos):
    with bridge("mpca", max_relative_target=2.0) as robot:
        for action in wave(40):
            robot.send_action(action)
            servos.sleep(DT)
            assert (robot.last.goal + zero(robot) == servos.goals[-1][:5]).all()
        assert np.abs(robot.last.goal - robot.last.reading).max() in (22, 23)  # 2°


def test_the_torque_comes_on_at_the_present_pose_and_stays_on(bridge, servos):
    with bridge() as robot:
        play(robot, servos, wave(120), 100)
    assert len(servos.jumps) >= 6
    assert max(servos.jumps) == 0
    raised = servos.arm.angle.copy()

    robot = bridge()
    robot.connect()
    del robot
    servos.call_at(np.inf, None)  # the timer has kept the loop, and so LeRobot's robot
    gc.collect()
    servos.sleep(2)
    assert (servos.releases, servos.torque[:5]) == (0, [1] * 5)
    assert np.abs(servos.arm.angle - raised).max() < 0.04

    robot = bridge()
    robot.connect()
    robot.disconnect(release=True)
    assert servos.torque == [0] * 6


@pytest.mark.skipif(not HAS_ROLLOUTS, reason="LeRobot 0.4 has no flags for the servos")
def test_lerobots_flags_take_effect_on_a_raised_arm(bridge, servos):
    with bridge() as robot:
        play(robot, servos, wave(120), 100)
    servos.sleep(0.5)
    servos.set_register(I_GAIN, 4)
    raised = servos.arm.angle.copy()
    with bridge(position_p_coefficient=32, position_d_coefficient=20) as robot:
        servos.sleep(0.5)
        told = robot.loop.tracker.controller.constants
        assert (told["p_gain"][0], told["d_gain"][0], told["acceleration"][0]) == (32, 20, 254)
    assert [servos.register(each) for each in (P, I_GAIN, D)] == [[32] * 6, [0] * 6, [20] * 6]
    assert servos.releases == 0
    assert np.abs(servos.arm.angle - raised).max() < 3 * TICK


def test_stiff_servos_are_never_saved_and_are_undone_without_a_jump(bridge, servos):
    with bridge(way={"servos": "stiff"}) as robot:
        servos.arm.payload = 0.2
        errors = play(robot, servos, np.repeat(wave(1), 140, axis=0), 120)
        assert np.abs(errors[-1]).max() < 0.3
        assert servos.register(P) == [32] * 5 + [16]
        assert servos.register(MAX_ACCELERATION) == [0] * 5 + [254]
        raised = servos.arm.angle.copy()
    servos.sleep(1)
    assert np.abs(servos.arm.angle - raised).max() < 3 * TICK
    for memory in (*servos.memory, *servos.saved):
        assert (memory[P], memory[MAX_ACCELERATION]) == (16, 254)


def test_a_grasp_is_no_fault_and_the_next_connection_finds_the_gripper(bridge, servos):
    for _ in range(2):
        with bridge() as robot:
            play(robot, servos, wave(60), 40)
            assert servos.register(STATUS) == [0] * 5 + [STALL_BIT]
            assert robot.last.event == ""


def test_an_alarm_becomes_an_event(bridge, servos):
    with bridge() as robot:
        servos.set_register(STATUS, 0b100)
        play(robot, servos, wave(60), 40)
        assert robot.last.event == "heat"


def test_another_arms_calibration_is_refused_before_the_torque_is_on(bridge, servos):
    robot = bridge()
    robot.calibration["elbow_flex"].range_min += 1
    with pytest.raises(subtick.InputError, match="do not hold the calibration"):
        robot.connect()
    assert not any(servos.torque)
    assert not robot.is_connected


def test_bad_packets_are_dropped_reads(bridge, servos):
    with bridge() as robot:
        play(robot, servos, np.repeat(wave(1), 140, axis=0), 120)
        servos.corrupt, events = 3, []
        for _ in range(8):
            robot.send_action(wave(1))
            servos.sleep(DT)
            events.append(robot.last.event)
    assert (events[0], events[-1]) == ("dropped", "")
    assert np.abs(servos.arm.angle).max() < 6 * TICK


CALLER = """
import os, pathlib, sys, time
import subtick
from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig
from subtick.hardware import Bridge

config = SO101FollowerConfig(port=sys.argv[1], id="mine", calibration_dir=pathlib.Path(sys.argv[2]))
robot = SO101Follower(config)
robot.connect()
bridge = Bridge(robot, subtick.make_controller("mpca"), servos="stiff")
bridge.get_observation()
if not os.fork():  # as LeRobot's image writers are made; this one outlives its parent
    sys.stdin.read()
    os._exit(0)
for step in range(10_000):
    bridge.send_action([[0.5 * step, 0, 0, 0, 0, 40]])
    time.sleep(1 / 30)
"""


def test_when_the_caller_is_killed_the_arm_holds_and_the_loop_ends(servos, calibrations):
    servos.real_time = True
    command = [sys.executable, "-c", CALLER, servos.port, calibrations]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as caller:
        while servos.arm.angle[0] < 0.4:
            assert caller.poll() is None
            time.sleep(0.01)
        caller.kill()
        pose, end = servos.arm.angle.copy(), time.monotonic() + 30
        while servos.torque != HOLDING and time.monotonic() < end:
            time.sleep(0.01)
        goals = len(servos.goals)
        time.sleep(0.5)
        assert (servos.releases, servos.torque, len(servos.goals)) == (0, HOLDING, goals)
    assert servos.register(P) == [16] * 6
    assert abs(servos.arm.angle[0] - pose[0]) < 0.1


@pytest.fixture
def command(servos, calibrations, tmp_path):
    def start(*args, robot_id="mine"):
        servos.real_time = True
        arm = ["--port", servos.port, "--id", robot_id, "--out", tmp_path / "log.csv"]
        return subprocess.Popen(
            [sys.executable, "-m", "subtick", *args, *arm],
            env=os.environ | {"HF_LEROBOT_CALIBRATION": str(calibrations.parents[1])},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


def test_run_compares_controllers_in_real_time(command, servos, tmp_path):
    rest = servos.arm.angle.copy()
    run = command("run", "--controllers", "direct,learned", "--duration", "3", "--json")
    out, err = run.communicate()
    assert run.returncode == 0, err
    assert json.loads(out)["results"][1]["gain"] > 3
    assert np.abs(servos.arm.angle - rest).max() < 0.05
    assert (servos.releases, servos.torque) == (0, HOLDING)
    assert sum(each.duration for each in read_logs(tmp_path / "log.csv").segments) > 15


def test_ctrl_c_leaves_the_arm_holding(command, servos, tmp_path):
    run = command("excite")
    while run.poll() is None and len(servos.goals) < 60:
        time.sleep(0.01)
    run.send_signal(signal.SIGINT)
    pose = servos.arm.angle.copy()
    _, err = run.communicate()
    time.sleep(1)
    assert (run.returncode, "interrupted" in err, "Traceback" in err) == (1, True, False), err
    assert (servos.releases, servos.torque) == (0, HOLDING)
    assert np.abs(servos.arm.angle - pose).max() < 0.15
    assert len((tmp_path / "log.csv").read_text().splitlines()) >= len(servos.goals)


def test_an_unknown_id_is_one_message(command, servos):
    run = command("run", robot_id="other")
    _, err = run.communicate()
    assert (run.returncode, "has no calibration" in err, "Traceback" in err) == (2, True, False)
    assert not any(servos.torque)

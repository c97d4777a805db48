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
from lerobot.robots.so_follower import (
    SO100Follower,
    SO100FollowerConfig,
    SO101Follower,
    SO101FollowerConfig,
)

import subtick
from subtick.arm.units import JOINT_NAMES, TICK
from subtick.hardware import Bridge
from subtick.logs import read_logs

KEYS = [f"{joint}.pos" for joint in JOINT_NAMES]
DT = 1 / 30


@pytest.fixture
def bridge(servos, calibrations):
    def make(name="mpca", model=(SO101Follower, SO101FollowerConfig), **options):
        config = model[1](port=servos.port, id="mine", calibration_dir=calibrations, **options)
        return Bridge(model[0](config), subtick.make_controller(name), clock=servos)

    return make


def zero(robot):
    ranges = [robot.calibration[joint] for joint in JOINT_NAMES]
    return np.array([(each.range_min + each.range_max) // 2 for each in ranges])


def wave(steps):
    """Actions (steps, 6) that swing about the middle, in degrees or in -100..100."""
    swing = 12 * np.sin(np.arange(steps)[:, None] * DT * np.linspace(1, 2, 5))
    return np.column_stack([swing, np.full(steps, 40.0)])


def play(robot, servos, actions, steps):
    """The errors (steps, 5) of the observations, in the robot's unit."""
    errors = []
    for k in range(steps):
        observation = robot.get_observation()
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
            time.sleep(0)
        robot.follower.read()
        assert (np.array(servos.goals)[:, :5] == goals + zero(robot)).all()


def test_the_controller_is_told_the_goal_that_lerobot_clipped(bridge, servos):
    with bridge("mpca", max_relative_target=2.0) as robot:
        for action in wave(40):
            robot.send_action(action)
            servos.sleep(DT)
            assert (robot.tracker.goal + zero(robot) == servos.goals[-1][:5]).all()
        assert np.abs(robot.tracker.goal - robot.last.reading).max() in (22, 23)  # 2°


def test_the_torque_comes_on_at_the_present_pose_and_stays_on(bridge, servos):
    with bridge() as robot:
        play(robot, servos, wave(120), 100)
    assert len(servos.jumps) >= 6
    assert max(servos.jumps) == 0
    raised = servos.arm.angle.copy()

    robot = bridge()
    robot.connect()
    del robot
    gc.collect()
    servos.sleep(2)
    assert (servos.releases, servos.torque) == (0, [1] * 6)
    assert np.abs(servos.arm.angle - raised).max() < 0.04

    robot = bridge()
    robot.connect()
    robot.disconnect(release=True)
    assert servos.torque == [0] * 6


def test_the_servos_own_p_is_used_and_an_i_gain_on_a_raised_arm_is_refused(bridge, servos):
    with bridge():
        pass
    servos.set_register("P", 32)
    with bridge() as robot:
        told = robot.tracker.controller.constants
        assert (told["p_gain"][0], told["d_gain"][0], told["acceleration"][0]) == (32, 32, 254)
    servos.set_register("I", 4)
    servos.memory[2][40], goals = 0, len(servos.goals)
    with pytest.raises(subtick.InputError, match="would let the arm fall"):
        bridge().connect()
    assert (servos.releases, servos.torque[2], len(servos.goals)) == (0, 0, goals)


def test_an_alarm_becomes_an_event(bridge, servos):
    with bridge() as robot:
        servos.set_register("status", 0b100)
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
            events.append(robot.last.event)
            servos.sleep(DT)
    assert (events[0], events[-1]) == ("dropped", "")
    assert np.abs(servos.arm.angle).max() < 6 * TICK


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
    assert (servos.releases, servos.torque) == (0, [1] * 6)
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
    assert (servos.releases, servos.torque) == (0, [1] * 6)
    assert np.abs(servos.arm.angle - pose).max() < 0.15
    assert len((tmp_path / "log.csv").read_text().splitlines()) >= len(servos.goals)


def test_an_unknown_id_is_one_message(command, servos):
    run = command("run", robot_id="other")
    _, err = run.communicate()
    assert (run.returncode, "has no calibration" in err, "Traceback" in err) == (2, True, False)
    assert not any(servos.torque)

"""The servo loop's own process, with a stand-in for LeRobot's robot that notes what it is sent."""

import ctypes
import os
import signal
import sys
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import subtick
from subtick.hardware import Bridge, SimulatedFollower
from subtick.hardware.follower import KEYS

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # as for a user's own script

STILL = dict.fromkeys(KEYS, 0.0)


class Device:
    is_connected = False

    def __init__(self):
        self._handle = threading.Lock()  # like a port or a camera, it cannot be pickled

    def connect(self):
        self.is_connected = True

    def disconnect(self, *_):
        self.is_connected = False


class Bus(Device):
    def sync_read(self, name, **_):
        return {"Present_Position": STILL | {"bus": os.getpid()}, "Torque_Enable": {"gripper": 0}}[
            name
        ]

    def sync_write(self, *_, **__):
        pass


@dataclass
class Config:
    notes: Path
    cameras: dict = field(default_factory=dict)
    use_degrees: bool = True


class Robot:
    is_connected = property(lambda self: self.bus.is_connected)

    def __init__(self, config):
        self.config, self.bus, self.calibration = config, Bus(), None
        self.cameras = {name: Device() for name in config.cameras}

    def get_observation(self):
        return self.bus.sync_read("Present_Position") | dict.fromkeys(self.cameras, os.getpid())

    def send_action(self, action):
        if action.get("gripper.pos") == 13:
            raise ZeroDivisionError("unlucky")
        print("stray output", end="\r")
        self._note(time.perf_counter())
        return action

    def disconnect(self):
        self.bus.disconnect()
        self._note(f"released: {self.config.disable_torque_on_disconnect}")

    def _note(self, text):
        with self.config.notes.open("a") as notes:
            print(text, file=notes)


@pytest.fixture
def bridge(tmp_path):
    robot = Robot(Config(tmp_path / "notes", {"top": None}))
    robot.calibration = SimulatedFollower().calibration
    robot.bus.connect()
    with Bridge(robot, subtick.make_controller("direct", rate_hz=60)) as bridge:
        yield bridge
    assert not robot.cameras["top"].is_connected
    assert not bridge.is_connected


def wait_for(condition):
    end = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


def test_the_loop_goes_on_while_the_caller_holds_the_gil_and_ends_when_the_caller_is_gone(bridge):
    seen = bridge.get_observation()
    assert seen["top"] == os.getpid() != seen["bus"]
    assert bridge.is_connected
    assert not bridge.robot.bus.is_connected

    bridge.send_action(STILL)
    start = time.perf_counter()
    ctypes.PyDLL(None).usleep(300_000)
    end = time.perf_counter()
    times = np.array(bridge.config.notes.read_text().split(), float)
    assert np.sum((start + 0.05 < times) & (times < end - 0.05)) >= 3  # 12 on a quiet machine
    assert bridge.last.time > end - 0.15  # and not the first of a backlog

    bridge._runner._requests.close()  # which is all that the loop sees of a caller's death
    assert bridge._runner._process.wait(30) == 0
    assert bridge.config.notes.read_text().endswith("released: False\n")


def test_the_caller_hears_why_the_loop_has_ended(bridge):
    process = bridge.get_observation()["bus"]
    bridge.send_action(STILL | {"gripper.pos": 13})
    with pytest.raises(RuntimeError, match="ZeroDivisionError: unlucky") as raised:
        wait_for(lambda: not bridge.get_observation())
    assert "in send_action" in raised.value.__cause__.__notes__[0]

    os.kill(process, signal.SIGKILL)
    with pytest.raises(ConnectionError, match="process was ended by SIGKILL"):
        bridge.send_action(STILL)

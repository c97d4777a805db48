import numpy as np
import pytest

import subtick
from subtick.arm.units import TICK
from subtick.hardware import Bridge, SimulatedFollower
from subtick.sysid.excitation import CENTRE


class Rig:
    """A simulated arm behind a bridge, or behind none if `name` is "plain", and its record.

    The arm is one draw of `lerobot` with an empty gripper, and the controller has the default
    constants, unless the arguments say otherwise.
    """

    def __init__(self, name="mpca", start=CENTRE, rate=30, told="lerobot", bridge=None, **arm):
        arm.setdefault("suite", subtick.Suite("lerobot", payload=0))
        self.follower = self.robot = SimulatedFollower(**arm)
        self.arm, self.rate, self.plain = self.follower.clock, rate, name == "plain"
        if not self.plain:
            self.robot = Bridge(self.robot, subtick.make_controller(name, told), **bridge or {})
        self.robot.connect()
        self.angles, self.goals, self.torques, self.events = [], [], [], []
        if start is not None:
            self.rise(start)

    def rise(self, pose):
        share = np.sin(np.linspace(0, np.pi / 2, 2 * self.rate))[:, None] ** 2
        self.play(self.arm.angle + (pose - self.arm.angle) * share)
        self.stand(pose, 1.5)

    def degrees(self, angle):
        """By LeRobot's formula, (tick − mid) · 360 / 4095."""
        ranges = self.follower.calibration.values()
        middle = [(each.range_min + each.range_max) / 2 for each in ranges]
        return (angle / TICK + np.floor(middle) - middle) * 360 / 4095

    def send(self, chunk):
        """One turn of a LeRobot loop, with `chunk` (n, 5) in rad as its action."""
        due = self.arm.perf_counter() + 1 / self.rate
        self.angles.append(self.arm.angle.copy())
        self.torques.append(self.arm.torque.copy())
        rows = np.column_stack([self.degrees(chunk), np.full(len(chunk), 30.0)])
        keys = self.robot.get_observation()
        single = self.plain or len(rows) == 1
        self.robot.send_action(dict(zip(keys, rows[0], strict=True)) if single else rows)
        self.arm.sleep(max(due - self.arm.perf_counter(), 0))
        self.goals.append(self.arm.goal * TICK)
        self.events.append("" if self.plain else self.robot.last.event)

    def play(self, targets, steps=None, rows=15):
        """Send `targets` (n, 5) in rad, `rows` at a time; returns the true errors (steps, 5)."""
        steps = steps or len(targets)
        for k in range(steps):
            self.send(targets[k : k + rows])
        return np.array(self.angles[-steps:]) - targets[:steps]

    def stand(self, pose, seconds, rows=1):
        return self.play(np.tile(pose, (round(seconds * self.rate), 1)), rows=rows)

    def wait(self, seconds):
        """Send nothing; returns the true angles, every 10 ms."""
        angles = []
        for _ in range(round(seconds * 100)):
            self.arm.sleep(0.01)
            angles.append(self.arm.angle.copy())
        return np.array(angles)


@pytest.fixture(scope="session", name="Rig")
def rig_class():
    return Rig

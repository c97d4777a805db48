"""Six STS3215 servos on a pseudo-terminal: Feetech's packets in front, our simulator behind."""

import json
import os
import select
import threading
import time
import tty

import numpy as np
import pytest

from subtick import Suite
from subtick.arm.units import JOINT_NAMES, to_ticks
from subtick.hardware import SimulatedFollower

MOTORS = (*JOINT_NAMES, "gripper")
# Even and odd spans, so that LeRobot's zero falls on whole and on half ticks.
RANGES = [(790, 3481), (880, 3220), (930, 3171), (870, 3230), (0, 4095), (1600, 3100)]
ZERO = np.array([(low + high) // 2 for low, high in RANGES])

# Addresses in the servo's memory, as LeRobot's tables give them, and the protocol's instructions.
MODEL, LOWEST, HIGHEST, P, D, I_GAIN, TORQUE, GOAL, PRESENT, STATUS = (
    3,
    9,
    11,
    21,
    22,
    23,
    40,
    42,
    56,
    65,
)
READ, WRITE, SYNC_READ, SYNC_WRITE = 0x02, 0x03, 0x82, 0x83


class Servos:
    """They start limp and with a stale goal. The arm keeps its own time unless `real_time`.

    A `hand(time)`, which gives five angles in rad, makes them a leader arm.
    """

    def __init__(self, payload=0.0, hand=None):
        self.arm = SimulatedFollower(suite=Suite("lerobot", payload=payload), seed=1).clock
        self.hand, self.call_at = hand, self.arm.call_at
        self.arm.sleep(0.1)  # loads its kernels, which no packet could wait for
        self.memory = [bytearray(256) for _ in MOTORS]
        for j, (low, high) in enumerate(RANGES):
            for address, value in ((MODEL, 777), (LOWEST, low), (HIGHEST, high), (GOAL, 2047)):
                self.put(j, address, value)
        self.put(5, PRESENT, 2000)
        self.real_time, self.corrupt = False, 0
        self.jumps = []  # ticks from the reading to the goal, whenever the torque came on
        self.releases = 0  # of a joint that had torque, once the arm has left its rest
        self.goals = []  # (6,) raw, after each sync write
        self.angles = []  # (5,) rad, the truth at each of those
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        self.port, self._open = os.ttyname(self._theirs), True
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def get(self, j, address):
        return int.from_bytes(self.memory[j][address : address + 2], "little")

    def put(self, j, address, value):
        self.memory[j][address : address + 2] = int(value).to_bytes(2, "little")

    def set_register(self, name, value):
        for memory in self.memory:
            memory[{"P": P, "I": I_GAIN, "status": STATUS}[name]] = value

    @property
    def torque(self):
        return [memory[TORQUE] for memory in self.memory]

    def perf_counter(self):
        return self.arm.perf_counter()

    def sleep(self, seconds):
        self.settle()
        self.arm.sleep(seconds)

    def settle(self):
        """Wait until what was written has been taken; nobody answers a sync write."""
        time.sleep(0.001)
        while self._busy or select.select([self._ours], [], [], 0)[0]:
            time.sleep(0.001)

    def close(self):
        self._open = False
        self._thread.join()
        os.close(self._ours)
        os.close(self._theirs)

    def _serve(self):
        pending, then = b"", time.perf_counter()
        while self._open:
            self._busy = False
            ready = select.select([self._ours], [], [], 0.01)[0]
            self._busy, before, then = True, then, time.perf_counter()
            if self.real_time:
                self.arm.sleep(then - before)
            pending += os.read(self._ours, 4096) if ready else b""
            while len(pending) > 3 and len(pending) >= 4 + pending[3]:
                packet, pending = pending[: 4 + pending[3]], pending[4 + pending[3] :]
                assert packet[:2] == b"\xff\xff"
                assert sum(packet[2:]) % 256 == 255
                self._obey(packet[2] - 1, packet[4], packet[5:-1])

    def _obey(self, j, instruction, data):
        reading = to_ticks(self.hand(self.arm.perf_counter())) if self.hand else self.arm.reading
        for joint, tick in enumerate(reading):
            self.put(joint, PRESENT, (ZERO[joint] + tick) % 4096)
        if instruction == SYNC_READ:
            spoilt, self.corrupt = self.corrupt > 0, max(self.corrupt - 1, 0)
            for servo in data[2:]:
                self._answer(servo - 1, self.memory[servo - 1][data[0] : sum(data[:2])], spoilt)
        elif instruction == SYNC_WRITE:
            for at in range(2, len(data), data[1] + 1):
                self._write(data[at] - 1, data[0], data[at + 1 : at + 1 + data[1]])
            self.goals.append([self.get(joint, GOAL) for joint in range(6)])
            self.angles.append(self.arm.angle.copy())
        elif instruction == WRITE:
            self._write(j, data[0], data[1:])
            self._answer(j, b"")
        else:
            self._answer(j, self.memory[j][data[0] : sum(data)] if instruction == READ else b"")
        goal = np.array([self.get(joint, GOAL) for joint in range(5)]) - ZERO[:5]
        self.arm.goal = np.where(self.torque[:5], goal, reading)

    def _write(self, j, address, values):
        before = self.torque[j]
        self.memory[j][address : address + len(values)] = values
        self.memory[j][TORQUE] |= address == GOAL  # as the firmware does
        if self.torque[j] and not before:
            self.jumps.append(abs(self.get(j, GOAL) - self.get(j, PRESENT)))
        self.releases += before and not self.torque[j] and len(self.goals) > 1

    def _answer(self, j, data, spoilt=False):
        body = bytes([j + 1, len(data) + 2, 0, *data])
        os.write(self._ours, b"\xff\xff" + body + bytes([(~sum(body) + spoilt) % 256]))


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
    """The folder of followers' calibrations. There is a follower `mine`, and a leader too."""
    motors = {
        motor: {"id": j + 1, "drive_mode": 0, "homing_offset": 0, "range_min": a, "range_max": b}
        for j, (motor, (a, b)) in enumerate(zip(MOTORS, RANGES, strict=True))
    }
    for kind in ("teleoperators/so_leader", "robots/so_follower"):
        (folder := tmp_path / "calibration" / kind).mkdir(parents=True)
        (folder / "mine.json").write_text(json.dumps(motors))
    return folder

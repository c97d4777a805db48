"""Six STS3215 servos on a pseudo-terminal: Feetech's packets in front, our simulator behind."""

import json
import os
import select
import threading
import time
import tty

import numpy as np

from subtick import Suite
from subtick.arm.units import JOINT_NAMES, to_ticks
from subtick.hardware import SimulatedFollower

MOTORS = (*JOINT_NAMES, "gripper")
# Even and odd spans, so that LeRobot's zero falls on whole and on half ticks.
RANGES = [(790, 3481), (880, 3220), (930, 3171), (870, 3230), (0, 4095), (1600, 3100)]
ZERO = np.array([(low + high) // 2 for low, high in RANGES])

# Addresses in the servo's memory, as LeRobot's tables give them, and the protocol's instructions.
MODEL, LOWEST, HIGHEST, P, D, I_GAIN, STARTUP, CW_ZONE, CCW_ZONE = 3, 9, 11, 21, 22, 23, 24, 26, 27
TORQUE, GOAL, TORQUE_LIMIT, LOCK, PRESENT, LOAD, TEMPERATURE = 40, 42, 48, 55, 56, 60, 63
STATUS, MAX_ACCELERATION = 65, 85
READ, WRITE, SYNC_READ, SYNC_WRITE = 0x02, 0x03, 0x82, 0x83
FACTORY = {P: 32, D: 32, STARTUP: 16, CW_ZONE: 1, CCW_ZONE: 1, MAX_ACCELERATION: 50, LOCK: 1}
STALL_BIT = 0b100000

_MARK = bytes([0xFF, 0xFF, 0xFD, 2, 0, 0])  # a packet of our own, for no servo


class Servos:
    """They start limp and with a stale goal, and the gripper's jaws cannot move.

    They are also a clock, whose time passes only in `sleep` unless it is `real_time`.
    A `hand(time)`, which gives five angles in rad, makes them a leader arm.
    """

    def __init__(self, payload=0.0, hand=None):
        self._follower = SimulatedFollower(suite=Suite("lerobot", payload=payload), seed=1)
        self.arm, self.hand = self._follower.clock, hand
        self.arm.sleep(0.1)  # loads its kernels, which no packet could wait for
        self.memory = [bytearray(256) for _ in MOTORS]
        for j, (low, high) in enumerate(RANGES):
            words = {MODEL: 777, LOWEST: low, HIGHEST: high, GOAL: 2047, TORQUE_LIMIT: 1000}
            for address, value in words.items():
                self.put(j, address, value)
        for address, value in (FACTORY | {TEMPERATURE: 36}).items():
            self.set_register(address, value)
        self.put(5, PRESENT, 2000)
        self.saved = [memory.copy() for memory in self.memory]  # what would outlast a power cut
        self.real_time, self.corrupt = False, 0
        self.jumps = []  # ticks from the reading to the goal, whenever the torque came on
        self.releases = 0  # of a joint that had torque, once the arm has left its rest
        self.goals = []  # (6,) raw, after each write of the joints' goals
        self.angles = []  # (5,) rad, the truth at each of those
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        self.port, self._open = os.ttyname(self._theirs), True
        self._marked = threading.Semaphore(0)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def get(self, j, address):
        return int.from_bytes(self.memory[j][address : address + 2], "little")

    def put(self, j, address, value):
        self.memory[j][address : address + 2] = int(value).to_bytes(2, "little")

    def register(self, address):
        return [memory[address] for memory in self.memory]

    def set_register(self, address, value):
        for memory in self.memory:
            memory[address] = value

    @property
    def torque(self):
        return self.register(TORQUE)

    def perf_counter(self):
        return self.arm.perf_counter()

    def sleep(self, seconds):
        self.settle()
        self.arm.sleep(seconds)

    def call_at(self, due, callback):
        self.arm.call_at(due, lambda: (callback(), self.settle()))

    def settle(self):
        """Wait until what was written has been taken; nobody answers a sync write."""
        os.write(self._theirs, _MARK)
        assert self._marked.acquire(timeout=60)

    def close(self):
        self._open = False
        self._thread.join()
        os.close(self._ours)
        os.close(self._theirs)

    def _serve(self):
        pending, then = b"", time.perf_counter()
        while self._open:
            ready = select.select([self._ours], [], [], 0.01)[0]
            before, then = then, time.perf_counter()
            if self.real_time:
                self.arm.sleep(then - before)
            pending += os.read(self._ours, 4096) if ready else b""
            while len(pending) > 3 and len(pending) >= 4 + pending[3]:
                packet, pending = pending[: 4 + pending[3]], pending[4 + pending[3] :]
                assert packet[:2] == b"\xff\xff"
                assert sum(packet[2:]) % 256 == 255
                if packet == _MARK:
                    self._marked.release()
                else:
                    self._obey(packet[2] - 1, packet[4], packet[5:-1])

    def _obey(self, j, instruction, data):
        reading = to_ticks(self.hand(self.arm.perf_counter())) if self.hand else self.arm.reading
        for joint, tick in enumerate(reading):
            self.put(joint, PRESENT, (ZERO[joint] + tick) % 4096)
            duty = (self.get(joint, GOAL) - self.get(joint, PRESENT)) * self.memory[joint][P] // 4
            self.put(joint, LOAD, min(abs(duty), 1000) | 1024 * (duty < 0))
        if instruction == SYNC_READ:
            spoilt, self.corrupt = self.corrupt > 0, max(self.corrupt - 1, 0)
            rows = [(id_ - 1, self.memory[id_ - 1][data[0] : sum(data[:2])]) for id_ in data[2:]]
            os.write(self._ours, b"".join(self._answer(*row, spoilt) for row in rows))
        elif instruction == SYNC_WRITE:
            for at in range(2, len(data), data[1] + 1):
                self._write(data[at] - 1, data[0], data[at + 1 : at + 1 + data[1]])
            if data[0] == GOAL and len(data) > 2 + 3:
                self.goals.append([self.get(joint, GOAL) for joint in range(6)])
                self.angles.append(self.arm.angle.copy())
        elif instruction == WRITE:
            self._write(j, data[0], data[1:])
            os.write(self._ours, self._answer(j, b""))
        else:
            found = self.memory[j][data[0] : sum(data)] if instruction == READ else b""
            os.write(self._ours, self._answer(j, found))
        goal = np.array([self.get(joint, GOAL) for joint in range(5)]) - ZERO[:5]
        self.arm.goal = np.where(self.torque[:5], goal, reading)

    def _write(self, j, address, values):
        memory, before = self.memory[j], self.torque[j]
        for each in [memory] if memory[LOCK] else [memory, self.saved[j]]:
            each[address : address + len(values)] = values
        memory[TORQUE] |= address == GOAL  # as the firmware does
        if memory[TORQUE] and not before:
            self.jumps.append(abs(self.get(j, GOAL) - self.get(j, PRESENT)))
        self.releases += j < 5 and before and not memory[TORQUE] and len(self.goals) > 1
        if name := {P: "P_Coefficient", MAX_ACCELERATION: "Maximum_Acceleration"}.get(address):
            self._follower.write_register(name, np.array(self.register(address)[:5]))
        if j == 5:  # LeRobot lets the gripper take 25 % for 2 s, and here it does not wait
            strained = abs(self.get(j, GOAL) - self.get(j, PRESENT)) * memory[P] / 4 > 250
            memory[STATUS] &= ~STALL_BIT
            memory[STATUS] |= STALL_BIT * (strained and memory[TORQUE] and len(self.goals) > 1)

    def _answer(self, j, data, spoilt=False):
        body = bytes([j + 1, len(data) + 2, self.memory[j][STATUS], *data])
        return b"\xff\xff" + body + bytes([(~sum(body) + spoilt) % 256])


def write_calibrations(root):
    """For a follower and a leader called `mine`, and for pairs of them; returns the followers'."""
    motors = {
        motor: {"id": j + 1, "drive_mode": 0, "homing_offset": 0, "range_min": a, "range_max": b}
        for j, (motor, (a, b)) in enumerate(zip(MOTORS, RANGES, strict=True))
    }
    for kind in ("teleoperators/so_leader", "robots/so_follower"):
        (folder := root / kind).mkdir(parents=True)
        for name in ("mine", "mine_left", "mine_right"):
            (folder / f"{name}.json").write_text(json.dumps(motors))
    return folder

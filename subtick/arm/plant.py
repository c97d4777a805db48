"""Many arms with their servos, stepped by the compiled engine.

Arms are stored in blocks of `LANES`, with the arm as the last index, so that one vector
instruction serves a whole block. Arm n is lane n % LANES of block n // LANES.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subtick.arm.constants import BUILT_IN, MAX_DEAD_TIME_S, as_records
from subtick.arm.dynamics import (
    STILL,
    Five,
    gravity_torque,
    holding_torques,
    link_torques,
    mass_row,
)
from subtick.arm.links import GRAVITY
from subtick.arm.servo import LANES, SERVO, drive, plain_servos
from subtick.arm.timing import MAX_RATE_HZ, whole_steps
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Records
from subtick.jit import inline, kernel

MAX_SUBSTEP_S = 1 / 240
MAX_LATENESS_S = 0.004  # of one goal against the dead time; under half the shortest control step
_SENT = 32  # goals remembered
assert (MAX_DEAD_TIME_S + 0.05) * MAX_RATE_HZ + 3 < _SENT

_EACH = (JOINTS, LANES)
BLOCK = np.dtype(
    [(name, float, _EACH) for name in SERVO.names or ()]
    + [
        ("angle", float, _EACH),  # rad
        ("speed", float, _EACH),  # rad/s
        ("encoder", float, _EACH),  # rad, the angle on the far side of the play
        ("setpoint", float, _EACH),  # rad
        ("setpoint_speed", float, _EACH),  # rad/s
        ("motor", float, _EACH),  # N·m
        ("friction", float, _EACH),  # N·m
        # The surroundings, which the caller may change between steps.
        ("push", float, _EACH),  # N·m
        ("roughness", float, _EACH),  # share of extra friction at this spot of the gears
        ("payload", float, LANES),  # kg
        # Goals on their way: a ring of those sent, then the three that can act in this step.
        ("sent", float, (JOINTS, LANES, _SENT, 2)),  # rad, and s of lateness
        ("count", np.int64, LANES),
        ("acting", float, (3, *_EACH)),  # rad, newest first
        ("arrival", float, (2, *_EACH)),  # s into the step
        # Scratch of one step.
        ("cos", float, _EACH),
        ("sin", float, _EACH),
        ("gravity", float, _EACH),  # N·m
        ("bias", float, _EACH),  # N·m, gravity and Coriolis
        ("torque", float, _EACH),  # N·m
        ("draw", float, LANES),  # N·m, of all five motors
        ("mass", float, (JOINTS, *_EACH)),  # kg·m²
    ],
    align=True,
)
Indices = NDArray[np.intp]


class Plant:
    """`arms` arms, each with its own servos, advanced one control step of `dt` s at a time."""

    def __init__(self, arms: int, dt: float) -> None:
        self.arms, self.dt = arms, dt
        self.substeps = whole_steps(dt, MAX_SUBSTEP_S)
        self.blocks = np.zeros(-(-arms // LANES), BLOCK)
        spare = plain_servos(as_records(BUILT_IN["study"]))
        for name in SERVO.names or ():
            self.blocks[name] = spare[name][:, None]  # so that unused lanes stay finite

    def get(self, field: str) -> Floats:
        """A copy of a per-joint field of `BLOCK`, shape (arms, 5)."""
        return np.array(self.blocks[field].transpose(0, 2, 1)).reshape(-1, JOINTS)[: self.arms]

    def put(self, field: str, arms: Indices, values: Floats | float) -> None:
        self.blocks[field][arms // LANES, ..., arms % LANES] = values

    def place(self, arms: Indices, servos: Records, angle: Floats, payload: Floats) -> Floats:
        """Rest `arms` (n,) at `angle` (n, 5) with `SERVO` records (n, 5) and `payload` (n,).

        Returns the earlier goal, (n, 5) in rad on the tick grid, that holds each arm there.
        """
        weight = gravity_torque(angle, payload) * (1 + servos["extra_weight"])
        kp, seen = servos["kp"], np.rint(angle / TICK) * TICK
        slack = np.sign(weight) * (np.abs(weight) > kp * TICK / 2) * servos["band"]
        slack *= 1 - servos["band_kick"]
        goal = seen + np.rint((weight / kp + slack) / TICK) * TICK
        motor = kp * (goal - seen - slack)
        start = {"angle": angle, "encoder": angle, "setpoint": goal, "payload": payload}
        start |= {"motor": motor, "friction": motor - weight}
        for name, values in (start | {name: servos[name] for name in SERVO.names or ()}).items():
            self.put(name, arms, values)
        for name in ("speed", "setpoint_speed", "push", "roughness"):
            self.put(name, arms, 0.0)
        sent = np.stack([goal, np.zeros_like(goal)], axis=-1)
        self.blocks["sent"][arms // LANES, :, arms % LANES] = sent[:, :, None]
        return goal

    def advance(self) -> None:
        """One control step, once every arm has been sent its goal with `send`."""
        _advance_all(self.blocks, self.dt, self.substeps)

    def step(self, goal: Floats) -> None:
        """Send `goal` (arms, 5) in rad, on time, and advance."""
        _send_all(self.blocks, goal, self.dt)
        self.advance()


@inline
def send(block: Any, j: int, i: int, goal: float, lateness: float, dt: float) -> None:
    """Send joint j of lane i this step's goal, which acts after the dead time plus `lateness`."""
    now, dead_time = block.count[i], block.dead_time[j, i]
    block.sent[j, i, now % _SENT, 0], block.sent[j, i, now % _SENT, 1] = goal, lateness
    newest = max(int((dead_time - MAX_LATENESS_S) / dt), 0)
    for k in range(3):
        slot = (now - newest - k) % _SENT
        block.acting[k, j, i] = block.sent[j, i, slot, 0]
        if k < 2:
            block.arrival[k, j, i] = dead_time + block.sent[j, i, slot, 1] - (newest + k) * dt


@inline
def _lane(field: Floats, i: int) -> Five:
    return field[0, i], field[1, i], field[2, i], field[3, i], field[4, i]


@inline
def _store(field: Floats, i: int, values: Five) -> None:
    field[0, i], field[1, i], field[2, i], field[3, i], field[4, i] = values


@kernel
def take_pose(block: Any) -> None:
    for j in range(JOINTS):
        for i in range(LANES):
            angle = block.angle[j, i]
            block.cos[j, i], block.sin[j, i] = math.cos(angle), math.sin(angle)


@kernel
def apply_servos(block: Any, substep: int, h: float) -> None:
    """The part of a substep that both engines share: from the state to the servos' torques."""
    for i in range(LANES):
        torques = holding_torques(_lane(block.cos, i), _lane(block.sin, i), block.payload[i])
        _store(block.gravity, i, torques)
    drive(block, (substep + 1) * h, h)


@kernel
def _equations_of_motion(block: Any, h: float) -> None:
    """Fill `mass` and `torque` so that mass · q̈ = torque, with the damping taken implicitly."""
    for i in range(LANES):
        cos, sin, payload = _lane(block.cos, i), _lane(block.sin, i), block.payload[i]
        _store(
            block.bias, i, link_torques(cos, sin, _lane(block.speed, i), STILL, payload, GRAVITY)
        )
    for i in range(LANES):
        cos, sin, payload = _lane(block.cos, i), _lane(block.sin, i), block.payload[i]
        _store(block.mass[0], i, mass_row(0, cos, sin, payload))
        _store(block.mass[1], i, mass_row(1, cos, sin, payload))
        _store(block.mass[2], i, mass_row(2, cos, sin, payload))
        _store(block.mass[3], i, mass_row(3, cos, sin, payload))
        _store(block.mass[4], i, mass_row(4, cos, sin, payload))
    for j in range(JOINTS):
        for i in range(LANES):
            block.mass[j, j, i] += block.rotor_inertia[j, i] + h * block.damping[j, i]
            block.torque[j, i] -= block.bias[j, i] + block.damping[j, i] * block.speed[j, i]


@kernel
def _solve(block: Any) -> None:
    """Turn `torque` into q̈ by elimination on the upper triangle; `mass` is positive definite."""
    mass, x = block.mass, block.torque
    for i in range(LANES):
        for pivot in range(JOINTS):
            mass[pivot, pivot, i] = 1 / mass[pivot, pivot, i]
            for j in range(JOINTS):
                if j > pivot:
                    factor = mass[pivot, j, i] * mass[pivot, pivot, i]
                    x[j, i] -= factor * x[pivot, i]
                    for k in range(JOINTS):
                        if k >= j:
                            mass[j, k, i] -= factor * mass[pivot, k, i]
        for j in range(JOINTS - 1, -1, -1):
            for k in range(JOINTS):
                if k > j:
                    x[j, i] -= mass[j, k, i] * x[k, i]
            x[j, i] *= mass[j, j, i]


@kernel
def _integrate(block: Any, h: float) -> None:
    """Semi-implicit Euler, as MuJoCo takes it."""
    for j in range(JOINTS):
        for i in range(LANES):
            block.speed[j, i] += h * block.torque[j, i]
            move = h * block.speed[j, i]
            block.angle[j, i] += move
            # The move is tiny, so a series stands in for cos and sin, which do not vectorise.
            square = move * move
            c, s = 1 - square * (1 / 2 - square * (1 / 24)), move * (1 - square * (1 / 6))
            cos, sin = block.cos[j, i], block.sin[j, i]
            block.cos[j, i], block.sin[j, i] = cos * c - sin * s, sin * c + cos * s


@kernel
def advance_block(block: Any, dt: float, substeps: int) -> None:
    """One control step.

    The mass matrix is taken anew at every substep: the firmware's rounding would amplify even the
    small error of holding it for a step, and the engines would drift apart.
    """
    h = dt / substeps
    take_pose(block)
    for substep in range(substeps):
        apply_servos(block, substep, h)
        _equations_of_motion(block, h)
        _solve(block)
        _integrate(block, h)
    for i in range(LANES):
        block.count[i] += 1


@kernel
def _advance_all(blocks: Records, dt: float, substeps: int) -> None:
    for block in blocks:
        advance_block(block, dt, substeps)


@kernel
def _send_all(blocks: Records, goal: Floats, dt: float) -> None:
    for arm in range(len(goal)):
        for j in range(JOINTS):
            send(blocks[arm // LANES], j, arm % LANES, goal[arm, j], 0.0, dt)

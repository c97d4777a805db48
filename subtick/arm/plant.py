"""Many arms with their servos, stepped by the compiled engine.

Arms are stored in blocks of `LANES`, with the arm as the last index, so that one vector
instruction serves a whole block. Arm n is lane n % LANES of block n // LANES.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subtick.arm.constants import BUILT_IN, MAX_DEAD_TIME_S, as_records
from subtick.arm.dynamics import STILL, Five, gravity_torque, holding_torques, link_torques, only
from subtick.arm.links import GRAVITY
from subtick.arm.servo import LANES, SERVO, drive, plain_servos
from subtick.arm.ticks import JOINTS, MAX_RATE_HZ, TICK, Floats, Records, whole_steps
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
        ("torque", float, _EACH),  # N·m
        ("draw", float, LANES),  # N·m, of all five motors
        ("mass", float, (JOINTS, *_EACH)),  # kg·m², then its inverse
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
def _invert_mass(block: Any, h: float) -> None:
    """(M + h·damping)⁻¹ by Gauss-Jordan elimination; M is positive definite, so no pivoting."""
    mass = block.mass
    for j in range(JOINTS):
        for i in range(LANES):
            cos, sin = _lane(block.cos, i), _lane(block.sin, i)
            _store(mass[j], i, link_torques(cos, sin, STILL, only(j), block.payload[i], 0.0))
        for i in range(LANES):
            mass[j, j, i] += block.rotor_inertia[j, i] + h * block.damping[j, i]
    for pivot in range(JOINTS):
        for i in range(LANES):
            block.draw[i], mass[pivot, pivot, i] = 1 / mass[pivot, pivot, i], 1.0
        for column in range(JOINTS):
            for i in range(LANES):
                mass[pivot, column, i] *= block.draw[i]
        for j in range(JOINTS):
            if j != pivot:
                for i in range(LANES):
                    block.draw[i], mass[j, pivot, i] = mass[j, pivot, i], 0.0
                for column in range(JOINTS):
                    for i in range(LANES):
                        mass[j, column, i] -= block.draw[i] * mass[pivot, column, i]


@kernel
def _integrate(block: Any, h: float) -> None:
    """One substep of semi-implicit Euler with implicit damping, as MuJoCo takes it."""
    for i in range(LANES):
        cos, sin, speed = _lane(block.cos, i), _lane(block.sin, i), _lane(block.speed, i)
        _store(block.gravity, i, link_torques(cos, sin, speed, STILL, block.payload[i], GRAVITY))
    for j in range(JOINTS):
        for i in range(LANES):
            block.torque[j, i] -= block.gravity[j, i] + block.damping[j, i] * block.speed[j, i]
    for j in range(JOINTS):
        for i in range(LANES):
            for k in range(JOINTS):
                block.speed[j, i] += h * block.mass[j, k, i] * block.torque[k, i]
            move = h * block.speed[j, i]
            block.angle[j, i] += move
            # The move is tiny, so a series stands in for cos and sin, which do not vectorise.
            c, s = 1 - move * move * 0.5, move - move * move * move * (1 / 6)
            cos_q, sin_q = block.cos[j, i], block.sin[j, i]
            block.cos[j, i], block.sin[j, i] = cos_q * c - sin_q * s, sin_q * c + cos_q * s


@kernel
def advance_block(block: Any, dt: float, substeps: int) -> None:
    """One control step. The mass matrix, mostly rotor, changes little and is taken once."""
    h = dt / substeps
    take_pose(block)
    _invert_mass(block, h)
    for substep in range(substeps):
        apply_servos(block, substep, h)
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

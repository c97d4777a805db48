"""Many arms with their servos, stepped by the compiled engine.

Arms are stored in blocks of `LANES`, with the arm as the last index, so that one vector
instruction serves a whole block. Arm n is lane n % LANES of block n // LANES.
"""

import math
from collections.abc import Iterable

import numpy as np

from subtick.arm.constants import as_records
from subtick.arm.contact import press
from subtick.arm.dynamics import (
    STILL,
    Five,
    gravity_torque,
    holding_torques,
    link_torques,
    mass_row,
)
from subtick.arm.links import GRAVITY
from subtick.arm.parameters import (
    MAX_DEAD_TIME_S,
    NO_STOP,
    PARAMETERS,
    dead_band,
    duty_torque,
    max_accel,
    stiffness,
)
from subtick.arm.push import push_for, torque_of
from subtick.arm.servo import BLOCK, LANES, SENT, drive, follow_links
from subtick.arm.timing import MAX_RATE_HZ, MAX_SUBSTEP_S, whole_steps
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Block, Floats, Indices, Records
from subtick.jit import inline, kernel

MAX_LATENESS_S = 0.004  # of one goal against the dead time; under half the shortest control step
assert (MAX_DEAD_TIME_S + 0.05) * MAX_RATE_HZ + 3 < SENT

_OFFSETS = {name: field[1] // 8 for name, field in (BLOCK.fields or {}).items()}
_AT_REST = ("speed", "rotor_speed", "setpoint_speed", "derivative", "push", "rough_spot")


class Plant:
    """`arms` arms, each with its own servos, advanced one control step of `dt` s at a time."""

    def __init__(self, arms: int, dt: float) -> None:
        self.arms, self.dt = arms, dt
        self.substeps = whole_steps(dt, MAX_SUBSTEP_S)
        self.blocks = np.zeros(-(-arms // LANES), BLOCK)
        spare = np.arange(arms, len(self.blocks) * LANES)  # unused lanes must stay finite
        servos = np.tile(as_records("study"), (len(spare), 1))
        self.place(spare, servos, np.zeros(servos.shape), np.zeros(len(spare)))

    def get(self, field: str) -> Floats:
        """A copy of a per-joint field of `BLOCK`, shape (arms, 5)."""
        return np.array(self.blocks[field].transpose(0, 2, 1)).reshape(-1, JOINTS)[: self.arms]

    def place(
        self,
        arms: Indices,
        servos: Records,
        angle: Floats,
        payload: Floats,
        goal: Floats | None = None,
    ) -> Floats:
        """Rest `arms` (n,) at `angle` (n, 5) with `SERVO` records (n, 5) and `payload` (n,).

        Returns the goal (n, 5) in rad that each has had for long: `goal` if it is given, and else
        the tick that holds the arm there. Friction bears the difference.
        """
        weight = gravity_torque(angle + servos["zero"], payload) * (1 + servos["extra_weight"])
        kp, kick = stiffness(servos), duty_torque(servos["kp"], servos["startup_force"])
        encoder = angle - servos["hysteresis"] * TICK / 2
        reading, band = np.rint(encoder / TICK) * TICK, dead_band(servos)
        if goal is None:
            driven = np.abs(weight) > (kp * TICK + kick) / 2
            gap = push_for(weight, kp, kick, band) * driven
            goal = reading + np.rint(gap / TICK) * TICK
        error = goal - reading - np.clip(goal - reading, -band, band)
        motor = torque_of(goal - reading, kp, kick, band)
        state = dict.fromkeys(_AT_REST, np.zeros_like(angle)) | {
            "stiffness": kp,
            "dead_band": band,
            "max_accel": max_accel(servos),
            "kick": kick,
            "angle": angle,
            "encoder": encoder,
            "setpoint": goal,
            "sample": error,
            "sample_age": angle / TICK % 1 * servos["derivative_s"],  # as good as random
            "motor": motor,
            "friction": motor - weight,
            "slack": np.sign(weight) * servos["backlash"] + weight / servos["gear_stiffness"],
        }
        parameters = (
            np.ascontiguousarray(servos).view(float).reshape(*servos.shape, len(PARAMETERS))
        )
        rows = self.blocks.view(float).reshape(len(self.blocks), -1)
        _scatter(rows, arms, _places(PARAMETERS), parameters)
        _scatter(rows, arms, _places(state), np.stack(list(state.values()), axis=-1))
        _settle(self.blocks, arms, payload)
        return goal

    def advance(self) -> None:
        """One control step, once every arm has been sent its goal with `send`."""
        _advance_all(self.blocks, self.dt, self.substeps)

    def step(self, goal: Floats) -> None:
        """Send `goal` (arms, 5) in rad, on time, and advance."""
        _send_all(self.blocks, goal, self.dt)
        self.advance()

    def play(self, goals: Floats, field: str) -> Floats:
        """Send every arm the `goals` (n, 5); returns `field` before each step, (n, 5, arms)."""
        seen = np.empty((len(goals), JOINTS, len(self.blocks) * LANES))
        _play(
            self.blocks,
            np.ascontiguousarray(goals),
            self.dt,
            self.substeps,
            self.blocks[field],
            seen,
        )
        return seen[..., : self.arms]


def _places(fields: Iterable[str]) -> Indices:
    """Where each per-joint field begins in a block, counted in floats."""
    return np.array([_OFFSETS[name] for name in fields])


@kernel
def _scatter(blocks: Floats, arms: Indices, places: Indices, values: Floats) -> None:
    for n, arm in enumerate(arms):
        for field, place in enumerate(places):
            for j in range(JOINTS):
                blocks[arm // LANES, place + j * LANES + arm % LANES] = values[n, j, field]


@kernel
def _settle(blocks: Records, arms: Indices, payload: Floats) -> None:
    for n, arm in enumerate(arms):
        b, i = blocks[arm // LANES], arm % LANES
        b.payload[i] = payload[n]
        for j in range(JOINTS):
            for slot in range(SENT):
                b.sent[slot, 0, j, i], b.sent[slot, 1, j, i] = b.setpoint[j, i], 0.0
            b.has_profile |= b.acceleration[j, i] > 0
            b.has_derivative |= b.d_gain[j, i] > 0
            b.has_gears |= b.backlash[j, i] > 0
            b.has_stops |= b.high_stop[j, i] - b.low_stop[j, i] < 2 * NO_STOP


@inline
def send(b: Block, j: int, i: int, goal: float, lateness: float, dt: float) -> None:
    """Send joint j of lane i this step's goal, which acts after the dead time plus `lateness`."""
    now, dead_time = b.count, b.dead_time[j, i]
    b.sent[now % SENT, 0, j, i], b.sent[now % SENT, 1, j, i] = goal, lateness
    newest = max(int((dead_time - MAX_LATENESS_S) / dt), 0)
    for k in range(3):
        slot = (now - newest - k) % SENT
        b.acting[k, j, i] = b.sent[slot, 0, j, i]
        if k < 2:
            b.arrival[k, j, i] = dead_time + b.sent[slot, 1, j, i] - (newest + k) * dt


@inline
def feel_gears(b: Block, j: int, i: int, dt: float) -> None:
    """Add the ripples of the gears, as they are in the middle of the coming step, to `push`."""
    b.rough_spot[j, i] = 0.0
    if b.gear_pitch[j, i]:
        mesh = b.gear_pitch[j, i] * (b.angle[j, i] + b.speed[j, i] * dt / 2)
        b.rough_spot[j, i] = b.roughness[j, i] * math.sin(mesh)
        if b.cogging[j, i]:
            b.push[j, i] += b.cogging[j, i] * math.sin(1.62 * mesh)


@inline
def _lane(field: Floats, i: int) -> Five:
    return field[0, i], field[1, i], field[2, i], field[3, i], field[4, i]


@inline
def _store(field: Floats, i: int, values: Five) -> None:
    field[0, i], field[1, i], field[2, i], field[3, i], field[4, i] = values


@kernel
def take_pose(block: Block) -> None:
    for j in range(JOINTS):
        for i in range(LANES):
            angle = block.angle[j, i] + block.zero[j, i]
            block.cos[j, i], block.sin[j, i] = math.cos(angle), math.sin(angle)


@kernel
def apply_servos(block: Block, substep: int, h: float) -> None:
    """The part of a substep that both engines share: from the state to the servos' torques."""
    for i in range(LANES):
        torques = holding_torques(_lane(block.cos, i), _lane(block.sin, i), block.payload[i])
        _store(block.gravity, i, torques)
    if block.has_surface:
        press(block)
    drive(block, (substep + 1) * h, h)


@kernel
def _equations_of_motion(block: Block) -> None:
    """Fill `mass` and `torque` so that mass · q̈ = torque."""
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
            block.mass[j, j, i] += block.armature[j, i]
            block.torque[j, i] -= block.bias[j, i]


@kernel
def _solve(block: Block) -> None:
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
def _integrate(block: Block, h: float) -> None:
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
    follow_links(block, h)


@kernel
def advance_block(block: Block, dt: float, substeps: int) -> None:
    """One control step.

    The mass matrix is taken anew at every substep: the firmware's rounding would amplify even the
    small error of holding it for a step, and the engines would drift apart.
    """
    h = dt / substeps
    take_pose(block)
    for substep in range(substeps):
        apply_servos(block, substep, h)
        _equations_of_motion(block)
        _solve(block)
        _integrate(block, h)
    block.count += 1


@kernel
def _advance_all(blocks: Records, dt: float, substeps: int) -> None:
    for block in blocks:
        advance_block(block, dt, substeps)


@kernel
def _send_all(blocks: Records, goal: Floats, dt: float) -> None:
    for arm in range(len(goal)):
        for j in range(JOINTS):
            send(blocks[arm // LANES], j, arm % LANES, goal[arm, j], 0.0, dt)


@kernel
def _play(
    blocks: Records, goals: Floats, dt: float, substeps: int, field: Floats, seen: Floats
) -> None:
    for number, b in enumerate(blocks):
        for row in range(len(goals)):
            for j in range(JOINTS):
                for i in range(LANES):
                    seen[row, j, number * LANES + i] = field[number, j, i]
                    send(b, j, i, goals[row, j], 0.0, dt)
            advance_block(b, dt, substeps)

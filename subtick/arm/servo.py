"""The servo law, which both engines call and the controllers' model borrows from.

    gap    = goal(t − dead time) − rounded angle
    motor  = clip(kp · (gap − clip(gap, ±band)), ±MAX_TORQUE)
    slip   = speed / stribeck_speed
    limit  = (dry + load_share · (|motor| + |gravity|) / 2) · (1 + stiction / (1 + slip²))
    friction ← (friction + h·σ·speed) / (1 + h·σ·|speed| / limit)
    torque = motor − damping · speed − friction

Friction is Dahl's, a spring that saturates at `limit`; its explicit form blows up at our step.
A share `grip` of it is a plain spring up to `limit`, which does not creep when it is shaken.
With a finite `max_accel`, the firmware acts on a setpoint that chases the goal.
"""

import math
from typing import Any

import numpy as np

from subtick.arm.constants import CONSTANTS
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Records
from subtick.jit import inline

MAX_TORQUE = 5.107  # N·m
LANES = 8  # arms in a block, stepped together in vector registers

# Ways in which real geared servos depart from the law above, each with the value that is off.
EFFECTS = {
    "friction_bias": 0.0,  # share by which friction is higher one way and lower the other
    "band_kick": 0.0,  # share of the band's torque that the motor starts with on leaving it
    "firmware_tick": TICK,  # rad, the resolution of the firmware's own loop
    "extra_weight": 0.0,  # share by which gravity exceeds the MJCF's
    "motor_lag": 0.0,  # s, first-order lag of the motor's torque
    "play": 0.0,  # rad each way between the link and the encoder
    "droop": 0.0,  # share of the supply lost per N·m of all five motors
}
SERVO = np.dtype(CONSTANTS.descr + [(name, float) for name in EFFECTS])


def plain_servos(constants: Records) -> Records:
    """`SERVO` records with these `CONSTANTS` and no further effects."""
    servos = np.empty(constants.shape, SERVO)
    servos[...] = (0.0,) * len(CONSTANTS.descr) + tuple(EFFECTS.values())
    servos[list(CONSTANTS.names or ())] = constants
    return servos


@inline
def clip(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@inline
def beyond(gap: float, band: float) -> float:
    """The part of `gap` that lies outside the dead band."""
    return gap - clip(gap, band)


@inline
def friction_limit(
    dry: float, load_share: float, stiction: float, motor: float, gravity: float, slip: float
) -> float:
    """The most that friction can hold; `slip` is the speed over the Stribeck speed."""
    return (dry + load_share * (abs(motor) + abs(gravity)) / 2) * (1 + stiction / (1 + slip * slip))


@inline
def _motor_torque(gap: float, kp: float, band: float, kick: float) -> float:
    return clip(kp * (gap - (1 - kick) * clip(gap, band)), MAX_TORQUE) if abs(gap) > band else 0.0


@inline
def _move_setpoint(b: Any, j: int, i: int, goal: float, h: float) -> float:
    """Chase `goal` as fast as the acceleration limit allows, braking in time to stop on it."""
    distance, accel = goal - b.setpoint[j, i], b.max_accel[j, i]
    wanted = clip(distance / h, math.sqrt(2 * accel * abs(distance)))
    b.setpoint_speed[j, i] += clip(wanted - b.setpoint_speed[j, i], accel * h)
    b.setpoint[j, i] += h * b.setpoint_speed[j, i]
    return b.setpoint[j, i]


@inline
def _drive_joint(b: Any, j: int, until: float, h: float) -> None:
    # The loop stays in here: around a mere call, LLVM would unroll it instead of vectorising.
    for i in range(LANES):
        angle, speed, tick = b.angle[j, i], b.speed[j, i], b.firmware_tick[j, i]
        b.encoder[j, i] = angle + clip(b.encoder[j, i] - angle, b.play[j, i])

        # A goal that arrives within the substep acts for its share of it.
        new = min(max((until - b.arrival[0, j, i]) / h, 0.0), 1.0)
        old = min(max(1 - (until - b.arrival[1, j, i]) / h, 0.0), 1.0 - new)
        mid = 1 - new - old
        goal = new * b.acting[0, j, i] + mid * b.acting[1, j, i] + old * b.acting[2, j, i]
        seen = np.rint(b.encoder[j, i] / tick) * tick + goal - _move_setpoint(b, j, i, goal, h)
        kp, band, kick = b.kp[j, i], b.band[j, i], b.band_kick[j, i]
        wanted = (1 - b.droop[j, i] * b.draw[i]) * (
            new * _motor_torque(b.acting[0, j, i] - seen, kp, band, kick)
            + mid * _motor_torque(b.acting[1, j, i] - seen, kp, band, kick)
            + old * _motor_torque(b.acting[2, j, i] - seen, kp, band, kick)
        )
        motor = b.motor[j, i] + (wanted - b.motor[j, i]) * h / (h + b.motor_lag[j, i])

        extra_weight = b.extra_weight[j, i] * b.gravity[j, i]
        gravity, slip = b.gravity[j, i] + extra_weight, speed / b.stribeck_speed[j, i]
        limit = friction_limit(
            b.dry[j, i], b.load_share[j, i], b.stiction[j, i], motor, gravity, slip
        )
        limit *= 1 + b.roughness[j, i] + math.copysign(1.0, speed) * b.friction_bias[j, i]
        stretch = h * b.sigma[j, i] * speed
        friction = (b.friction[j, i] + stretch) * limit / (limit + abs(stretch) + 1e-30)
        friction += b.grip[j, i] * (clip(b.friction[j, i] + stretch, limit) - friction)

        b.motor[j, i], b.friction[j, i] = motor, friction
        b.torque[j, i] = motor - friction - extra_weight + b.push[j, i]


@inline
def drive(block: Any, until: float, h: float) -> None:
    """Set a block's `torque` for the substep of `h` s that ends `until` s into the control step.

    Damping is left to the engine, which takes it implicitly.
    """
    for i in range(LANES):
        block.draw[i] = 0.0
        for j in range(JOINTS):
            block.draw[i] += abs(block.motor[j, i])
    for j in range(JOINTS):
        _drive_joint(block, j, until, h)

"""The servo law, which both engines call and the controllers' model borrows from.

    setpoint chases goal(t − dead time), within its acceleration, and brakes to stop on it
    e      = setpoint − reading, less the dead zone
    duty   = e · P/4 + Δe · D/8 + the start-up force in its own direction
    motor  = clip(kp · duty, ±max_torque)
    load   = motor_share · |motor| + (1 − motor_share) · |gravity|
    limit  = (dry + load_share · load) · (1 + stiction / (1 + (speed / stribeck_speed)²))
    friction ← (friction + h·σ·speed) / (1 + h·σ·|speed| / limit)
    torque = motor − damping · speed − friction

Friction is Dahl's, a spring that saturates at `limit`; its explicit form blows up at our step.
A share `grip` of it is a plain spring up to `limit`, which does not creep when it is shaken.
With backlash, that torque turns the rotor, and a spring beyond the gap turns the link.

An engine gets each joint's torque and armature, and solves (M + armature) · q̈ = torque − bias.
Damping and the gears' spring are taken implicitly, through the armature.
"""

import math
from typing import Any

import numpy as np

from subtick.arm.parameters import PARAMETERS
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Block
from subtick.jit import inline

LANES = 8  # arms in a block, stepped together in vector registers
SENT = 32  # goals remembered

# The controllers' model calls parts of the law in single precision, which a plain 1 would widen.
ONE: Any = np.float32(1)
_TINY: Any = np.float32(1e-30)
_LINK_CREEP = 0.002  # rad/s; below this speed the link's own friction is viscous
_EACH = (JOINTS, LANES)
_PER_JOINT = {
    # Made from the parameters.
    "stiffness": "N·m/rad",
    "dead_band": "rad",
    "max_accel": "rad/s²",
    "kick": "N·m, of the start-up force",
    # The state.
    "angle": "rad",
    "speed": "rad/s",
    "encoder": "rad, the angle as play and hysteresis leave it",
    "setpoint": "rad",
    "setpoint_speed": "rad/s",
    "sample_age": "s since Δe was taken",
    "sample": "rad, e at that time",
    "derivative": "N·m, of the D term",
    "motor": "N·m",
    "friction": "N·m",
    "slack": "rad, rotor minus link",
    "rotor_speed": "rad/s",
    # The surroundings, which the caller may change between steps.
    "push": "N·m",
    "contact_torque": "N·m, the surface's part of `push`; whoever sets `push` zeroes it",
    "rough_spot": "share of extra friction here",
    # Scratch of one substep.
    "cos": "",
    "sin": "",
    "gravity": "N·m",
    "bias": "N·m, gravity and Coriolis",
    "torque": "N·m",
    "armature": "kg·m²",
    "gear_torque": "N·m, were the link to stand still",
    "gear_damping": "N·m·s/rad, by which the link's speed lessens it",
}
BLOCK = np.dtype(
    [(name, float, _EACH) for name in (*PARAMETERS, *_PER_JOINT)]
    + [
        ("payload", float, LANES),  # kg
        ("surface_normal", float, (3, LANES)),  # the way in which a surface pushes the tip
        ("surface_level", float, LANES),  # m along that normal
        ("surface_stiffness", float, LANES),  # N/m
        ("contact_force", float, LANES),  # N
        ("has_surface", np.int64),
        ("draw", float, LANES),  # N·m, of all five motors
        ("mass", float, (JOINTS, *_EACH)),  # kg·m², scratch
        # Goals on their way: the three that can act in this step, and a ring of those sent.
        ("acting", float, (3, *_EACH)),  # rad, newest first
        ("arrival", float, (2, *_EACH)),  # s into the step
        ("aim", float, (3, *_EACH)),  # rad, what the firmware acts on for each of the three
        ("share", float, (3, *_EACH)),  # of the substep, for which it does
        ("sent", float, (SENT, 2, *_EACH)),  # rad, and s of lateness
        ("count", np.int64),  # of goals sent
        # Whether any lane has the part. If none has, skipping it changes nothing.
        *((f"has_{part}", np.int64) for part in ("profile", "derivative", "gears", "stops")),
    ],
    align=True,
)


@inline
def clip(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@inline
def beyond(gap: float, band: float) -> float:
    """The part of `gap` that lies outside the dead band."""
    return gap - clip(gap, band)


@inline
def chase(
    distance: float, speed: float, accel: float, top_speed: float, h: float, per_h: float
) -> float:
    """The setpoint's next speed, on its way to a goal at `distance`."""
    wanted = clip(distance * per_h, min(math.sqrt((accel + accel) * abs(distance)), top_speed))
    return speed + clip(wanted - speed, accel * h)


@inline
def gear_load(motor_share: float, motor: float, gravity: float) -> float:
    return motor_share * abs(motor) + (ONE - motor_share) * abs(gravity)


@inline
def friction_limit(
    dry: float, load_share: float, stiction: float, load: float, slip: float
) -> float:
    """The most that friction can hold; `slip` is the speed over the Stribeck speed."""
    return (dry + load_share * load) * (ONE + stiction / (ONE + slip * slip))


@inline
def slide(friction: float, stretch: float, limit: float, grip: float) -> float:
    """Friction after its spring is pulled by a further `stretch`."""
    dahl = (friction + stretch) * limit / (limit + abs(stretch) + _TINY)
    return dahl + grip * (clip(friction + stretch, limit) - dahl)


# Each stage below holds its own loop over the lanes: around a mere call, LLVM would unroll the
# loop instead of vectorising it.


@inline
def _take_goals(b: Block, j: int, until: float, h: float) -> None:
    """A goal that arrives within the substep acts for its share of it."""
    for i in range(LANES):
        new = min(max((until - b.arrival[0, j, i]) / h, 0.0), 1.0)
        old = min(max(1 - (until - b.arrival[1, j, i]) / h, 0.0), 1.0 - new)
        b.share[0, j, i], b.share[1, j, i], b.share[2, j, i] = new, 1 - new - old, old
        for k in range(3):
            b.aim[k, j, i] = b.acting[k, j, i]


@inline
def _follow_profile(b: Block, j: int, h: float) -> None:
    for i in range(LANES):
        distance = -b.setpoint[j, i]
        for k in range(3):
            distance += b.share[k, j, i] * b.acting[k, j, i]
        speed = chase(
            distance, b.setpoint_speed[j, i], b.max_accel[j, i], b.max_speed[j, i], h, 1 / h
        )
        setpoint = b.setpoint[j, i] + h * speed
        b.setpoint[j, i], b.setpoint_speed[j, i] = setpoint, speed
        setpoint += b.truncation[j, i] * (np.floor(setpoint / TICK + 1e-6) * TICK - setpoint)
        for k in range(3):
            b.aim[k, j, i] = setpoint if b.acceleration[j, i] > 0 else b.aim[k, j, i]


@inline
def _reading(b: Block, j: int, i: int) -> float:
    return np.rint(b.encoder[j, i] / b.firmware_tick[j, i]) * b.firmware_tick[j, i]


@inline
def _sample_derivative(b: Block, j: int, h: float) -> None:
    for i in range(LANES):
        aim = b.aim[0, j, i] if b.share[0, j, i] > 0.5 else b.aim[1, j, i]
        error, age = beyond(aim - _reading(b, j, i), b.dead_band[j, i]), b.sample_age[j, i] + h
        change, due = error - b.sample[j, i], age >= b.derivative_s[j, i]
        torque = b.kp[j, i] * b.d_gain[j, i] / 32 * change * (abs(change) > 1.5 * TICK)
        b.derivative[j, i] = torque if due else b.derivative[j, i]
        b.sample[j, i] = error if due else b.sample[j, i]
        b.sample_age[j, i] = age - b.derivative_s[j, i] * due


@inline
def _motor_torque(b: Block, j: int, i: int, gap: float) -> float:
    torque = b.stiffness[j, i] * beyond(gap, b.dead_band[j, i]) + b.derivative[j, i]
    kick = math.copysign(b.kick[j, i], torque) if abs(torque) > 1e-9 else 0.0
    return clip(torque + kick, b.max_torque[j, i])


@inline
def _turn_rotor(b: Block, j: int, h: float) -> None:
    for i in range(LANES):
        reading, wanted = _reading(b, j, i), 0.0
        for k in range(3):
            wanted += b.share[k, j, i] * _motor_torque(b, j, i, b.aim[k, j, i] - reading)
        wanted *= 1 - b.droop[j, i] * b.draw[i]
        motor = b.motor[j, i] + (wanted - b.motor[j, i]) * h / (h + b.motor_lag[j, i])

        speed, extra_weight = b.rotor_speed[j, i], b.extra_weight[j, i] * b.gravity[j, i]
        load = gear_load(b.motor_share[j, i], motor, b.gravity[j, i] + extra_weight)
        slip = speed / b.stribeck_speed[j, i]
        limit = friction_limit(b.dry[j, i], b.load_share[j, i], b.stiction[j, i], load, slip)
        limit *= 1 + b.rough_spot[j, i] + math.copysign(1.0, speed) * b.friction_bias[j, i]
        friction = slide(b.friction[j, i], h * b.sigma[j, i] * speed, limit, b.grip[j, i])

        b.motor[j, i], b.friction[j, i] = motor, friction
        b.torque[j, i] = motor - friction - b.damping[j, i] * speed + b.push[j, i] - extra_weight
        b.armature[j, i] = b.rotor_inertia[j, i] + h * b.damping[j, i]


@inline
def _mesh_gears(b: Block, j: int, h: float) -> None:
    """With backlash, the link feels the rotor only through the spring, and only in contact."""
    for i in range(LANES):
        outside = b.push[j, i] - b.extra_weight[j, i] * b.gravity[j, i]
        speed, give = b.speed[j, i], h / b.armature[j, i]
        free_speed = b.rotor_speed[j, i] + give * (b.torque[j, i] - outside)
        squeeze = beyond(b.slack[j, i] + h * (free_speed - speed), b.backlash[j, i])
        spring = b.gear_stiffness[j, i] / (1 + b.gear_stiffness[j, i] * h * give) * (squeeze != 0)
        drag = b.link_friction[j, i] / (abs(speed) + _LINK_CREEP)

        geared = b.backlash[j, i] > 0
        b.rotor_speed[j, i] = free_speed
        b.gear_torque[j, i], b.gear_damping[j, i] = spring * (squeeze + h * speed), spring * h
        b.torque[j, i] = spring * squeeze - drag * speed + outside if geared else b.torque[j, i]
        b.armature[j, i] = h * (spring * h + drag) if geared else b.armature[j, i]


@inline
def drive(b: Block, until: float, h: float) -> None:
    """Set `torque` and `armature` for the substep of `h` s that ends `until` s into the step."""
    for i in range(LANES):
        b.draw[i] = 0.0
        for j in range(JOINTS):
            b.draw[i] += abs(b.motor[j, i])
    # A stage takes all joints before the next begins, so that the processor overlaps them.
    for j in range(JOINTS):
        _take_goals(b, j, until, h)
    for j in range(JOINTS if b.has_profile else 0):
        _follow_profile(b, j, h)
    for j in range(JOINTS if b.has_derivative else 0):
        _sample_derivative(b, j, h)
    for j in range(JOINTS):
        _turn_rotor(b, j, h)
    for j in range(JOINTS if b.has_gears else 0):
        _mesh_gears(b, j, h)


@inline
def follow_links(b: Block, h: float) -> None:
    """Once the engine has moved the links: stop them, and bring rotors and encoders along."""
    for j in range(JOINTS):
        if b.has_stops:
            for i in range(LANES):
                stopped = min(max(b.angle[j, i], b.low_stop[j, i]), b.high_stop[j, i])
                b.speed[j, i] *= stopped == b.angle[j, i]
                b.angle[j, i] = stopped
        if b.has_gears:
            for i in range(LANES):
                torque = b.gear_torque[j, i] - b.gear_damping[j, i] * b.speed[j, i]
                b.rotor_speed[j, i] -= h * torque / (b.rotor_inertia[j, i] + h * b.damping[j, i])
                b.slack[j, i] += h * (b.rotor_speed[j, i] - b.speed[j, i])
        for i in range(LANES):
            b.rotor_speed[j, i] = b.rotor_speed[j, i] if b.backlash[j, i] > 0 else b.speed[j, i]
            angle, play = b.angle[j, i], b.play[j, i]
            lowest = angle - play - b.hysteresis[j, i] * TICK
            b.encoder[j, i] = min(max(b.encoder[j, i], lowest), angle + play)

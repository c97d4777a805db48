"""What the arm carries, and how hard a joint must push to move it.

A push is the gap in rad from the reading to the goal, and a `way` is −1 or 1.
"""

from typing import Any

import numpy as np

from subtick.arm.dynamics import cos_and_sin, holding_torques
from subtick.arm.parameters import dead_band, duty_torque, stiffness
from subtick.arm.servo import beyond, clip
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Records
from subtick.jit import inline, kernel

HEAVIEST = 0.8  # kg, more than the arm can hold at full reach
UNSURE = 0.06  # kg of payload, that errors in the constants can feign
_WEIGHING_S = 0.25
_WEIGHING_SPEED = 0.7  # rad/s; a faster joint's push says more of its lag than of its load
_MARGIN = 1.5  # by which the friction of the arm at hand may exceed that of its constants

LoadedJoint = Any
_LOADED_JOINT = np.dtype(
    [
        *((name, float) for name in ("zero", "dry", "stiction", "stiffness", "dead_band")),
        ("kick", float),  # N·m
        ("per_motor", float),  # friction for each N·m of the motor
        ("per_weight", float),  # and of the weight
        ("bare", float),  # N·m, the weight with an empty gripper
        ("per_kg", float),  # N·m
    ]
)


class Load:
    """The weight on each joint, with a payload that is learnt while the arm moves."""

    def __init__(self, constants: Records) -> None:
        self.joints = joints = np.zeros(JOINTS, _LOADED_JOINT)
        joints[["zero", "dry", "stiction"]] = constants[["zero", "dry", "stiction"]]
        joints["stiffness"], joints["dead_band"] = stiffness(constants), dead_band(constants)
        joints["kick"] = duty_torque(constants["kp"], constants["startup_force"])
        joints["per_motor"] = constants["load_share"] * constants["motor_share"]
        joints["per_weight"] = constants["load_share"] - joints["per_motor"]
        self.payload = 0.0  # kg
        self.move_to(np.zeros(JOINTS))

    def move_to(self, angle: Floats) -> None:
        _move_to(self.joints, angle)

    def sag(self, payload: float | None = None) -> Floats:
        """The push (5,) that bears the weight, with this payload in kg or that we are sure of."""
        sure = min(self.payload, 2 * max(self.payload - UNSURE, 0.0))
        return _sags(self.joints, float(sure if payload is None else payload))

    def weigh(self, push: Floats, speed: Floats, dt: float) -> None:
        """Learn the payload from the `push` (5,) that keeps the slowly moving joints going."""
        change = _unexplained_kg(self.joints, self.payload, push, speed)
        self.payload = min(max(self.payload + change * dt / _WEIGHING_S, 0.0), HEAVIEST)


@inline
def _push(joint: LoadedJoint, torque: float) -> float:
    push = beyond(torque, joint.kick) / joint.stiffness
    return push + clip(push, joint.dead_band)


@inline
def sag(joint: LoadedJoint, payload: float) -> float:
    return _push(joint, joint.bare + joint.per_kg * payload)


@inline
def breakaway(joint: LoadedJoint, way: float, payload: float) -> float:
    """The most push in this `way` that it can take to break a joint free."""
    weight, sticking = joint.bare + joint.per_kg * payload, 1 + joint.stiction
    torque = way * weight + _MARGIN * sticking * (joint.dry + joint.per_weight * abs(weight))
    # Friction also grows with the motor's own torque.
    return _push(joint, torque / max(1 - np.sign(torque) * joint.per_motor * sticking, 0.3))


@kernel
def _move_to(joints: Records, angle: Floats) -> None:
    pose = np.empty(JOINTS)
    for j in range(JOINTS):
        pose[j] = angle[j] + joints[j].zero
    cos, sin = cos_and_sin(pose)
    bare, laden = holding_torques(cos, sin, 0.0), holding_torques(cos, sin, 1.0)
    for j in range(JOINTS):
        joints[j].bare, joints[j].per_kg = bare[j], laden[j] - bare[j]


@kernel
def _sags(joints: Records, payload: float) -> Floats:
    sags = np.empty(JOINTS)
    for j in range(JOINTS):
        sags[j] = sag(joints[j], payload)
    return sags


@kernel
def _unexplained_kg(joints: Records, payload: float, push: Floats, speed: Floats) -> float:
    """By least squares, shrunk where the payload has little leverage."""
    along, leverage = 0.0, 2.0
    for j in range(JOINTS):
        if 0 < abs(speed[j]) < _WEIGHING_SPEED:
            joint, driving = joints[j], beyond(push[j], joints[j].dead_band)
            motor = driving * joint.stiffness + joint.kick * np.sign(driving)
            weight = joint.bare + joint.per_kg * payload
            friction = joint.dry + joint.per_motor * abs(motor) + joint.per_weight * abs(weight)
            along += (motor - np.sign(speed[j]) * friction - weight) * joint.per_kg
            leverage += joint.per_kg**2
    return along / leverage

"""The weight on each joint, and the push that bears and moves it.

A push is the gap in rad from the reading to the goal.
"""

from typing import Any

import numpy as np

from subtick.arm.dynamics import cos_and_sin, holding_torques
from subtick.arm.parameters import dead_band, duty_torque, stiffness
from subtick.arm.push import push_for
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Records
from subtick.jit import inline, kernel

FRICTION_MARGIN = 1.75  # by which an arm's friction may exceed that of its constants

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


def loaded_joints(constants: Records) -> Records:
    """The five joints of an arm with these `SERVO` records, for `move_to` to pose."""
    joints = np.zeros(JOINTS, _LOADED_JOINT)
    joints[["zero", "dry", "stiction"]] = constants[["zero", "dry", "stiction"]]
    joints["stiffness"], joints["dead_band"] = stiffness(constants), dead_band(constants)
    joints["kick"] = duty_torque(constants["kp"], constants["startup_force"])
    joints["per_motor"] = constants["load_share"] * constants["motor_share"]
    joints["per_weight"] = constants["load_share"] - joints["per_motor"]
    return joints


@kernel
def move_to(joints: Records, angle: Floats) -> None:
    pose = np.empty(JOINTS)
    for j in range(JOINTS):
        pose[j] = angle[j] + joints[j].zero
    cos, sin = cos_and_sin(pose)
    bare, laden = holding_torques(cos, sin, 0.0), holding_torques(cos, sin, 1.0)
    for j in range(JOINTS):
        joints[j].bare, joints[j].per_kg = bare[j], laden[j] - bare[j]


@inline
def push(joint: LoadedJoint, payload: float, friction: float) -> float:
    """The push that bears `payload` kg against this many times the sliding friction.

    `friction` has the sign of the way to move.
    """
    weight = joint.bare + joint.per_kg * payload
    torque = weight + friction * (joint.dry + joint.per_weight * abs(weight))
    # Friction also grows with the motor's own torque, though never so fast that it locks.
    torque /= max(1 - np.sign(torque) * friction * joint.per_motor, 0.3)
    # The dead band is crossed gradually, so that the push does not jump with the torque's sign.
    gap = push_for(torque, joint.stiffness, joint.kick, joint.dead_band)
    return gap * min(abs(torque) / (joint.kick + 1e-9), 1.0)


@kernel
def sag(joints: Records, payload: float) -> Floats:
    """The push (5,) that bears the arm and `payload` kg."""
    each = np.empty(JOINTS)
    for j in range(JOINTS):
        each[j] = push(joints[j], payload, 0.0)
    return each

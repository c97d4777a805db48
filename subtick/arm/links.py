"""The MJCF, and the numbers that the compiled dynamics read from it."""

from pathlib import Path

import mujoco
import numpy as np

from subtick.arm.units import JOINTS
from subtick.arrays import Floats

MJCF = Path(__file__).with_name("so101.xml")


def load_model() -> mujoco.MjModel:
    return mujoco.MjModel.from_xml_string(MJCF.read_text(encoding="utf-8"))


def _point_inertia(place: Floats) -> Floats:
    """Inertia about the origin of 1 kg at `place`."""
    return place @ place * np.eye(3) - np.outer(place, place)


def _rotation(quaternion: Floats) -> Floats:
    matrix = np.empty(9)
    mujoco.mju_quat2Mat(matrix, quaternion)
    return matrix.reshape(3, 3).round(12)  # exact zeros let the compiler drop most terms


def _mass_properties(model: mujoco.MjModel) -> tuple[Floats, Floats, Floats]:
    """Each link with the bodies fixed to it, about its joint and in its own frame."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    mass, moment, inertia = np.zeros(JOINTS), np.zeros((JOINTS, 3)), np.zeros((JOINTS, 3, 3))
    for link, carrier in enumerate(model.jnt_bodyid):
        to_link = data.xmat[carrier].reshape(3, 3).T
        for body in np.flatnonzero(model.body_weldid == carrier):
            centre = to_link @ (data.xipos[body] - data.xpos[carrier])
            axes = to_link @ data.ximat[body].reshape(3, 3)
            mass[link] += model.body_mass[body]
            moment[link] += model.body_mass[body] * centre
            inertia[link] += model.body_mass[body] * _point_inertia(centre)
            inertia[link] += axes * model.body_inertia[body] @ axes.T
    return mass, moment, inertia


_model = load_model()

# Every joint turns about its link's z axis.
OFFSET = _model.body_pos[_model.jnt_bodyid]  # (5, 3) m, in the parent's frame
ROTATION = np.array([_rotation(each) for each in _model.body_quat[_model.jnt_bodyid]])  # (5, 3, 3)
MASS, MOMENT, INERTIA = _mass_properties(_model)  # (5,) kg, (5, 3) kg·m, (5, 3, 3) kg·m²
TIP = _model.body("payload").pos.reshape(1, 3).copy()  # (1, 3) m, in the last link's frame
ROTOR_INERTIA = float(_model.dof_armature[0])  # kg·m²
GRAVITY = -float(_model.opt.gravity[2])  # m/s²
JOINT_RANGE = _model.jnt_range.copy()  # (5, 2) rad, the vendor's
WEIGHT_BEARING = (1, 2, 3)  # the joints whose zero matters to gravity

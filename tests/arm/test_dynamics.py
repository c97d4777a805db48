import xml.etree.ElementTree as ElementTree

import mujoco
import numpy as np
import pytest

from subtick.arm.dynamics import cos_and_sin, gravity_torque, mass_row, tip_position
from subtick.arm.links import ROTOR_INERTIA, load_model

POSES = np.random.default_rng(0).uniform(-1.7, 1.7, (20, 5))


def at(model, pose):
    """MuJoCo's data at rest in `pose`, and its mass matrix of the five joints without rotors."""
    data = mujoco.MjData(model)
    data.qpos[:5] = pose
    mujoco.mj_forward(model, data)
    mass = np.zeros((model.nv, model.nv))
    for unit, row in zip(np.eye(model.nv), mass, strict=True):
        mujoco.mj_mulM(model, data, row, unit)
    return data, (mass - np.diag(model.dof_armature))[:5, :5]


@pytest.mark.parametrize("payload", [0.0, 0.3])
def test_gravity_mass_and_tip_agree_with_mujoco(payload):
    model = load_model()
    model.body("payload").mass = payload
    for pose in POSES:
        data, mass = at(model, pose)
        ours = np.array([mass_row(j, *cos_and_sin(pose), payload) for j in range(5)])
        assert ours == pytest.approx(np.triu(mass), abs=1e-10)
        assert gravity_torque(pose[None], np.array([payload]))[0] == pytest.approx(
            data.qfrc_bias, abs=1e-9
        )
        assert tip_position(pose[None])[0] == pytest.approx(data.body("payload").xpos, abs=1e-9)


def test_our_model_agrees_with_the_vendors(public_data):
    tree = ElementTree.parse(public_data / "so101-model" / "so101_new_calib.xml").getroot()
    tree.remove(tree.find("asset"))
    for parent in list(tree.iter()):
        for geom in parent.findall("geom"):
            parent.remove(geom)
    vendor = mujoco.MjModel.from_xml_string(ElementTree.tostring(tree, encoding="unicode"))
    ours = load_model()
    for pose in POSES:
        (their_data, their_mass), (our_data, our_mass) = at(vendor, pose), at(ours, pose)
        assert our_data.qfrc_bias == pytest.approx(their_data.qfrc_bias[:5], abs=1e-6)
        assert our_mass == pytest.approx(their_mass, abs=1e-7)
        assert our_data.body("payload").xpos == pytest.approx(
            their_data.site("gripperframe").xpos, abs=1e-6
        )
    assert ours.jnt_range == pytest.approx(vendor.jnt_range[:5], abs=1e-5)
    assert ROTOR_INERTIA == 0.03246

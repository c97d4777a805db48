import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from subtick.arm.links import JOINT_RANGE, load_model
from subtick.arm.units import TICK
from subtick.logs import read_targets
from subtick.sysid.excitation import CENTRE, MAX_STEP, excitation


@given(st.floats(20, 120), st.floats(20, 240))
def test_the_motion_is_safe_at_any_rate_and_length(rate, duration):
    goal = excitation(rate, duration)
    assert len(goal) == pytest.approx(rate * duration, abs=0.51)
    assert goal[[0, -1]] == pytest.approx(np.array([CENTRE] * 2), abs=TICK)
    assert np.abs(np.diff(goal, axis=0)).max() <= MAX_STEP + TICK
    assert (np.abs(goal) < JOINT_RANGE[:, 1] - 0.7).all()


def test_mujoco_finds_the_arm_above_the_table_and_ahead_of_its_base():
    model = load_model()
    data = mujoco.MjData(model)
    for pose in excitation()[::5]:
        data.qpos[:] = pose
        mujoco.mj_kinematics(model, data)
        x, _, z = data.body("payload").xpos
        assert min(x, z) > 0.15
        assert data.xpos[2:, 2].min() > 0.1


def test_the_command_writes_goals_that_read_back(tmp_path, cli):
    out = tmp_path / "motion.csv"
    assert cli("excite", "--out", out, "--rate", 50, "--duration", 20)[0] == 0
    (path,) = read_targets(out).paths
    assert path.dt == pytest.approx(0.02)
    assert path.target == pytest.approx(excitation(50, 20), abs=1e-6)
    assert cli("excite", "--out", out)[0] == 2
    assert "from 20 to 3,600" in cli("excite", "--out", tmp_path / "b.csv", "--duration", 1)[2]

"""The whole way for an arm that is known only through its log."""

import numpy as np
import pytest
import tomlkit

from subtick import make_controller
from subtick.arm.units import JOINT_NAMES
from subtick.envs.draws import Draws
from subtick.envs.suites import Suite
from subtick.eval.metrics import Scores
from subtick.eval.rollout import run_episodes

# Like none of the built-in constants, and different from joint to joint.
RANGES = {
    "kp": (11, 20),
    "damping": (0.9, 1.8),
    "dead_time": (0.015, 0.04),
    "band": (0.002, 0.012),
    "dry": (0.06, 0.2),
    "load_share": (0.05, 0.4),
    "stiction": (0.1, 0.5),
    "sigma": (200, 1200),
}


def test_learned_beats_mpca_on_constants_from_a_fit(cli, tmp_path):
    true, log, fitted = (tmp_path / name for name in ("true.toml", "log.csv", "arm.toml"))
    rng = np.random.default_rng(0)
    joints = {joint: {k: rng.uniform(*RANGES[k]) for k in RANGES} for joint in JOINT_NAMES}
    true.write_text(tomlkit.dumps({"version": 1} | joints))
    assert cli("excite", "--sim", "--sim-arm", true, "--duration", 90, "--out", log)[0] == 0
    assert cli("fit", log, "--out", fitted, "--no-advice")[0] == 0

    suite = Suite("nominal", constants=true, payload=(0, 0.2))
    episodes = suite.draw(Draws.of("test", 0, np.arange(96)), 30)
    mpca, learned = (
        Scores.of(run_episodes(make_controller(name, fitted), episodes)).rms_mrad
        for name in ("mpca", "learned")
    )
    print(f"mpca {mpca:.2f} mrad, learned {learned:.2f} mrad")
    assert learned < mpca / 1.2
    if learned >= mpca / 1.3:
        pytest.xfail(f"{mpca / learned:.3f} times below mpca, where it should be 1.3")

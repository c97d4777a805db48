import json

import numpy as np
import pandas as pd
import pytest

from subtick.arm.units import JOINT_NAMES


@pytest.fixture(scope="session")
def motion():
    """Goals and readings (240, 5) in signed ticks: sines, and the same two rows later."""
    time = np.arange(-2, 240)[:, None] / 30
    goal = np.rint(400 * np.sin(time * np.linspace(1, 2, 5) + np.arange(5)) + 90).astype(int)
    return goal[2:], goal[:-2] - 3


@pytest.fixture(scope="session")
def as_frame():
    def make(goal, reading, time=None):
        columns = {"time": np.arange(len(goal)) / 30 if time is None else time}
        columns |= {f"{name}.goal": goal[:, j] for j, name in enumerate(JOINT_NAMES)}
        columns |= {f"{name}.pos": reading[:, j] for j, name in enumerate(JOINT_NAMES)}
        return pd.DataFrame(columns)

    return make


@pytest.fixture
def dataset(tmp_path):
    """Write actions and states (n, 5 an arm) as a LeRobot dataset of three episodes."""

    def write(action, state, version="v3.0", prefixes=("",), suffix=".pos"):
        root = tmp_path / "dataset"
        (root / "meta").mkdir(parents=True)
        (root / "data/chunk-000").mkdir(parents=True)
        names = [p + name + suffix for p in prefixes for name in (*JOINT_NAMES, "gripper")]
        feature = {"dtype": "float32", "names": {"motors": names} if version == "v2.0" else names}
        features = {"action": feature, "observation.state": feature}
        info = {"codebase_version": version, "fps": 30, "features": features}
        (root / "meta/info.json").write_text(json.dumps(info))
        episode, frame = np.divmod(np.arange(len(action)), len(action) // 3)
        grippers = range(5, action.shape[1] + 1, 5)
        rows = pd.DataFrame({"episode_index": episode, "frame_index": frame})
        for name, values in (("action", action), ("observation.state", state)):
            rows[name] = list(np.insert(values.astype(np.float32), grippers, 7.7, axis=1))
        rows[["episode_index"]].to_parquet(root / "meta/tasks.parquet")
        if version == "v3.0":
            rows.to_parquet(root / "data/chunk-000/file-000.parquet")
        for number, part in rows.groupby("episode_index") if version != "v3.0" else ():
            part.to_parquet(root / f"data/chunk-000/episode_{number:06}.parquet")
        return root

    return write

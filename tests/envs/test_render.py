import os
import runpy
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageSequence
from scipy.ndimage import distance_transform_edt

from subtick import InputError
from subtick.arm.dynamics import tip_position
from subtick.envs.render import BACKGROUND, GHOST, Camera

ENV = "subtick:SO101Track-v0"
CAMERA = Camera()
ZERO = np.zeros(5)


def ghost(frame):
    return (frame == GHOST).all(axis=2)


def arm(frame):
    return frame[..., 0].astype(int) - frame[..., 2] > 100  # yellow


@pytest.mark.parametrize("engine", ["mujoco", "fast"])
def test_a_frame_shows_the_true_angle_and_the_present_target(engine):
    env = gym.make(ENV, render_mode="rgb_array", engine=engine, rate_hz=50)
    env.reset(seed=3)
    for _ in range(60):
        observation, *_, info = env.step(np.full(5, 0.5))
    frame = env.render()
    assert (frame.shape, frame.dtype, env.metadata["render_fps"]) == ((400, 480, 3), np.uint8, 50)
    assert np.array_equal(frame, CAMERA.draw(info["true_angle"], observation["target"][0]))
    assert not np.array_equal(frame, CAMERA.draw(observation["target"][0], info["true_angle"]))


def test_the_vector_env_renders_what_single_envs_do():
    envs = gym.make_vec(ENV, 3, render_mode="rgb_array", engine="fast")
    envs.reset(seed=[5, 6, 7])
    env = gym.make(ENV, render_mode="rgb_array", engine="fast")
    for seed, frame in zip((5, 6, 7), envs.render(), strict=True):
        env.reset(seed=seed)
        assert np.array_equal(frame, env.render())


@given(arrays(float, 5, elements=st.floats(-1.1, 1.1)))
def test_an_arm_on_target_is_in_view_and_hides_its_ghost_but_for_a_rim(pose):
    frame = CAMERA.draw(pose, pose)
    assert (frame[[0, -1]] == BACKGROUND).all()
    assert (frame[:, [0, -1]] == BACKGROUND).all()
    solid = arm(frame) | (frame.max(axis=2) < 100)
    assert 0 < distance_transform_edt(~solid)[ghost(frame)].max() < 6


@pytest.mark.parametrize("bend", [-0.6, 0.6])
def test_the_ghost_lies_on_the_side_to_which_the_kinematics_move_the_tip(bend):
    target = np.array([0, 0, bend, 0, 0])
    rises = np.diff(tip_position(np.array([ZERO, target]))[:, 2]).item() > 0
    frame = CAMERA.draw(ZERO, target)
    ghost_row, arm_row = (np.nonzero(each(frame)[:, 340:])[0].mean() for each in (ghost, arm))
    assert (arm_row - ghost_row) * (1 if rises else -1) > 30


def test_check_env_passes_with_no_display_and_loads_no_graphics_library():
    code = f"""
import sys, gymnasium
from gymnasium.utils.env_checker import check_env
sys.modules["OpenGL"] = sys.modules["glfw"] = None
env = gymnasium.make("{ENV}", render_mode="rgb_array", engine="fast").unwrapped
check_env(env)
print(env.render().shape)
"""
    bare = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "MUJOCO_GL")}
    done = subprocess.run([sys.executable, "-c", code], env=bare, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("(400, 480, 3)\n", "")


def test_without_a_render_mode_there_is_no_frame():
    env = gym.make(ENV, engine="fast").unwrapped
    env.reset(seed=0)
    assert env.render() is None


def test_misuse_is_named():
    with pytest.raises(InputError, match="choose from rgb_array"):
        gym.make_vec(ENV, 2, render_mode="depth_array")
    with pytest.raises(InputError, match="arms to render must be from 1 to 1,024"):
        gym.make_vec(ENV, 4096, render_mode="rgb_array")
    with pytest.raises(InputError, match=r"reset\(\) before render"):
        gym.make_vec(ENV, 2, render_mode="rgb_array").render()


def test_the_animation_plays_in_real_time_and_stays_small(tmp_path):
    script = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "animation.py"))
    script["main"](tmp_path / "tracking.gif")
    with Image.open(tmp_path / "tracking.gif") as gif:
        assert sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif)) == 6000
    assert (tmp_path / "tracking.gif").stat().st_size < 1_000_000

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from subtick.arm.servo import EFFECTS
from subtick.arm.units import to_ticks
from subtick.envs.draws import Draws
from subtick.envs.paths import policy
from subtick.envs.simulation import Simulation
from subtick.envs.suites import SUITES
from subtick.envs.training import training_episodes


def draw(suite, arms=96, rate=30, split="test", **more):
    return SUITES[suite].draw(Draws.of(split, 0, np.arange(arms)), rate, **more)


def angles(episodes, engine):
    sim, rows = Simulation(episodes, engine), []
    for k in range(episodes.steps):
        sim.step(to_ticks(episodes.targets[:, k]))
        rows.append(sim.angle.copy())
    return np.array(rows)


@pytest.mark.parametrize("suite", SUITES)
def test_the_engines_agree_over_20_s(suite):
    episodes = draw(suite, 8, path_s=20)
    difference = angles(episodes, "fast") - angles(episodes, "mujoco")
    assert np.sqrt(np.mean(difference**2)) < 1e-5


@pytest.mark.parametrize("engine", ["fast", "mujoco"])
def test_an_episode_does_not_depend_on_its_batch(engine):
    alone = SUITES["unseen"].draw(Draws.of("test", 0, [10]), 30)
    assert np.array_equal(angles(alone, engine)[:, 0], angles(draw("unseen", 13), engine)[:, 10])


def test_splits_and_seeds_share_no_episode():
    splits = ("train", "validation", "test")
    keys = [Draws.of(split, seed, np.arange(500)).keys for split in splits for seed in range(5)]
    assert len(np.unique(keys)) == 7500


def test_paths_start_still_and_have_the_stated_speed():
    episodes = draw("drift")
    assert (episodes.steps, episodes.lead_in) == (195, 15)
    assert np.bincount(episodes.family).tolist() == [24] * 4
    speed = np.diff(episodes.targets[:, :196], axis=1) * 30
    assert not speed[:, :15].any()
    assert np.sqrt(np.mean(speed[:, 15:] ** 2)) == pytest.approx(0.25, rel=0.1)


def test_a_path_is_the_same_at_every_rate():
    slow, fast = draw("drift", 8, 30).targets, draw("drift", 8, 120).targets
    assert fast[:, :780:4] == pytest.approx(slow[:, :195], abs=1e-9)


def test_policy_paths_are_smoothed_steps_of_speed():
    draws, time = Draws.of("test", 0, [3]), np.arange(-1, 6, 1e-3)
    speed = np.gradient(policy(draws, time[None])[0, :, 0], time)
    chunk = np.floor((time - 0.249) / 0.5).clip(-1, 10)
    levels = np.interp(0.499 + 0.5 * chunk, time, speed)
    assert speed[:6000] == pytest.approx(gaussian_filter1d(levels, 83)[:6000], abs=0.01)


def test_suites_draw_within_their_ranges():
    load, unseen = draw("load", 1000), draw("unseen", 1000)
    for values, low, high in [
        (load.servos["kp"], 16 * 0.85, 16 * 1.15),
        (load.servos["dry"], 0.06, 0.18),
        (load.servos["band"], 0.009, 0.015),
        (load.servos["dead_time"], 0.023, 0.033),
        (np.log(load.servos["sigma"]), np.log(100), np.log(1500)),
        (load.world["payload"], 0, 0.2),
        (draw("sticky", 1000).servos["load_share"], 0.45, 0.75),
        (np.abs(unseen.servos["damping"] / 1.7 - 1), 0.25, 0.35),
        (unseen.world["payload"], 0.3, 0.4),
    ]:
        assert [values.min(), values.max()] == pytest.approx([low, high], abs=(high - low) / 100)
    assert sorted(set(draw("study").servos["kp"].round(2).flat)) == [12.31, 13.64, 22.12]


@pytest.mark.parametrize("suite", [name for name in SUITES if name != "heldout"])
def test_training_effects_are_off_in_the_six_suites(suite):
    servos = draw(suite).servos
    assert all((servos[name] == off).all() for name, off in EFFECTS.items())


def test_training_leaves_unseen_and_heldout_unseen():
    episodes = training_episodes(Draws.of("train", 0, np.arange(1000)), 1 / 30, None, 1.0)
    for gain in ("kp", "damping"):
        assert np.abs(episodes.servos[gain] / episodes.nominal[gain] - 1).max() <= 0.25
    assert episodes.world["payload"].max() <= 0.25
    assert not episodes.world["repeats"].any()
    assert not any(episodes.servos[name].any() for name in ("motor_lag", "play", "droop"))
    assert 1.9 < np.abs(np.diff(episodes.targets, axis=1)).max() * 30 < 2.1

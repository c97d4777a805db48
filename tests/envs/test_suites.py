import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from subtick import InputError, Suite
from subtick.arm.units import TICK, to_ticks
from subtick.envs.draws import Draws
from subtick.envs.paths import policy
from subtick.envs.simulation import Simulation
from subtick.envs.suites import SUITES, get_suite
from subtick.envs.training import training_episodes
from subtick.logs import read_targets

REAL = [name for name, suite in SUITES.items() if suite.constants in ("lerobot", "stiff")]


def draw(suite, arms=96, rate=30, split="test", **more):
    return SUITES[suite].draw(Draws.of(split, 0, np.arange(arms)), rate, **more)


def angles(episodes, engine):
    sim, rows = Simulation(episodes, engine), []
    for k in range(episodes.steps):
        sim.step(to_ticks(episodes.targets[:, k]))
        rows.append(sim.angle.copy())
    return np.array(rows)


@pytest.mark.parametrize("suite", [name for name in SUITES if name not in REAL])
def test_the_engines_agree_on_ideal_servos_over_20_s(suite):
    episodes = draw(suite, 8, path_s=20)
    difference = angles(episodes, "fast") - angles(episodes, "mujoco")
    assert np.sqrt(np.mean(difference**2)) < 1e-5


@pytest.mark.parametrize("suite", ["lerobot", "pressed"])
def test_the_engines_agree_on_the_real_servo_over_6_s(suite):
    episodes = draw(suite, 8)
    difference = angles(episodes, "fast") - angles(episodes, "mujoco")
    assert np.sqrt(np.mean(difference**2)) < 1e-5


@pytest.mark.parametrize("suite", ["lerobot", "stiff"])
def test_over_20_s_the_engines_part_no_more_often_than_one_does_from_itself(suite):
    """On about half of the real servos, a rounding error grows until it flips a tick."""
    episodes = draw(suite, 16, path_s=20)
    fast, reference = angles(episodes, "fast"), angles(episodes, "mujoco")
    episodes.start_error += 1e-14
    others = reference, angles(episodes, "fast")
    with_mujoco, with_itself = (np.sum(np.abs(fast - o).max(axis=(0, 2)) < 1e-5) for o in others)
    assert with_mujoco >= with_itself - 2 >= 5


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


def test_lerobot_has_both_groups_of_acceleration_and_the_payloads_of_load():
    lerobot = draw("lerobot", 1000)
    quick = lerobot.servos["acceleration"] > 500
    assert quick.all(axis=1).mean() == quick.mean() == pytest.approx(1 / 3, abs=0.04)
    assert np.ptp(lerobot.servos["backlash"]) == pytest.approx(0.008, rel=0.01)
    assert np.array_equal(lerobot.world["payload"], draw("load", 1000).world["payload"])


def test_training_leaves_unseen_and_heldout_unseen():
    episodes = training_episodes(Draws.of("train", 0, np.arange(1000)), 1 / 30, None, 1.0, 6, False)
    for gain in ("kp", "damping"):
        assert np.abs(episodes.servos[gain] / episodes.nominal[gain] - 1).max() <= 0.25
    assert episodes.world["payload"].max() <= 0.25
    assert not episodes.world["dropped_reads"].any()
    assert not any(episodes.servos[name].any() for name in ("motor_lag", "play", "droop"))
    assert 1.9 < np.abs(np.diff(episodes.targets, axis=1)).max() * 30 < 2.1


def sense(steps=120, **factors):
    """True angles and readings in rad, (steps, 8, 5), of an ideal arm with these factors."""
    episodes = Suite("nominal", path="multisine", **factors).draw(Draws.of("test", 0, range(8)), 30)
    sim, rows = Simulation(episodes), []
    for k in range(steps):
        sim.step(to_ticks(episodes.targets[:, k]))
        rows.append([sim.angle.copy(), sim.reading * TICK])
    return np.moveaxis(rows, 1, 0)


@pytest.mark.parametrize("bits", [8, 10, 14])
def test_a_reading_is_the_nearest_step_of_its_bits_and_the_controller_is_told(bits):
    (angle, reading), step = sense(bits=bits), 2 * np.pi / 2**bits
    assert reading == pytest.approx(np.rint(angle / step) * step)
    assert Suite(bits=bits).nominal()[0].bits == bits


@pytest.mark.parametrize(
    ("factors", "rms"), [({"noise": 0.003}, 0.003), ({"eccentricity": 0.01}, 0.01 / 2**0.5)]
)
def test_a_sensors_error_has_the_stated_size(factors, rms):
    angle, reading = sense(bits=16, **factors)
    assert np.sqrt(np.mean((reading - angle) ** 2)) == pytest.approx(rms, rel=0.15)


def test_a_reading_is_as_old_as_its_delay():
    angle, reading = sense(bits=16, delay=0.05)
    assert reading[2:] == pytest.approx((angle[1:-1] + angle[:-2]) / 2, abs=TICK / 16)


def test_a_dropped_read_gives_the_last_reading_again():
    _, reading = sense(bits=16, noise=0.001, dropped_reads=0.3)
    assert (np.diff(reading, axis=0) == 0).all(axis=2).mean() == pytest.approx(0.3, abs=0.04)


def test_a_disturbance_deflects_the_arm_by_torque_over_stiffness():
    def push(time, angle, speed):
        return np.outer(time > 1, [0.5, 0, 0, 0, 0])

    plain, pushed = (sense(dry=0, **more)[0][..., 0] for more in ({}, {"disturbance": push}))
    assert (pushed - plain)[:45] == pytest.approx(0)
    assert (pushed - plain)[60:].mean() == pytest.approx(0.5 / 13.64, rel=0.02)


@pytest.mark.parametrize("name", ["cogging", "roughness"])
def test_the_gears_ripple_at_their_pitch(name):
    episodes = Suite("nominal", gear_pitch=40, **{name: 0.2}).draw(Draws.of("test", 0, [0]), 30)
    sim, pitch = Simulation(episodes), {"cogging": 1.62 * 40, "roughness": 40}[name]
    angle = sim.angle.copy()
    sim.step(sim.goal)
    ripple = sim.plant.get({"cogging": "push", "roughness": "rough_spot"}[name])
    assert ripple == pytest.approx(0.2 * np.sin(pitch * angle))


def test_a_payload_and_a_push_come_and_go_at_their_times():
    episodes = draw("unseen", 1)
    episodes.world[["pick_up", "put_down", "push_from", "push_until"]] = 1, 3, 2, 2.3
    sim, rows = Simulation(episodes), []
    for _ in range(135):
        sim.step(sim.goal)
        rows.append([sim.plant.blocks["payload"][0, 0], np.abs(sim.plant.get("push")).max()])
    assert np.sum(rows, axis=0) / 30 == pytest.approx([2 * episodes.world["payload"][0], 0.09])


def test_a_suite_file_is_the_same_as_the_object(tmp_path):
    (tmp_path / "waves.py").write_text("def wave(t, rng): return t[:, None] * rng.random(5) / 9")
    text = 'Base = "load"\nbacklash = [0, 0.01]\npayload = 0.3\npath = "waves:wave"'
    (tmp_path / "mine.toml").write_text(text)
    filed = get_suite(tmp_path / "mine.toml")
    made = Suite("load", "mine", path=filed.path, backlash=(0, 0.01), payload=0.3)
    first, second = (each.draw(Draws.of("test", 0, range(50)), 30) for each in (filed, made))
    assert (filed.name, (first.servos == second.servos).all()) == ("mine", True)
    assert np.array_equal(first.targets, second.targets)
    assert np.array_equal(first.servos["kp"], draw("load", 50).servos["kp"])
    assert np.ptp(first.servos["backlash"]) == pytest.approx(0.01, rel=0.05)
    assert np.diff(first.targets[:, 15:], 2, axis=1) == pytest.approx(0)


@pytest.mark.parametrize(
    ("factors", "cause"),
    [
        ({"backlsh": 0.01}, "backlash"),
        ({"backlash": 5}, "backlash must be from"),
        ({"backlash": (0.01, 0)}, "lowest, highest"),
        ({"bits": (8, 12)}, "one value"),
        ({"path": lambda time, rng: time}, "shape"),
    ],
)
def test_a_bad_factor_names_the_cause(factors, cause):
    with pytest.raises(InputError, match=cause):
        Suite(**factors).draw(Draws.of("test", 0, [0]), 30)


def test_generated_hands_are_as_fast_and_as_rough_as_real_ones(public_data):
    paths = read_targets(public_data / "lerobot-v3", side="right", episodes="20-49").paths
    made = draw("teleop", 200).targets[:, 15:].transpose(1, 0, 2)
    for order in (1, 2):
        real = np.concatenate([np.diff(path.target, order, axis=0) for path in paths])
        assert np.diff(made, order, axis=0).std() == pytest.approx(real.std(), rel=0.35)

import numpy as np
import pytest

from subtick import evaluate, make_controller
from subtick.control.reference import EARLIER_TARGETS, Reference
from subtick.envs.draws import Draws
from subtick.envs.suites import Suite
from subtick.train.objective import overshoots, sudden_steps


def followed(previews, rate_hz):
    """The stage after `previews` (steps, n) of every joint, and its path (steps,) at each now."""
    reference, path = Reference(np.full((1, 5), 0.015), round(0.3 * rate_hz), 1 / rate_hz), []
    targets = np.asarray(previews)[:, None, :, None].repeat(5, axis=-1)
    reference.start(np.ones(1, bool), targets[0])
    for target in targets:
        path.append(reference.follow(target)[0, 0, EARLIER_TARGETS])
    return reference, np.array(path)


def times(rate_hz, seconds):
    """Of each row of each step's full preview."""
    return np.add.outer(range(round(seconds * rate_hz)), range(round(0.4 * rate_hz))) / rate_hz


@pytest.mark.parametrize("rate_hz", [20, 30, 100])
def test_a_smooth_path_with_a_full_preview_passes_unchanged(rate_hz):
    previews = 0.5 * np.sin(2 * np.maximum(times(rate_hz, 3) - 0.5, 0)) ** 4
    assert followed(previews, rate_hz)[1] == pytest.approx(previews[:, 0], abs=1e-4)


@pytest.mark.parametrize("rate_hz", [30, 60, 120])
def test_noise_is_found_in_actions_that_were_interpolated_to_a_higher_rate(rate_hz):
    actions = np.random.default_rng(0).normal(0, 0.003, 200)
    previews = np.interp(times(rate_hz, 6), np.arange(200) / 30, actions)
    assert 0.001 < followed(previews, rate_hz)[0].noise[0, 0] < 0.0045


@pytest.mark.parametrize("rate_hz", [30, 60, 120])
def test_a_revised_chunk_is_joined_from_one_side(rate_hz):
    ahead = times(rate_hz, 2)
    path = followed(0.02 * (ahead[:, :1] >= 1) + 0.5 * ahead, rate_hz)[1] - 0.5 * ahead[:, 0]
    assert path[round(0.8 * rate_hz) :].min() > -1e-3
    assert path[-1] == pytest.approx(0.02, abs=1e-3)


@pytest.mark.parametrize("name", ["mpca", "mpc+ekf"])
def test_steps_without_a_preview_overshoot_little(name):
    steps = Suite(variations=[sudden_steps]).draw(Draws.of("test", 0, np.arange(15)), 60, path_s=1)
    short = np.ptp(steps.targets[:, steps.lead_in + 8 :], axis=1).max(axis=1) == 0
    assert overshoots(make_controller(name, rate_hz=60), steps)[short].mean() < 0.015


def test_chunks_are_followed_as_well_at_a_higher_rate():
    def error(rate_hz):
        return evaluate("mpca", "chunks", 16, rate_hz=rate_hz, engine="fast").rows[0]["rms_mrad"]

    assert max(error(60), error(100)) < 1.05 * error(30)

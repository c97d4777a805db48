import functools

import numpy as np
import pytest

from subtick import make_controller
from subtick.arm.units import TICK
from subtick.envs.draws import Draws
from subtick.envs.suites import Suite
from subtick.envs.variations import long_holds
from subtick.eval.metrics import Scores
from subtick.eval.rollout import run_episodes


def held(name, suite, path_s):
    episodes = suite.draw(Draws.of("test", 0, np.arange(8)), 30, path_s=path_s)
    return run_episodes(make_controller(name, suite.constants), episodes, "fast", observe=False)


@functools.cache
def scores(name, base):
    return Scores.of(held(name, Suite(base, variations=[long_holds]), 8))


@pytest.mark.parametrize("name", ["pi", "mpca", "mpc+ekf", "learned"])
@pytest.mark.parametrize("base", ["lerobot", "drift"])
def test_a_hold_is_quiet(name, base):
    ours = scores(name, base)
    assert ours.goal_reversals_per_s <= 0.02
    assert np.median(ours.wander.max(axis=1)) < TICK


@pytest.mark.parametrize("name", ["pi", "mpca", "mpc+ekf", "learned"])
def test_a_hold_lets_go_of_the_push_that_broke_friction(name):
    ours, plain = scores(name, "lerobot"), scores("direct", "lerobot")
    assert (ours.hold_torque - plain.hold_torque).max() < 0.8


@pytest.mark.parametrize("name", ["pi", "mpca", "mpc+ekf"])
def test_a_load_that_comes_late_in_a_hold_is_made_up_for(name):
    def late_load(episodes, draws):
        episodes.world[["payload", "pick_up", "put_down"]] = 0.2, 4, 100

    error = held(name, Suite("drift", path="hold", variations=[late_load]), 5.5).error
    assert np.abs(error[-1]).max() < 3 * TICK


def test_a_target_that_creeps_is_not_taken_for_a_hold():
    creeping = Suite("drift", path=lambda time, rng: np.outer(0.002 * time, np.ones(5)))
    assert np.abs(held("mpca", creeping, 8).error[-30:]).mean() < TICK

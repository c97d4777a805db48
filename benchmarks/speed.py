"""Time what users call, beside its peers, in one run on one thread. Run it on a quiet machine.

make speed
"""

import time

import gymnasium as gym
import numpy as np
import torch
from peers import DoMpc, bare_batch, bare_loop
from stable_baselines3.common.vec_env import DummyVecEnv

from subtick import make_controller
from subtick.arm.constants import BUILT_IN, as_records
from subtick.baselines.observers.kalman import Kalman
from subtick.control.controller import Controller
from subtick.envs.draws import Draws
from subtick.envs.sb3 import TrackVecEnv
from subtick.envs.simulation import Simulation
from subtick.envs.suites import SUITES

ID = "subtick:SO101Track-v0"
EPISODE = 196  # steps, so that each timing holds one reset
CONTROLLERS = ("direct", "inv", "solve", "mpc", "mpca", "mpc+ekf", "fitted", "mpc+gru", "learned")


def seconds_a_step(step, shape, steps=EPISODE, repeats=3):
    """The best of a few means, after a first round that compiles."""
    actions = np.random.default_rng(0).uniform(-0.1, 0.1, (7, *shape)).astype(np.float32)
    means = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        for k in range(steps):
            step(actions[k % 7])
        means.append((time.perf_counter() - started) / steps)
    return min(means[1:])


def time_vector_env(arms):
    envs = gym.make_vec(ID, num_envs=arms, engine="fast")
    envs.reset(seed=0)
    return seconds_a_step(envs.step, (arms, 5), repeats=1 if arms > 1024 else 3)


def time_single_env(engine):
    env = gym.make(ID, engine=engine)
    env.reset(seed=0)
    return seconds_a_step(lambda action: env.step(action)[3] and env.reset(), (5,), 5 * EPISODE)


def time_sb3(envs, repeats):
    envs.reset()
    return seconds_a_step(envs.step, (envs.num_envs, 5), repeats=repeats)


def time_controller(controller, rate_hz=30, arms=1):
    """Each step's seconds, those of its planner alone, and the RMS error, on moving episodes."""
    whole, planning, errors = [], [], []
    for seed in range(4 if arms == 1 else 1):
        draws = Draws.of("validation", seed, np.arange(max(arms, 4)))
        episodes = SUITES["load"].draw(draws[draws.turn % 4 == 2] if arms == 1 else draws, rate_hz)
        sim, rows = Simulation(episodes), round(0.3 * rate_hz) + 4
        controller.reset()
        for k in range(episodes.steps):
            reading, target = sim.reading, sim.preview(rows)
            started = time.perf_counter()
            goal = controller.step(reading, target)
            whole.append(time.perf_counter() - started)
            if k == 0:
                controller.planner.plan = timed(controller.planner.plan, planning)
            sim.step(goal)
            errors.append(sim.angle - episodes.targets[:, k + 1])
    return np.array(whole), np.array(planning), np.sqrt(np.mean(np.square(errors)))


def timed(function, seconds):
    def wrapper(*arguments):
        started = time.perf_counter()
        result = function(*arguments)
        seconds.append(time.perf_counter() - started)
        return result

    return wrapper


def compare(what, ours, peer, theirs):
    print(f"| {what} | {ours * 1e6:,.1f} | {peer} | {theirs * 1e6:,.1f} | {theirs / ours:.1f} × |")


def main():
    torch.set_num_threads(1)
    print("| one step of | µs | against | µs | faster by |\n|---|--:|---|--:|--:|")
    for arms in (1, 64, 1024, 16_384):
        bare = seconds_a_step(bare_batch(arms), (arms, 5), steps=max(2000 // arms, 2))
        compare(f"the vector env, {arms:,} arms", time_vector_env(arms), "bare `Batch`", bare)
    bare = seconds_a_step(bare_loop(), (5,), 1000)
    for engine in ("fast", "mujoco"):
        compare(f"the single env, `{engine}`", time_single_env(engine), "8 × `mj_step`", bare)
    dummy = time_sb3(DummyVecEnv([lambda: gym.make(ID, engine="mujoco")] * 256), 1)
    compare(
        "the SB3 `VecEnv`, 256 arms",
        time_sb3(TrackVecEnv(256, engine="fast"), 3),
        "`DummyVecEnv`",
        dummy,
    )

    peer = time_controller(Controller(DoMpc, Kalman, as_records(BUILT_IN["so101"]), 1 / 30))
    mpca, learned = (time_controller(make_controller(name)) for name in ("mpca", "learned"))
    for what, ours in (("`mpc`'s plan", mpca[1]), ("`mpca`", mpca[0]), ("`learned`", learned[0])):
        compare(f"{what}, one arm", np.median(ours), "do-mpc's plan", np.median(peer[1]))
    print(
        f"\nRMS error on those episodes: do-mpc {peer[2] * 1e3:.2f}, mpca {mpca[2] * 1e3:.2f} mrad."
    )

    print("\n| µs an arm | 30 Hz, 1 arm | 256 arms | 100 Hz, 1 arm (99 %) | 256 arms |")
    print("|---|--:|--:|--:|--:|")
    for name in CONTROLLERS:
        cells = []
        for rate_hz, arms in ((30, 1), (30, 256), (100, 1), (100, 256)):
            us = (
                time_controller(make_controller(name, rate_hz=rate_hz), rate_hz, arms)[0]
                * 1e6
                / arms
            )
            tail = f" ({np.percentile(us, 99):.0f})" if (rate_hz, arms) == (100, 1) else ""
            cells.append(f"{np.median(us):.1f}{tail}")
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

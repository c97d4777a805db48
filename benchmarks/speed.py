"""Time what users call, beside its peers, in one run. Run it on a quiet machine.

make speed
"""

import subprocess
import sys
import tempfile
import time

import gymnasium as gym
import numpy as np
from peers import DoMpc, bare_batch, bare_loop
from stable_baselines3.common.vec_env import DummyVecEnv
from tables import NETWORKS, publish

from subtick import make_controller
from subtick.arm.constants import as_records
from subtick.baselines.observers.kalman import Kalman
from subtick.control.controller import Controller
from subtick.envs.draws import Draws
from subtick.envs.sb3 import TrackVecEnv
from subtick.envs.simulation import Simulation
from subtick.envs.suites import SUITES
from subtick.hardware import Bridge, SimulatedFollower
from subtick.hardware.motions import built_in_path

ID = "subtick:SO101Track-v0"
EPISODE = 196  # steps, so that each timing holds one reset
CONTROLLERS = "pi", "mpca", "mpc+ekf", "mpc+particle", *NETWORKS
COMMANDS = (
    "--help",
    "bench",
    "bench --suites teleop,chunks --controllers learned --episodes 960",
    "bench --suites lerobot --controllers mpca,learned --vary bits=8,10,12,14 --out report",
    "budget",
    "desk",
    "excite --sim --duration 180 --out log.csv",
    "fit log.csv",
    "replay log.csv --constants arm.toml",
)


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


def time_vector_env(suite, arms):
    envs = gym.make_vec(ID, num_envs=arms, suite=suite, engine="fast")
    envs.reset(seed=0)
    return seconds_a_step(envs.step, (arms, 5), repeats=1 if arms > 1024 else 3)


def time_single_env(engine):
    env = gym.make(ID, engine=engine)
    env.reset(seed=0)
    return seconds_a_step(lambda action: env.step(action)[3] and env.reset(), (5,), 5 * EPISODE)


def time_sb3(envs, repeats):
    envs.reset()
    return seconds_a_step(envs.step, (envs.num_envs, 5), repeats=repeats)


def time_controller(controller, suite, arms=1):
    """Each step's seconds, those of its planner alone, and the RMS error, on moving episodes."""
    whole, planning, errors = [], [], []
    for seed in range(4 if arms == 1 else 1):
        draws = Draws.of("validation", seed, np.arange(max(arms, 4)))
        episodes = SUITES[suite].draw(draws[draws.turn % 4 == 2] if arms == 1 else draws, 30)
        sim, rows = Simulation(episodes), episodes.rows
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


def time_loop(name):
    """The seconds of each step of the servo loop at 100 Hz, with the simulated bus."""
    follower, seconds = SimulatedFollower(rate_hz=100), []
    path = np.degrees(built_in_path("multisine", 100, 10, 0))
    actions = np.column_stack([path, np.zeros(len(path))])
    with Bridge(follower, make_controller(name, rate_hz=100)) as robot:
        robot.loop.step = timed(robot.loop.step, seconds)
        for k in range(len(actions) - 50):
            robot.send_action(actions[k : k + 50])
            robot.clock.sleep(0.01)
    return seconds


def comparisons():
    """What is timed, its seconds, the peer, and the peer's seconds."""
    for suite, arms in (
        ("load", 1),
        ("load", 64),
        ("load", 1024),
        ("load", 16_384),
        ("lerobot", 1024),
    ):
        bare = seconds_a_step(bare_batch(arms), (arms, 5), steps=max(2000 // arms, 2))
        ours = time_vector_env(suite, arms)
        yield f"the vector env of {arms:,} on `{suite}`", ours, "bare `Batch`", bare
    bare = seconds_a_step(bare_loop(), (5,), 1000)
    for engine in ("fast", "mujoco"):
        yield f"the single env, `{engine}`", time_single_env(engine), "8 × `mj_step`", bare
    dummy = time_sb3(DummyVecEnv([lambda: gym.make(ID, engine="mujoco")] * 64), 1)
    yield "the SB3 `VecEnv` of 64", time_sb3(TrackVecEnv(64), 3), "`DummyVecEnv`", dummy

    _, peer, error = time_controller(Controller(DoMpc, Kalman, as_records("so101"), 1 / 30), "load")
    for name in ("mpca", *NETWORKS):
        whole, _, ours = time_controller(make_controller(name, "so101"), "load")
        labels = f"`{name}`, at {ours * 1e3:.1f} mrad", f"do-mpc's plan, at {error * 1e3:.1f} mrad"
        yield labels[0], np.median(whole), labels[1], np.median(peer)


def controller_row(name):
    row = {"controller": f"`{name}`"}
    for heading, arms in ("one arm", 1), ("each of 256", 256):
        seconds = time_controller(make_controller(name), "lerobot", arms)[0]
        row[heading] = micros(np.median(seconds) / arms)
    median, worst = map(micros, np.percentile(time_loop(name), [50, 99]))
    row["the servo loop"] = f"{median} ({worst})"
    return row


def command_row(command, folder):
    started, words = time.perf_counter(), [sys.executable, "-m", "subtick", *command.split()]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0 or "verdict" in done.stdout, done.stderr  # the desk may find fault
    return {"`subtick`": f"`{command}`", "s": f"{time.perf_counter() - started:.1f}"}


def micros(seconds):
    return f"{seconds * 1e6:,.{int(seconds < 1e-4)}f}"


def main():
    headings, rows = ("one step of", "µs", "against", "its µs", "times as fast"), []
    for what, ours, peer, theirs in comparisons():
        cells = what, micros(ours), peer, micros(theirs), f"{theirs / ours:.2f}"
        rows.append(dict(zip(headings, cells, strict=True)))
    publish("peers", rows)
    publish("steps", list(map(controller_row, CONTROLLERS)))
    with tempfile.TemporaryDirectory() as folder:
        publish("commands", [command_row(command, folder) for command in COMMANDS])


if __name__ == "__main__":
    main()

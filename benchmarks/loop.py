"""How late the servo loop's steps are while its caller is busy, on simulated servos.

Needs LeRobot: run it with the Python that `make test-lerobot` has made, on a quiet machine.

The caller is a process with LeRobot's follower behind a bridge, on a pseudo-terminal. It sends
ten actions at 30 Hz, works for 300 ms, and so on. A step's lateness is the time from the reading
before it to its own, less the period, or zero. It is taken from the loop's log.
Each cell is its 99th percentile in ms, with the worst in brackets.
"""

import argparse
import multiprocessing
import runpy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
from tables import publish

import subtick
from subtick.hardware import Bridge
from subtick.sysid.excitation import CENTRE

RATE_HZ, BUSY_S = 60, 0.3
PLACES = {"loop in its own process": True, "loop in a thread": False}
MATRIX = torch.rand(400, 400)
WORK: dict[str, Callable[[], object]] = {
    "asleep": lambda: time.sleep(0.01),
    "pure Python": lambda: [str(number) for number in range(20_000)],
    "torch": lambda: MATRIX @ MATRIX,
}


def call(port: str, folder: Path, own_process: bool, seconds: float, controller: str) -> None:
    from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

    for name, work in WORK.items():
        robot = SO101Follower(SO101FollowerConfig(port=port, id="mine", calibration_dir=folder))
        log = folder / f"{name} {own_process}.csv"
        bridge = Bridge(robot, subtick.make_controller(controller, rate_hz=RATE_HZ), log=log)
        with mock.patch("subtick.hardware.bridge.has_serial_bus", return_value=own_process), bridge:
            end = time.perf_counter() + seconds
            while time.perf_counter() < end:
                for _ in range(10):
                    bridge.get_observation()
                    bridge.track(CENTRE + 0.2 * np.sin(time.perf_counter()))
                    time.sleep(1 / 30)
                done = time.perf_counter() + BUSY_S
                while time.perf_counter() < done:
                    work()


def lateness_ms(log: Path) -> str:
    steps = pd.read_csv(log).dropna(subset="shoulder_pan.pos")
    late = np.maximum(np.diff(steps.time) - 1 / RATE_HZ, 0) * 1e3
    return f"{np.percentile(late, 99):.1f} ({late.max():.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="for each figure")
    parser.add_argument("--controller", default="learned")
    options = parser.parse_args()
    simulator = runpy.run_path(str(Path(__file__).parents[1] / "tests/lerobot/feetech_servos.py"))
    servos = simulator["Servos"]()
    servos.real_time = True
    with tempfile.TemporaryDirectory() as scratch:
        folder = simulator["write_calibrations"](Path(scratch))
        for own_process in PLACES.values():
            arguments = servos.port, folder, own_process, options.seconds, options.controller
            caller = multiprocessing.get_context("spawn").Process(target=call, args=arguments)
            caller.start()
            caller.join()
        rows = [
            {"the caller is": name}
            | {where: lateness_ms(folder / f"{name} {own}.csv") for where, own in PLACES.items()}
            for name in WORK
        ]
    publish("loop", rows)
    servos.close()


if __name__ == "__main__":
    main()

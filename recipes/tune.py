"""Retunes the shipped settings. Each search starts from the nearest of those that ship now.

    python recipes/tune.py                   all of TUNINGS, into subtick/baselines/tuned/
    python recipes/tune.py 'mpc+ekf_*' …     those whose files' names match
    python recipes/tune.py reference         prints the settings for `ReferenceSettings`

The `replay+…` files are tuned on logs instead, by `subtick tune --logs`.
"""

import sys
from fnmatch import fnmatch

import numpy as np

import subtick
from subtick.arm.constants import as_records
from subtick.baselines import tuning
from subtick.control.reference import Reference, ReferenceSettings
from subtick.envs.draws import Draws
from subtick.envs.suites import SUITES
from subtick.train.objective import Objective
from subtick.train.tune import minimise

PLANNER, BOTH = True, False

# Controller, constants, rate in Hz, trials, episodes in a trial, and what is tuned.
TUNINGS = [
    ("pi+raw", "lerobot", 30, 90, 24, BOTH),
    ("mpc+kalman", "lerobot", 30, 120, 24, BOTH),
    ("mpc+ekf", "lerobot", 30, 110, 24, PLANNER),
    ("mpc+hybrid", "lerobot", 30, 200, 12, PLANNER),
    ("pi+raw", "lerobot", 60, 90, 18, BOTH),
    ("mpc+kalman", "lerobot", 60, 96, 18, BOTH),
    ("mpc+ekf", "lerobot", 60, 77, 18, PLANNER),
    ("mpc+hybrid", "lerobot", 60, 66, 18, PLANNER),
    ("mpc+ekf", "so101", 30, 280, 18, BOTH),
    ("mpc+kalman", "so101", 30, 99, 36, PLANNER),
    ("pi+raw", "so101", 30, 90, 18, BOTH),
    ("mpc+hybrid", "so101", 30, 200, 9, PLANNER),
    ("pi+raw", "stiff", 60, 63, 18, BOTH),
    ("mpc+kalman", "stiff", 60, 72, 12, BOTH),
    ("mpc+ekf", "stiff", 60, 66, 12, PLANNER),
    ("mpc+hybrid", "stiff", 60, 55, 12, PLANNER),
    ("mpc+oracle", "lerobot", 30, 165, 24, PLANNER),
    ("mpc+oracle", "so101", 30, 88, 12, PLANNER),
    *(
        (controller, constants, 30, 66, 18, PLANNER)
        for controller, each in {
            "mpc+kalman": ("sticky", "study"),
            "mpc+ekf": ("sticky", "study"),
            "fitted+ekf": ("lerobot", "so101", "sticky", "study"),
            "mpc+eso": ("lerobot", "so101"),
            "mpc+w_hat": ("lerobot", "so101"),
            "solve+w_hat": ("lerobot", "so101"),
            "mpc+particle": ("lerobot",),
        }.items()
        for constants in each
    ),
]


def retune(name, controller, constants, rate_hz, trials, episodes, planner_only):
    """A file's `trials` count all the searches that led to it, and seed the next one."""
    start = tuning.nearest(tuple(controller.split("+")), as_records(constants), rate_hz)
    earlier = start.trials if start else 0
    how = trials, episodes, earlier
    tuned = subtick.tune(controller, constants, rate_hz, (), *how, planner_only=planner_only)
    tuned.trials += earlier
    tuned.write(tuning.SHIPPED / f"{name}.toml")
    tuning.shipped.cache_clear()
    print(name, tuned.validation_rms_mrad, flush=True)


def tune_reference(trials=70, episodes=12):
    """Under `mpca` at the servo loop's rate, on a hand's actions and a policy's chunks."""

    def build(settings):
        Reference.settings = ReferenceSettings(**settings[0])
        return subtick.make_controller("mpca", rate_hz=60)

    def judge_for(generation):
        split, count = ("validation", 4 * episodes) if generation is None else ("train", episodes)
        draws = Draws.of(split, 0, np.arange(count), generation or 0)
        return Objective([SUITES["teleop"], SUITES["chunks"]], "lerobot", 60, draws)

    print(*minimise([Reference.settings], build, judge_for, trials, seed=0))


def main(*patterns):
    for pattern in patterns or ["*"]:
        if pattern == "reference":
            tune_reference()
        for row in TUNINGS:
            if fnmatch(name := "{}_{}_{}hz".format(*row), pattern):
                retune(name, *row)


if __name__ == "__main__":
    main(*sys.argv[1:])

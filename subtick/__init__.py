"""Track an SO-101 arm finer than its encoders.

                target now and 0.25 s ahead
                   │                    │
    reading ─► Observer ─► Estimate ─► Planner ─► goal ─► servo ─► arm ─► encoder ─► reading

    arm/            what an SO-101 is: units, links, servo parameters, the servo law, the plant
    envs/           what is true in an episode: suites, paths, engines, the Gymnasium faces
    logs/           recordings of real arms
    control/        the frame of every controller: the reference, the joint model, the two halves
    baselines/      classical observers and planners, and their tuned settings
    learned/        torch observers, their checkpoints and their export
    controllers.py  names to controllers
    eval/           rollouts, scores, plots and the report
    sysid/          from logs to constants: excitation, free run, fit, replay
    train/          closed-loop training, tuning, reinforcement learning, sweeps
    hardware/       the bridge to LeRobot, its servo loop and envelope, and a simulated follower
    desk/           what owners do to an arm, through that bridge and beside plain LeRobot
    study/          the experiments of the series that inspired subtick
    cli/            the commands

Imports point up this list only.
"""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

from subtick.errors import InputError

if TYPE_CHECKING:
    from subtick.control.controller import Controller
    from subtick.control.observer import Estimate, Observer
    from subtick.control.planner import Planner
    from subtick.control.settings import Range
    from subtick.controllers import make_controller, make_policy
    from subtick.envs.draws import Noise
    from subtick.envs.suites import Suite
    from subtick.eval.budget import Budget, budget
    from subtick.eval.evaluate import evaluate
    from subtick.eval.results import Results
    from subtick.eval.trace import Trace
    from subtick.learned.export import export_onnx
    from subtick.learned.networks import Recurrent
    from subtick.train.loop import train_observer
    from subtick.train.losses import Window
    from subtick.train.tune import tune

__all__ = [
    "Budget",
    "Controller",
    "Estimate",
    "InputError",
    "Noise",
    "Observer",
    "Planner",
    "Range",
    "Recurrent",
    "Results",
    "Suite",
    "Trace",
    "Window",
    "budget",
    "evaluate",
    "export_onnx",
    "make_controller",
    "make_policy",
    "train_observer",
    "tune",
]
_HOMES = {
    "control.controller": ["Controller"],
    "control.observer": ["Estimate", "Observer"],
    "control.planner": ["Planner"],
    "control.settings": ["Range"],
    "controllers": ["make_controller", "make_policy"],
    "envs.draws": ["Noise"],
    "envs.suites": ["Suite"],
    "eval.budget": ["Budget", "budget"],
    "eval.evaluate": ["evaluate"],
    "eval.results": ["Results"],
    "eval.trace": ["Trace"],
    "learned.export": ["export_onnx"],
    "learned.networks": ["Recurrent"],
    "train.loop": ["train_observer"],
    "train.losses": ["Window"],
    "train.tune": ["tune"],
}

gymnasium.register(
    "SO101Track-v0",
    entry_point="subtick.envs.gym:TrackEnv",
    vector_entry_point="subtick.envs.gym:TrackVectorEnv",
)


def __getattr__(name: str) -> Any:
    """Load the compiled side on first use, so that `import subtick` and `--help` stay quick."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"subtick.{home}"), name)
    raise AttributeError(f"module 'subtick' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

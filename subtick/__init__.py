"""Track an SO-101 arm finer than its encoders.

                target now and 0.25 s ahead
                   │                    │
    reading ─► Observer ─► Estimate ─► Planner ─► goal ─► servo ─► arm ─► encoder ─► reading

    arm/            what an SO-101 is: ticks, links, servo constants, the servo law, dynamics
    envs/           what is true in an episode: suites, paths, engines, the Gymnasium faces
    baselines/      classical planners and observers, and the controller that joins them
    logs/           recordings of real arms
    learned/        torch observers and their checkpoints
    controllers.py  names to controllers
    eval/           rollouts, replay, scores and the report
    train/          closed-loop training, tuning, fitting, reinforcement learning, sweeps
    hardware/       excitation, safety limits, the LeRobot bridge
    study/          the experiments of the series that inspired subtick
    cli/            the commands

Imports point up this list only.
"""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

from subtick.errors import InputError

if TYPE_CHECKING:
    from subtick.control.observer import Estimate, Observer
    from subtick.control.planner import Planner
    from subtick.controllers import make_controller, make_policy

__all__ = ["Estimate", "InputError", "Observer", "Planner", "make_controller", "make_policy"]

gymnasium.register(
    "SO101Track-v0",
    entry_point="subtick.envs.gym:TrackEnv",
    vector_entry_point="subtick.envs.gym:TrackVectorEnv",
)


def __getattr__(name: str) -> Any:
    """Load the compiled side on first use, so that `import subtick` and `--help` stay quick."""
    if name not in __all__:
        raise AttributeError(f"module 'subtick' has no attribute {name!r}")
    return getattr(importlib.import_module("subtick.controllers"), name)

"""What a scenario is, and the figures that several of them take from a tape."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from subtick.arm.units import MRAD
from subtick.arrays import Floats, Records
from subtick.desk.rig import ARMS, TAPE_DT, Motion, Rig
from subtick.eval.holds import count_reversals
from subtick.eval.metrics import acceleration
from subtick.rms import rms

Script = Callable[[Rig, Any], Mapping[str, ArrayLike]]

MODES = ("target", "demonstration")


class Bound(NamedTuple):
    """A figure passes if it is at most `times` × plain LeRobot's + `plus`, element by element."""

    unit: str
    times: float = 0.0
    plus: float = 0.0
    modes: Collection[str] = MODES


class Scenario(NamedTuple):
    script: Script
    cases: Mapping[str, Any]
    bounds: Mapping[str, Bound]
    arms: tuple[str, ...]


SCENARIOS: dict[str, Scenario] = {}


def scenario(
    cases: Mapping[str, Any], arms: tuple[str, ...] = ARMS, **bounds: Bound
) -> Callable[[Script], Script]:
    """Register `script(rig, case)`, which returns any of the figures that have `bounds`."""

    def register(script: Script) -> Script:
        SCENARIOS[script.__name__] = Scenario(script, cases, bounds, arms)
        return script

    return register


def errors(tape: Records, motion: Motion) -> Floats:
    """The true angles minus the motion, (n, 5) in mrad."""
    return (tape["angle"] - motion(np.arange(len(tape)) * TAPE_DT)) / MRAD


def accelerations(tape: Records) -> Floats:
    """(n, 5) in rad/s², by differences over 1/30 s, as the benchmark takes them."""
    return acceleration(tape["angle"], TAPE_DT)[round(1 / 15 / TAPE_DT) :]


def roughness(tape: Records) -> float:
    return rms(accelerations(tape))


def reversals(tape: Records) -> Floats:
    """How often each joint's goal turns round in a second, (5,)."""
    return count_reversals(tape["goal"]) / (len(tape) * TAPE_DT)

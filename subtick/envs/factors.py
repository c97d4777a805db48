"""Factors: the numbers of a suite that a user can fix, or draw from a range."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from subtick.arm.parameters import PARAMETERS, allowed_range
from subtick.arm.units import JOINT_NAMES
from subtick.envs.draws import Draws
from subtick.envs.episodes import Episodes
from subtick.envs.variations import payload
from subtick.errors import InputError, look_up, require_within

Factor = float | Sequence[float]  # a value, or the two ends of a range
Ranges = dict[str, tuple[float, float]]  # by a name such as `backlash` or `elbow_flex.backlash`

# The factors beside the servo's parameters: range, unit and meaning.
OTHER_FACTORS = {
    "payload": (0, 2, "kg", "picked up and put down as in `load`"),
    "preview": (0, 3600, "s", "of the target; one value for all episodes"),
    "dropped_reads": (0, 0.9, "", "share of reads that give the last reading again"),
    "late_steps": (0, 1, "", "share of goals that are late, by up to most of a step"),
    "missed_steps": (0, 0.9, "", "share of goals that are never sent"),
    "action_noise": (0, 0.1, "rad", "standard deviation of each row that the controller is sent"),
}


def checked_factors(factors: Mapping[str, Any]) -> Ranges:
    """Each factor's lowest and highest value. A joint's name may lead to factors of its own."""
    flat: dict[str, Any] = {}
    for key, value in factors.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{name}": each for name, each in value.items()}
        else:
            flat[key] = value
    return {key: _ends(key, value) for key, value in flat.items()}


def apply_factors(episodes: Episodes, draws: Draws, factors: Ranges) -> None:
    for key in sorted(factors, key=lambda key: "." in key):  # one joint's value comes last
        (joint, _, name), (low, high) = key.rpartition("."), factors[key]
        if name == "payload":
            payload(low, high)(episodes, draws)
        elif name == "preview":
            episodes.preview_s = low
        elif name in OTHER_FACTORS:
            episodes.world[name] = draws.uniform(f"factor {name}", low, high, ())
        else:
            joints = np.s_[:, JOINT_NAMES.index(joint)] if joint else np.s_[:, :]
            episodes.servos[name][joints] = draws.uniform(f"factor {name}", low, high)[joints]


def factor_unit(key: str) -> str:
    name = key.rpartition(".")[2]
    if name in PARAMETERS:
        return str(PARAMETERS[name].title)
    return OTHER_FACTORS[name][2] if name in OTHER_FACTORS else ""


def _ends(key: str, value: Any) -> tuple[float, float]:
    joint, dot, name = key.rpartition(".")
    if dot:
        look_up(dict.fromkeys(JOINT_NAMES), joint, "joint")
    known = [*PARAMETERS] if dot else [*OTHER_FACTORS, *PARAMETERS]
    if name not in known:
        close = difflib.get_close_matches(name, known) or known
        whose = " of one joint" * bool(dot)
        raise InputError(f"unknown factor {name!r}{whose}; choose from {', '.join(close)}")
    ends = np.atleast_1d(np.asarray(value, object)).tolist()
    numbers = all(isinstance(each, int | float | np.number) for each in ends)
    if not numbers or len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise InputError(f"{key} must be a number, or a range as [lowest, highest]; got {value!r}")
    bounds = OTHER_FACTORS[name][:2] if name in OTHER_FACTORS else allowed_range(name)
    for end in ends:
        require_within(key, end, *bounds)
    if name in ("bits", "preview") and ends[0] != ends[-1]:
        raise InputError(f"{key} takes one value, as the controller is made for it; got {value!r}")
    if name == "bits" and ends[0] % 1:
        raise InputError(f"{key} must be a whole number, got {value!r}")
    return float(ends[0]), float(ends[-1])

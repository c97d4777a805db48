"""Comparing controllers on one arm: the order of their turns, and the scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from rich.table import Table
from rich.text import Text

from subtick.arm.units import JOINT_NAMES, MRAD
from subtick.arrays import Floats
from subtick.errors import InputError, require_within
from subtick.hardware.events import Event
from subtick.hardware.session import Leg
from subtick.rms import joint_rms, rms

MAX_CONTROLLERS = 8


def mirrored(names: Sequence[str]) -> list[str]:
    """A-B-A, or A-B-C-B-A: servos warm up, and a steady drift then favours no controller."""
    require_within("the number of controllers", len(names), 1, MAX_CONTROLLERS)
    if len(set(names)) < len(names):
        raise InputError(f"name each controller once, not {','.join(names)}; the run repeats them")
    return [*names, *names[-2::-1]]


def shakers(legs: Sequence[Leg]) -> list[str]:
    return list(dict.fromkeys(leg.name for leg in legs if Event.SHOOK in leg.events))


def summarise(legs: Sequence[Leg]) -> dict[str, list[dict[str, Any]]]:
    """The scores of each finished leg, and of each controller over its legs.

    A controller that shook the arm had its corrections turned down, so it has no score.
    """
    legs = [leg for leg in legs if leg.done and leg.name not in shakers(legs)]
    names = dict.fromkeys(leg.name for leg in legs)
    results = [_score([leg for leg in legs if leg.name == name]) for name in names]
    for result in results:
        error = result["reading_rms_mrad"]
        result["gain"] = results[0]["reading_rms_mrad"] / error if error else None
    return {"results": results, "legs": [_score([leg]) for leg in legs]}


def _score(legs: Sequence[Leg]) -> dict[str, Any]:
    error = np.vstack([np.subtract(leg.reading, leg.target) for leg in legs])
    error = error[~np.isnan(error).any(axis=1)]
    jitter = np.vstack([np.diff(np.subtract(leg.goal, leg.target), axis=0) for leg in legs])
    steps = np.vstack([np.diff(leg.goal, axis=0) for leg in legs])
    events = [event for leg in legs for event in leg.events]
    return {
        "controller": legs[0].name,
        "reading_rms_mrad": rms(error) / MRAD,
        "jitter_mrad": rms(jitter) / MRAD,
        "largest_goal_step_mrad": float(np.abs(steps).max()) / MRAD,
        "steps": len(events),
        "events": {each.value: events.count(each) for each in Event if each and each in events},
        "joint_rms_mrad": _by_joint(joint_rms([error]) / MRAD),
        "push_bounded_share": _by_joint(np.vstack([leg.held for leg in legs]).mean(axis=0)),
    }


def _by_joint(values: Floats) -> dict[str, float]:
    return dict(zip(JOINT_NAMES, values.tolist(), strict=True))


def as_table(summary: dict[str, list[dict[str, Any]]], source: str) -> Table:
    table = Table("controller", title=f"Reading minus target on {source}", box=None)
    for heading in ("RMS mrad", "each turn", "gain", "jitter mrad"):
        table.add_column(heading, justify="right")
    table.add_column("irregular steps")
    for result in summary["results"]:
        turns = [leg for leg in summary["legs"] if leg["controller"] == result["controller"]]
        table.add_row(
            Text(result["controller"]),
            f"{result['reading_rms_mrad']:.2f}",
            ", ".join(f"{leg['reading_rms_mrad']:.2f}" for leg in turns),
            f"{result['gain']:.1f} ×" if result["gain"] else "",
            f"{result['jitter_mrad']:.1f}",
            ", ".join(f"{count} {event}" for event, count in result["events"].items()),
        )
    return table


def remarks(summary: dict[str, list[dict[str, Any]]]) -> list[str]:
    """What a reader of the table should know before trusting it."""
    return [
        f"{result['controller']}: {joint} met the envelope in {share:.0%} of the steps; "
        "it was blocked or overloaded, or the path is too fast"
        for result in summary["results"]
        for joint, share in result["push_bounded_share"].items()
        if share >= 0.02
    ]

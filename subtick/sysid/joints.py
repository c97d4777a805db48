"""What a log's joints did that no servo constant explains: stand idle, or rest on a stop."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from subtick.arm.links import JOINT_RANGE
from subtick.arm.parameters import NO_STOP
from subtick.arm.units import JOINT_NAMES, JOINTS, TICK
from subtick.arrays import Floats
from subtick.logs import Segment

MIN_TRAVEL = 16 * TICK
NEVER_FOLLOWS = "never follows its goal"

_USUAL_DELAY_S = 0.1  # from goal to reading
_MIN_CORRELATION = 0.4
_MAX_USUAL_GAP = 0.3  # rad
_STOP_MARGIN = 0.25  # rad inside the vendor's range; further in, it is the table and not a stop
_PRESSING = 0.015  # rad
_MIN_PRESSING_S = 1.0


def idle_joints(segments: Sequence[Segment]) -> dict[int, str]:
    """The joints of which the log says nothing, and why."""
    commanded = np.max([np.ptp(each.goal, axis=0) for each in segments], axis=0) >= MIN_TRAVEL
    moves = np.max([np.ptp(each.reading, axis=0) for each in segments], axis=0) >= MIN_TRAVEL / 2
    gap = np.median(np.abs(np.concatenate([each.goal - each.reading for each in segments])), axis=0)
    follows = moves & (gap < _MAX_USUAL_GAP) & (_correlation(segments) > _MIN_CORRELATION)
    return {
        j: NEVER_FOLLOWS if commanded[j] else "never moves" if not moves[j] else "is not driven"
        for j in range(JOINTS)
        if not (commanded[j] and follows[j])
    }


def describe_idle(idle: dict[int, str]) -> str:
    return "; ".join(f"{JOINT_NAMES[j]} {why}" for j, why in idle.items())


def as_they_were(segments: Sequence[Segment], idle: dict[int, str]) -> list[Segment]:
    """With the `idle` joints sent where they were, so that the others bear the right weight."""
    chosen = np.isin(range(JOINTS), list(idle))
    return [replace(each, goal=np.where(chosen, each.reading, each.goal)) for each in segments]


def _correlation(segments: Sequence[Segment]) -> Floats:
    """Of each joint's goal with its later reading, within segments."""
    goals, readings = [], []
    for each in segments:
        delay = round(_USUAL_DELAY_S / each.dt)
        goals.append(each.goal[:-delay] - each.goal.mean(axis=0))
        readings.append(each.reading[delay:] - each.reading.mean(axis=0))
    goal, reading = np.concatenate(goals), np.concatenate(readings)
    sizes = np.linalg.norm(goal, axis=0) * np.linalg.norm(reading, axis=0)
    return (goal * reading).sum(axis=0) / (sizes + 1e-30)


def possible_stops(segments: list[Segment]) -> Floats:
    """Angles (2, 5) near the ends of the range where a joint rests short of its goal, if any."""
    goal = np.concatenate([each.goal for each in segments])
    reading = np.concatenate([each.reading for each in segments])
    row_s = np.concatenate([np.full(len(each.goal), each.dt) for each in segments])
    stops = np.array([[-NO_STOP], [NO_STOP]]).repeat(JOINTS, axis=1)
    for end, outward in enumerate((-1, 1)):
        for j in range(JOINTS):
            angle, asked = outward * reading[:, j], outward * goal[:, j]
            furthest = np.quantile(angle, 0.998)
            pressing = (np.abs(angle - furthest) < _PRESSING) & (asked > angle + _PRESSING)
            near_the_end = abs(JOINT_RANGE[j, end]) - _STOP_MARGIN < furthest < math.tau
            if near_the_end and row_s[pressing].sum() >= _MIN_PRESSING_S:
                stops[end, j] = outward * np.median(angle[pressing])
    return stops

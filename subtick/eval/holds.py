"""How quietly each joint holds a still target."""

from typing import NamedTuple

import numpy as np

from subtick.arrays import Floats, Mask

SETTLED_AFTER_S = 3.0


class Holds(NamedTuple):
    """Each is (arms, 5), over the steps in which all targets have been still for 3 s or more."""

    seconds: Floats
    reversals: Floats  # of the direction in which the goal moves
    wander: Floats  # rad, from the lowest true angle to the highest, in the hold where it is most
    torque: Floats  # N·m, the mean size of the motor's


def settled(target: Floats, dt: float) -> Mask:
    """Whether each row of `target` (steps, arms, 5) is 3 s or more into a hold, (steps, arms)."""
    step = np.arange(len(target))[:, None]
    moved = np.diff(target, axis=0, prepend=target[:1]).any(axis=2)
    return (step - np.maximum.accumulate(step * moved)) * dt >= SETTLED_AFTER_S


def count_reversals(goal: Floats) -> Floats:
    """How often each joint's `goal` (steps, 5) turns round, (5,)."""
    moves = np.sign(np.diff(goal, axis=0)).T
    return np.array([np.count_nonzero(np.diff(way[way != 0])) for way in moves], float)


def score_holds(counted: Mask, goal: Floats, angle: Floats, torque: Floats, dt: float) -> Holds:
    """From the `counted` steps (steps, arms) of goals, true angles and torques (steps, arms, 5)."""
    holds = Holds(*np.zeros((4, *goal.shape[1:])))
    for arm in np.flatnonzero(counted.any(axis=0)):
        steps = np.flatnonzero(counted[:, arm])
        holds.seconds[arm] = len(steps) * dt
        holds.torque[arm] = np.abs(torque[steps, arm]).mean(axis=0)
        for hold in np.split(steps, np.flatnonzero(np.diff(steps) > 1) + 1):
            holds.wander[arm] = np.maximum(holds.wander[arm], np.ptp(angle[hold, arm], axis=0))
            holds.reversals[arm] += count_reversals(goal[hold, arm])
    return holds

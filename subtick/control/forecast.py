"""The model's forecast of the angle 100 ms ahead: the test of an estimate as a whole."""

import numpy as np

from subtick.arm.servo import LANES
from subtick.arm.units import JOINTS
from subtick.arrays import Floats
from subtick.control.dynamics import ANGLE, HYSTERESIS, STATE_SIZE, W, advance, begin, goal_row
from subtick.control.model import JointModel, Known
from subtick.jit import kernel

FORECAST_S = 0.1


def lead_steps(dt: float, ahead_s: float = FORECAST_S) -> int:
    return max(round(ahead_s / dt), 1)


class Forecaster:
    """Runs the model's present state on, uncorrected, under an estimate's `w` and later goals.

    A log has those goals at once, for `read_ahead`. A closed loop has one at a time, for `add`.
    """

    def __init__(self, model: JointModel) -> None:
        self.model, self.lead = model, lead_steps(model.dt)
        # The estimates in flight, newest first, and the w that each expects of the coming steps.
        self._states = np.zeros((0, model.arms, JOINTS, STATE_SIZE))
        self._w = np.zeros((0, model.arms, JOINTS, self.lead))

    def read_ahead(self, w: Floats, goals: Floats) -> Floats:
        """The unrounded readings after each of the `goals`, both (steps, arms, 5) in rad."""
        states = _run_on(self.model.known, self.model.state[None], w[None], goals)[:, 0]
        return states[..., ANGLE] - states[..., HYSTERESIS]

    def add(self, w: Floats, goal: Floats) -> Floats:
        """Take the `goal` (arms, 5) in rad that was just sent.

        Returns the angle that was forecast for the end of this step from 1, 2, … `lead` steps
        before it: (lead, arms, 5) in rad, and NaN where there was no estimate yet.
        """
        model, kept = self.model, self.lead - 1
        states = np.concatenate([model.state[None], self._states[:kept]])
        self._w = np.concatenate([w[None, ..., : self.lead], np.roll(self._w[:kept], -1, axis=-1)])
        self._states = _run_on(model.known, states, self._w, goal[None])[0]
        angles = np.full((self.lead, *goal.shape), np.nan)
        angles[: len(states)] = self._states[..., ANGLE]
        return angles


@kernel
def _run_on(known: Known, states: Floats, w: Floats, goals: Floats) -> Floats:
    """Where `states` (n, arms, 5, STATE_SIZE) are after each goal, with the goals' axis first."""
    r, reached = known.rollouts[0], np.empty((len(goals), *states.shape))
    for arm in range(len(known.joints)):
        for first in range(0, len(states), LANES):
            lanes = min(LANES, len(states) - first)
            begin(r, known.joints[arm], known.state[arm])
            for i, j, s in np.ndindex(lanes, JOINTS, STATE_SIZE):
                r.x[j, s, i] = states[first + i, arm, j, s]
            for k in range(len(goals)):
                for j, i in np.ndindex(JOINTS, LANES):
                    r.goals[j, goal_row(k), i] = goals[k, arm, j]
                    r.x[j, W, i] = w[first + min(i, lanes - 1), arm, j, k]
                advance(r, known.joints[arm], known.course[arm], k)
                for i, j, s in np.ndindex(lanes, JOINTS, STATE_SIZE):
                    reached[k, first + i, arm, j, s] = r.x[j, s, i]
    return reached

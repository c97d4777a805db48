"""The model's forecast of the angle 100 ms ahead: the test of an estimate as a whole."""

import numpy as np

from subtick.arm.servo import LANES
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Records
from subtick.control.dynamics import (
    ANGLE,
    HYSTERESIS,
    STATE_SIZE,
    W,
    advance,
    begin,
    goal_row,
    set_w,
)
from subtick.control.model import JointModel
from subtick.jit import kernel

FORECAST_S = 0.1


def lead_steps(dt: float, ahead_s: float = FORECAST_S) -> int:
    return max(round(ahead_s / dt), 1)


class Forecaster:
    """Runs each step's estimate on, uncorrected, under the goals that are then sent."""

    def __init__(self, model: JointModel) -> None:
        self.model, self.lead = model, lead_steps(model.dt)
        # The estimates in flight, newest first, and the w that each expected of the coming steps.
        self._states = np.zeros((model.arms, self.lead, JOINTS, STATE_SIZE))
        self._w = np.zeros((model.arms, self.lead, JOINTS, self.lead))
        self._added = 0

    def add(self, w: Floats, goal: Floats) -> Floats:
        """Take the model's present state, its estimate's `w`, and the `goal` sent, in rad.

        Returns what was forecast for the end of this step from 1, 2, … `lead` steps before it:
        (lead, arms, 5) in rad, and NaN where there was no estimate yet.
        """
        model, self._added = self.model, self._added + 1
        known = model.rollouts, model.joints, model.course, model.state
        count = min(self._added, self.lead)
        return _forecast(*known, w, goal, self._states, self._w, count)


@kernel
def _forecast(
    rollouts: Records,
    joints: Records,
    course: Records,
    state: Floats,
    w: Floats,
    goal: Floats,
    states: Floats,
    expected: Floats,
    count: int,
) -> Floats:
    r, lead = rollouts[0], states.shape[1]
    reached = np.full((lead, len(joints), JOINTS), np.nan)
    for arm in range(len(joints)):
        for age in range(count - 1, -1, -1):
            for j in range(JOINTS):
                for s in range(STATE_SIZE):
                    states[arm, age, j, s] = states[arm, age - 1, j, s] if age else state[arm, j, s]
                for k in range(lead):
                    expected[arm, age, j, k] = expected[arm, age - 1, j, k] if age else w[arm, j, k]
                states[arm, age, j, W] = expected[arm, age, j, age]
        for first in range(0, count, LANES):
            lanes = min(LANES, count - first)
            begin(r, joints[arm], state[arm])
            for j in range(JOINTS):
                r.goals[j, goal_row(0)] = goal[arm, j]
                for s, i in np.ndindex(STATE_SIZE, lanes):
                    r.x[j, s, i] = states[arm, first + i, j, s]
            advance(r, joints[arm], course[arm], 0)
            for i, j in np.ndindex(lanes, JOINTS):
                for s in range(STATE_SIZE):
                    states[arm, first + i, j, s] = r.x[j, s, i]
                reached[first + i, arm, j] = r.x[j, ANGLE, i]
    return reached


def forecast_readings(model: JointModel, w: Floats, goals: Floats) -> Floats:
    """The unrounded readings after each of the `goals` to come, both (steps, arms, 5) in rad.

    It starts from the model's present state and course, so it knows nothing that comes later.
    """
    return _read_ahead(model.rollouts, model.joints, model.course, model.state, w, goals)


@kernel
def _read_ahead(
    rollouts: Records, joints: Records, course: Records, state: Floats, w: Floats, goals: Floats
) -> Floats:
    r, readings = rollouts[0], np.empty(goals.shape)
    for arm in range(len(joints)):
        begin(r, joints[arm], state[arm])
        for k in range(len(goals)):
            for j in range(JOINTS):
                r.goals[j, goal_row(k)] = goals[k, arm, j]
            set_w(r, w[arm], k)
            advance(r, joints[arm], course[arm], k)
            for j in range(JOINTS):
                readings[k, arm, j] = r.x[j, ANGLE, 0] - r.x[j, HYSTERESIS, 0]
    return readings

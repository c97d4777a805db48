"""The linear slopes that stand in for the planner and the plant in the backward pass.

They come from probing the real planner on a joint model that is stripped down to its linear part.
"""

import numpy as np
from scipy.linalg import toeplitz

from subtick.arm.parameters import NO_STOP, max_accel
from subtick.arm.timing import whole_steps
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats
from subtick.baselines.planners.mpc import Mpc
from subtick.control.dynamics import ANGLE, SPEED
from subtick.control.model import MOVED, PROBED, JointModel
from subtick.control.settings import Values

_PROBE = 0.02  # rad; far more than the tick that a plan is rounded to
_TYPICAL_MOVE = 0.004  # rad, of the setpoint, which the profile takes a while to make
_RESPONSE_S = 0.3  # by then the loop has undone a wrong goal
_NONLINEAR = (
    *("band", "dead_zone", "startup_force", "hysteresis", "truncation", "acceleration"),
    *("dry", "load_share", "backlash", "d_gain"),
)


class LinearLoop:
    """`mpc` holding linear joints like those of `model` at their present targets."""

    def __init__(self, model: JointModel, settings: Values) -> None:
        servos = model.constants.copy()
        longest = whole_steps(servos["dead_time"].max(), model.dt) * model.dt
        lateness = servos["dead_time"] + np.sqrt(_TYPICAL_MOVE / max_accel(servos))
        servos["dead_time"] = np.minimum(lateness, longest)
        servos[list(_NONLINEAR)] = 0
        servos["max_torque"], servos["low_stop"], servos["high_stop"] = 1e3, -NO_STOP, NO_STOP
        servos["max_speed"], servos["extra_weight"] = 1e3, -1
        self._model = JointModel(servos, model.arms, model.dt)
        self._planner = Mpc(self._model, settings)
        self._pose = np.rint(model.course["target"][..., 0] / TICK) * TICK
        self._everyone = np.ones(model.arms, bool)
        self._no_w = np.zeros((model.arms, JOINTS, self._model.steps))

    def _settle(self) -> Floats:
        """Come to rest; returns the state."""
        self._model.start(self._everyone, self._pose, self._pose[:, None])
        self._model.follow(self._pose[:, None])
        self._planner.reset(self._everyone)
        return self._model.state

    def goal_slopes(self) -> Floats:
        """Of the goal by the estimate's angle, speed and each w: (arms, 5, 2 + steps)."""
        slopes = np.zeros((*self._pose.shape, 2 + self._model.steps))
        for index in range(2 + self._planner.steps):
            state, w = self._settle(), self._no_w.copy()
            size = _PROBE * (30 if index == SPEED else 1 if index == ANGLE else 4)
            (state[..., index] if index < 2 else w[..., index - 2])[:] += size
            slopes[..., index] = (self._planner.search(w) - self._pose) / size
        return slopes

    def responses(self, steps: int) -> Floats:
        """Of step t's final angle, and of its goal, by a nudge to goal s: (2, arms, 5, t, s).

        The planner's later corrections are included. Without them, the gradient blames a goal for
        errors that the next one undoes.
        """
        model, pose, state, nudge = self._model, self._pose, self._settle(), 8 * _PROBE
        impulse, goal = np.zeros((2, *pose.shape, steps + 1)), pose + nudge
        unused = np.empty((*pose.shape, MOVED, len(PROBED)))
        for k in range(min(whole_steps(_RESPONSE_S, model.dt), steps)):
            model.remember(goal)
            model.predict(state, unused)
            impulse[..., k + 1] = state[..., ANGLE] - pose, goal - pose
            goal = self._planner.search(self._no_w)
        return impulse[..., toeplitz(np.arange(1, steps + 1), np.zeros(steps, int))] / nudge


def forecast_slopes(model: JointModel, lead: int) -> Floats:
    """Of the angle `lead` steps on, by angle, speed and each w: (arms, 5, 2 + steps)."""
    slopes, step = np.zeros((model.arms, JOINTS, 2 + model.steps)), model.linear_step()
    slopes[..., 0] = 1
    for k in reversed(range(lead)):
        earlier = np.einsum("aji,ajik->ajk", slopes[..., :2], step)
        slopes[..., :2], slopes[..., 2 + k] = earlier[..., :2], earlier[..., 2]
    return slopes

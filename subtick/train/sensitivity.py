"""The linear slopes that stand in for the planner and the plant in the backward pass.

They come from probing the real planner on the joint model, which is linear without its dead band.
"""

import numpy as np
from scipy.linalg import toeplitz

from subtick.arm.timing import whole_steps
from subtick.arm.units import JOINTS
from subtick.arrays import Floats
from subtick.baselines.observers.alphabeta import AlphaBeta
from subtick.baselines.planners.mpc import Mpc
from subtick.control.model import JointModel
from subtick.control.observer import Estimate
from subtick.control.settings import Values

_PROBE = 1e-4  # small enough to leave the planner calm
_RESPONSE_S = 0.3  # by then the loop has undone a wrong goal


class LinearLoop:
    """`mpc` holding the arms of `model` at their present targets, without a dead band."""

    def __init__(self, model: JointModel, settings: Values) -> None:
        constants = model.constants.copy()
        constants["band"] = 0
        self._model = JointModel(constants, model.arms, model.dt)
        self._planner = Mpc(self._model, settings)
        self._pose = model.course["target"][..., 0].copy()
        self._everyone = np.ones(model.arms, bool)

    def _settle(self) -> Floats:
        """Come to rest; returns the goal that holds the pose."""
        self._model.start(self._everyone, self._pose, self._pose[:, None])
        self._model.follow(self._pose[:, None])
        self._planner.reset(self._everyone)
        return self._model.joints["sent"][..., 0].copy()

    def goal_slopes(self) -> Floats:
        """Of the goal by the estimate's angle, speed and each w: (arms, 5, 2 + steps)."""
        model, pose, holding, goals = self._model, self._pose, self._settle(), []
        for probe in _PROBE * np.eye(2 + model.steps):
            w = np.tile(probe[2:], (model.arms, JOINTS, 1))
            estimate = Estimate(pose + probe[0], np.full_like(pose, probe[1]), w)
            goals.append(self._planner.plan(estimate) - holding)
        return np.stack(goals, axis=-1) / _PROBE

    def responses(self, steps: int) -> Floats:
        """Of step t's final angle, and of its goal, by a nudge to goal s: (2, arms, 5, t, s).

        The planner's later corrections are included. Without them, the gradient blames a goal for
        errors that the next one undoes.
        """
        model, pose, holding = self._model, self._pose, self._settle()
        plant, unseen = AlphaBeta(model), np.zeros(pose.shape, bool)  # blind, it is the model
        plant.reset(self._everyone, pose)
        impulse, goal = np.zeros((2, *pose.shape, steps + 1)), holding + _PROBE
        for k in range(min(whole_steps(_RESPONSE_S, model.dt), steps)):
            model.remember(goal)
            estimate = plant.observe(pose, unseen)
            impulse[..., k + 1] = estimate.angle - pose, goal - holding
            goal = self._planner.plan(estimate)
        return impulse[..., toeplitz(np.arange(1, steps + 1), np.zeros(steps, int))] / _PROBE


def forecast_slopes(model: JointModel, lead: int) -> Floats:
    """Of the angle `lead` steps on, by angle, speed and each w: (arms, 5, 2 + steps)."""
    slopes = np.zeros((model.arms, JOINTS, 2 + model.steps))
    slopes[..., 0] = 1
    for k in reversed(range(lead)):
        earlier = np.einsum("aji,ajik->ajk", slopes[..., :2], model.joints["transition"])
        slopes[..., :2], slopes[..., 2 + k] = earlier[..., :2], earlier[..., 2:].sum(axis=-1)
    return slopes

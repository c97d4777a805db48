"""The linear slopes that stand in for the planner and the plant in the backward pass.

They are those of the joint model without its dead band, where `mpc` is a least-squares plan.
"""

import numpy as np

from subtick.arm.ticks import JOINTS, Floats
from subtick.baselines.forecast import forecast_steps
from subtick.baselines.model import JointModel
from subtick.baselines.mpc import Mpc
from subtick.baselines.observer import Estimate
from subtick.baselines.settings import Values

_PROBE = 1e-3  # small enough that no motor saturates


def goal_slopes(model: JointModel, settings: Values) -> Floats:
    """Of the first goal by the estimate's angle, speed and each w: (arms, 5, 2 + steps)."""
    constants = model.constants.copy()
    constants["band"] = 0
    linear, everyone = JointModel(constants, model.arms, model.dt), np.ones(model.arms, bool)
    pose = model.course["target"][..., 0].copy()
    linear.start(everyone, pose, pose[:, None])
    linear.follow(pose[:, None])
    planner, goals = Mpc(linear, settings), []
    for probe in _PROBE * np.eye(3 + model.steps, 2 + model.steps):  # the last probe is zero
        w = np.tile(probe[2:], (model.arms, JOINTS, 1))
        goals.append(planner.plan(Estimate(pose + probe[0], np.full_like(pose, probe[1]), w)))
    return np.stack(goals[:-1] - goals[-1], axis=-1) / _PROBE


def _angle_rows(model: JointModel, steps: int) -> Floats:
    """(steps, arms, 5, 2): row k maps (angle, speed) to the angle k steps later."""
    rows, step = np.zeros((steps, model.arms, JOINTS, 2)), model.joints["transition"][..., :2]
    rows[0, ..., 0] = 1
    for k in range(1, steps):
        rows[k] = np.einsum("aji,ajik->ajk", rows[k - 1], step)
    return rows


def forecast_slopes(model: JointModel) -> Floats:
    """Of the 100 ms forecast by the estimate's angle, speed and each w: (arms, 5, 2 + steps)."""
    lead = forecast_steps(model.dt)
    rows, by_w = _angle_rows(model, lead + 1), model.joints["transition"][..., 2:].sum(axis=-1)
    slopes = np.zeros((model.arms, JOINTS, 2 + model.steps))
    slopes[..., :2] = rows[lead]
    slopes[..., 2 : 2 + lead] = np.einsum("kaji,aji->ajk", rows[lead - 1 :: -1], by_w)
    return slopes


def angle_slopes(model: JointModel, steps: int) -> Floats:
    """Of the angle at the end of step t by the goal of step s: (arms, 5, t, s)."""
    inputs = np.einsum(
        "kaji,ajin->najk", _angle_rows(model, steps), model.joints["transition"][..., 2:]
    )
    # A goal is the newer input of the step in which it arrives, and the older of the next.
    response = np.zeros((model.arms, JOINTS, steps + 1))
    response[..., 1:] = inputs[1]
    response[..., 2:] += inputs[0, ..., :-1]
    since = np.arange(steps)[:, None] - np.arange(steps) - model.joints["delay"][..., None, None]
    return np.take_along_axis(response[:, :, None], np.maximum(since + 1, 0), axis=-1)

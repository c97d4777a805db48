"""`mpc`: a free goal for each step of the horizon, at the cost that `solve` defines.

The dead band makes that cost flat, so the plan starts from the better of `solve`'s and the last
plan shifted. Two Gauss-Newton steps follow, each solved in linear time by a Riccati recursion on
the state (angle, speed, previous goal).
"""

from typing import Any

import numpy as np

from subtick.arm.units import JOINTS
from subtick.arm.vectors import ZERO, Vector, add, dot, scale
from subtick.arrays import Floats, Mask, Records
from subtick.baselines.planners.solve import LONGEST, Solve, best_offset, pose_problem, stir
from subtick.control.model import JointModel, advance, slopes
from subtick.control.observer import Estimate
from subtick.control.settings import Values
from subtick.jit import inline, kernel

_GAUSS_NEWTON_STEPS = 2

# A plan: row k holds goal k and the state after the step in which it arrives.
_ANGLE, _SPEED, _GOAL = range(3)
_WORK = np.dtype([("plans", float, (2, LONGEST, 3)), ("gains", float, (LONGEST, 4))])


class Mpc(Solve):
    def __init__(self, model: JointModel, settings: Values | None = None) -> None:
        super().__init__(model, settings)
        self._offsets = np.zeros((model.arms, JOINTS, model.horizon))  # of the last plan, shifted
        self._work = np.zeros(1, _WORK)

    def reset(self, fresh: Mask) -> None:
        super().reset(fresh)
        self._offsets[fresh] = 0

    def plan(self, estimate: Estimate) -> Floats:
        known = self.model.joints, self.model.course, *estimate
        goal = _plan(*known, self.agitation, self._offsets, self._problem, self._work)
        return self.gate.apply(goal, estimate.angle)


@inline
def _state(plan: Floats, k: int) -> Vector:
    return plan[k, _ANGLE], plan[k, _SPEED], plan[k, _GOAL]


@inline
def _take_step(p: Any, joint: Any, plan: Floats, k: int, goal: float) -> float:
    """Fill row k of `plan` from the row before it; returns the step's cost."""
    angle, speed, older = _state(plan, k - 1)
    angle, speed = advance(joint, angle, speed, older, goal, p.load[k])
    plan[k, _ANGLE], plan[k, _SPEED], plan[k, _GOAL] = angle, speed, goal
    offset = goal - p.base[k]
    change = offset - older + p.base[k - 1]
    return (angle - p.target[k]) ** 2 + p.smoothness * change**2 + p.closeness * offset**2


@inline
def _apply(matrix: tuple[Vector, Vector, Vector], a: Vector) -> Vector:
    return dot(matrix[0], a), dot(matrix[1], a), dot(matrix[2], a)


@kernel
def _backward(p: Any, joint: Any, plan: Floats, gains: Floats) -> None:
    """For each goal, its best change: gains[k, :3] · (change of the state) + gains[k, 3]."""
    curvature, slope = (ZERO, ZERO, ZERO), ZERO  # of the cost to go, by the state
    for k in range(p.horizon, 0, -1):
        curvature = add(curvature[0], (1.0, 0.0, 0.0)), curvature[1], curvature[2]
        slope = add(slope, (plan[k, _ANGLE] - p.target[k], 0.0, 0.0))
        (angle, speed, older), goal = _state(plan, k - 1), plan[k, _GOAL]
        q = slopes(joint, 0, angle, speed, older, goal)
        v = slopes(joint, 1, angle, speed, older, goal)
        by_state = (q[0], v[0], 0.0), (q[1], v[1], 0.0), (q[2], v[2], 0.0)
        by_goal = q[3], v[3], 1.0

        offset, through_goal = goal - p.base[k], _apply(curvature, by_goal)
        pull = p.smoothness * (offset - older + p.base[k - 1])
        mixed = add(_apply(by_state, through_goal), (0.0, 0.0, -p.smoothness))
        give = -1 / (dot(by_goal, through_goal) + p.smoothness + p.closeness)
        gain = scale(give, mixed)
        gains[k, 0], gains[k, 1], gains[k, 2] = gain
        gains[k, 3] = give * (dot(by_goal, slope) + pull + p.closeness * offset)

        slope = add(add(_apply(by_state, slope), (0.0, 0.0, -pull)), scale(gains[k, 3], mixed))
        last = add(_apply(by_state, _apply(curvature, by_state[2])), (0.0, 0.0, p.smoothness))
        curvature = (
            add(_apply(by_state, _apply(curvature, by_state[0])), scale(mixed[0], gain)),
            add(_apply(by_state, _apply(curvature, by_state[1])), scale(mixed[1], gain)),
            add(last, scale(mixed[2], gain)),
        )


@kernel
def _forward(p: Any, joint: Any, plan: Floats, gains: Floats, size: float, trial: Floats) -> float:
    """Fill `trial` with `plan` moved by a Gauss-Newton step of this `size`; returns its cost."""
    cost = 0.0
    for k in range(1, p.horizon + 1):
        change = add(_state(trial, k - 1), scale(-1.0, _state(plan, k - 1)))
        goal = plan[k, _GOAL] + size * gains[k, 3] + dot(_state(gains, k), change)
        cost += _take_step(p, joint, trial, k, goal)
    return cost


@kernel
def _optimise(p: Any, joint: Any, offsets: Floats, work: Any) -> float:
    """The first goal of the best plan found; `offsets` carries a plan from step to step."""
    plan, trial, cost = work.plans[0], work.plans[1], 0.0
    for start in (plan, trial):
        start[0, _ANGLE], start[0, _SPEED], start[0, _GOAL] = p.angle, p.speed, joint.sent[0]
    for k in range(1, p.horizon + 1):
        cost += _take_step(p, joint, plan, k, p.base[k] + offsets[k - 1])
    offset, searched_cost = best_offset(p, joint)
    if searched_cost <= cost:
        cost = searched_cost
        for k in range(1, p.horizon + 1):
            _take_step(p, joint, plan, k, p.base[k] + offset)

    for _ in range(_GAUSS_NEWTON_STEPS):
        _backward(p, joint, plan, work.gains)
        for size in (1.0, 0.5, 0.25):
            trial_cost = _forward(p, joint, plan, work.gains, size, trial)
            if trial_cost < cost:
                plan, trial, cost = trial, plan, trial_cost
                break

    for k in range(p.horizon):
        later = min(k + 2, p.horizon)
        offsets[k] = plan[later, _GOAL] - p.base[later]
    return plan[1, _GOAL]


@kernel
def _plan(
    joints: Records,
    course: Records,
    angle: Floats,
    speed: Floats,
    w: Floats,
    agitation: Floats,
    offsets: Floats,
    problem: Records,
    work: Records,
) -> Floats:
    goal, p = np.empty(joints.shape), problem[0]
    for arm in range(len(joints)):
        for j in range(JOINTS):
            joint, estimate = joints[arm, j], (angle[arm, j], speed[arm, j], w[arm, j])
            pose_problem(p, joint, course[arm, j], *estimate, agitation[arm, j])
            goal[arm, j] = _optimise(p, joint, offsets[arm, j], work[0])
            agitation[arm, j] = stir(p, joint, agitation[arm, j], goal[arm, j])
    return goal

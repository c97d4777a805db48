"""What `solve`, `mpc` and `fitted` share: plans tried on the joint model, eight at a time.

    cost = Σ error² + damping · Σ (speed error / 30 Hz)² + smoothness · Σ (Δ offset)²
           + closeness · Σ offset²

An offset is a goal minus that of the base plan: `inv`'s, led across a share of the dead band.
Friction and dead bands make the cost flat in places, so a coarse search comes before any slope.
"""

from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from subtick.arm.servo import LANES, clip
from subtick.arm.units import ACTION_RANGE, JOINTS, TICK
from subtick.arrays import Course, Floats, Joints, Mask, Record, Records, Rollouts
from subtick.baselines.planners.gate import HoldGate
from subtick.baselines.planners.inverse import inverse
from subtick.baselines.planners.ringing import RingingGuard
from subtick.control.course import side
from subtick.control.dynamics import (
    ANGLE,
    MAX_STEPS,
    SPEED,
    advance,
    begin,
    goal_row,
    sent_goal,
    set_w,
)
from subtick.control.model import JointModel, Known
from subtick.control.observer import Estimate
from subtick.control.planner import Planner
from subtick.control.settings import Range, Values
from subtick.jit import inline, kernel

_COARSE = np.array([0, 0, 0.35, -0.35, 0.8, -0.8, 1.6, -1.6])  # widths of the flat part
_SIZES = np.array([0, 1, 0.75, 0.5, 0.3, 0.15, 1.3, 1.8])  # of a Gauss-Newton step
_NEAR = np.array([0, 1, -1, 2, -2, 3, -3, 4]) * TICK
_TERMS = 4  # of the cost


class Problem(Record):
    """One arm's PROBLEM. Goal n is sent n steps from now, and error k is at the end of step k."""


PROBLEM = np.dtype(
    [
        ("dt", float),  # s
        ("steps", np.int64),  # that are simulated
        ("band_lead", float),
        ("probe", float),  # rad
        ("damping", float, 2),  # the weight, and what a rough path adds to it
        ("smoothness", float, 2),
        # The square roots of the cost's weights.
        ("on_angle", float, (JOINTS, MAX_STEPS)),
        ("on_speed", float, JOINTS),
        ("on_change", float, JOINTS),
        ("on_offset", float),
        ("base", float, (JOINTS, MAX_STEPS)),  # rad
        ("target", float, (JOINTS, MAX_STEPS)),  # rad
        ("last_offset", float, JOINTS),  # rad, of the goal last sent
        ("trials", float, (JOINTS, MAX_STEPS, LANES)),  # rad, offsets
        ("residuals", float, (JOINTS, MAX_STEPS, _TERMS, LANES)),  # rad
        ("cost", float, (JOINTS, LANES)),  # rad²
        ("direction", float, (JOINTS, MAX_STEPS)),  # rad, of a Gauss-Newton step
        ("normal", float, (LANES, LANES)),  # scratch
    ],
    align=True,
)


class Arm(NamedTuple):
    joints: Joints
    course: Course
    state: Floats
    w: Floats


class SearchSettings(NamedTuple):
    smoothness: Annotated[float, Range(3e-5, 1)] = 0.01  # at 30 Hz; scaled by the rate squared
    closeness: Annotated[float, Range(3e-6, 0.1)] = 3e-4
    damping: Annotated[float, Range(0.001, 3)] = 0.001
    rough_smoothness: Annotated[float, Range(0.01, 10)] = 0.35  # added on a rough path
    rough_damping: Annotated[float, Range(0.01, 10)] = 0.7
    band_lead: Annotated[float, Range(0, 1)] = 0.7  # share of the band that the base plan crosses
    worthwhile_ticks: Annotated[float, Range(0.1, 1.5)] = 1.5  # of error, for a move on a hold
    probe_rad: Annotated[float, Range(0.001, 0.02)] = 0.004  # of the finite differences
    look_s: Annotated[float, Range(0.1, 0.25)] = 0.17  # beyond the dead time
    swing_rad: Annotated[float, Range(0.01, 0.15)] = 0.035  # see `RingingGuard`
    swing_gain: Annotated[float, Range(0.3, 10)] = 1.5
    ringing_turns: Annotated[float, Range(1.2, 10)] = 4.5


class SearchingPlanner(Planner):
    """A planner that tries plans. A subclass says how, and `_problem` holds the weights.

    Attributes:
        starts_warm: whether a search starts from the last plan, or from the base plan.
        basis: (steps, n). If n > 0, a coarse search comes first, and a descent along these.
        strides: in ticks. For each, the plan is then shifted by the best of a few multiples.
    """

    Settings: ClassVar[Any] = SearchSettings
    starts_warm: ClassVar[bool] = False
    strides: ClassVar[tuple[int, ...]] = ()

    def __init__(self, model: JointModel, settings: Values | None = None) -> None:
        super().__init__(model, settings)
        s, rate = self.settings, 1 / (30 * model.dt)
        self.gate = HoldGate(model, s.worthwhile_ticks)
        self.ringing = RingingGuard(model, s)
        self.basis: Floats = np.empty((0, 0))
        self._strides = np.array(self.strides, float)
        self._offsets = np.zeros((model.arms, JOINTS, model.steps))  # where a search starts
        p = self._problem = np.zeros(1, PROBLEM)
        p["dt"], p["band_lead"], p["probe"] = model.dt, s.band_lead, s.probe_rad
        p["steps"] = self.steps = min(
            round(s.look_s / model.dt) + model.joints["dead_steps"].max(), model.steps - 1
        )
        p["on_angle"], p["on_offset"] = 1, s.closeness**0.5
        p["damping"] = np.array([s.damping, s.rough_damping]) / 30**2
        p["smoothness"] = np.array([s.smoothness, s.rough_smoothness]) * rate**2

    def reset(self, fresh: Mask) -> None:
        self.gate.reset(fresh)
        self.ringing.reset(fresh)
        self._offsets[fresh] = 0

    def plan(self, estimate: Estimate) -> Floats:
        self.ringing.watch()
        return self.gate.apply(self.search(estimate.w), estimate.w, self.ringing.swings)

    def search(self, w: Floats) -> Floats:
        """The first goal (arms, 5) in rad of the best plan from the model's state, under `w`."""
        how = self.basis, self._strides, self.starts_warm
        return _search(
            self.model.known, w, self._problem, self.ringing.caution, self._offsets, *how
        )


@kernel
def _search(
    known: Known,
    w: Floats,
    problem: Records,
    caution: Floats,
    plans: Floats,
    basis: Floats,
    strides: Floats,
    starts_warm: bool,
) -> Floats:
    p, r, goal = problem[0], known.rollouts[0], np.empty(caution.shape)
    for n in range(len(goal)):
        arm, offsets = Arm(known.joints[n], known.course[n], known.state[n], w[n]), plans[n]
        pose(p, arm, caution[n])
        if basis.size:
            search_coarsely(p, r, arm, offsets)
            descend(p, r, arm, offsets, basis)
        for stride in strides:
            search_nearby(p, r, arm, offsets, stride)
        for j in range(JOINTS):
            goal[n, j] = p.base[j, 0] + offsets[j, 0]
            for k in range(p.steps):
                offsets[j, k] = offsets[j, min(k + 1, p.steps - 1)] * starts_warm
    return goal


@inline
def pose(p: Problem, arm: Arm, caution: Floats) -> None:
    """Lay out the weights, the base plan and the targets."""
    joints, course, state, w = arm
    for j in range(JOINTS):
        joint = joints[j]
        p.on_speed[j] = np.sqrt(p.damping[0] + caution[j] * p.damping[1])
        p.on_change[j] = np.sqrt(p.smoothness[0] + caution[j] * p.smoothness[1])
        for n in range(-1, p.steps - joint.dead_steps):
            # The side follows the model alone: a noisy w would throw the plan across the band.
            crossing = side(course[j, n + joint.dead_steps + (joint.split > 0.5)].effort)
            goal = inverse(joint, course[j], state[j], w[j], n, p.dt)
            p.base[j, n] = goal + p.band_lead * joint.band * crossing
        p.last_offset[j] = sent_goal(joint, -1) - p.base[j, -1]
        for k in range(p.steps):
            p.target[j, k] = course[j, k + 1].target


@kernel
def try_plans(p: Problem, r: Rollouts, arm: Arm) -> None:
    """Fill the `residuals` and the `cost` of the `trials`."""
    joints, course, state, w = arm
    begin(r, joints, state)
    for j in range(JOINTS):
        for n in range(p.steps - joints[j].dead_steps):
            for i in range(LANES):
                r.goals[j, goal_row(n), i] = p.base[j, n] + p.trials[j, n, i]
    p.cost[:] = 0
    for k in range(p.steps):
        set_w(r, w, k)
        advance(r, joints, course, k)
        for j in range(JOINTS):
            speed = (course[j, k].speed + course[j, k + 1].speed) / 2
            on_speed = p.on_speed[j] * p.on_angle[j, k]
            planned = k < p.steps - joints[j].dead_steps
            for i in range(LANES):
                offset = p.trials[j, k, i]
                change = offset - (p.trials[j, k - 1, i] if k else p.last_offset[j])
                p.residuals[j, k, 0, i] = p.on_angle[j, k] * (r.x[j, ANGLE, i] - p.target[j, k])
                p.residuals[j, k, 1, i] = on_speed * (r.x[j, SPEED, i] - speed)
                p.residuals[j, k, 2, i] = p.on_change[j] * change * planned
                p.residuals[j, k, 3, i] = p.on_offset * offset * planned
                for term in range(_TERMS):
                    p.cost[j, i] += p.residuals[j, k, term, i] ** 2


@inline
def cheapest(p: Problem, j: int) -> int:
    best = 0
    for i in range(LANES):
        best = i if p.cost[j, i] < p.cost[j, best] else best
    return best


@inline
def _keep_cheapest(p: Problem, offsets: Floats) -> None:
    for j in range(JOINTS):
        best = cheapest(p, j)
        for n in range(p.steps):
            offsets[j, n] = p.trials[j, n, best]


@inline
def to_tick(p: Problem, j: int, offset: float) -> float:
    """The offset nearest to this one that puts the first goal on a tick."""
    return np.rint((p.base[j, 0] + offset) / TICK) * TICK - p.base[j, 0]


@kernel
def search_coarsely(p: Problem, r: Rollouts, arm: Arm, offsets: Floats) -> None:
    """Replace `offsets` (5, steps) by the best of themselves and some level ones."""
    for j in range(JOINTS):
        joint = arm.joints[j]
        friction = joint.dry + joint.load_share * abs(arm.course[j, 0].sag) * joint.stiffness
        width = joint.dead_band + friction * (1 + joint.stiction) / joint.stiffness
        for n in range(p.steps):
            for i in range(LANES):
                p.trials[j, n, i] = _COARSE[i] * width
            p.trials[j, n, 0] = offsets[j, n]
    try_plans(p, r, arm)
    _keep_cheapest(p, offsets)


@kernel
def descend(p: Problem, r: Rollouts, arm: Arm, offsets: Floats, basis: Floats) -> None:
    """Improve `offsets` by one Gauss-Newton step along the `basis` (steps, under LANES)."""
    size, here = basis.shape[1], LANES - 1
    for j in range(JOINTS):
        # Probe toward the target: that is the side of each corner that matters.
        ahead = p.target[j, min(2, p.steps - 1)] - arm.state[j, ANGLE]
        probe = p.direction[j, 0] = p.probe if ahead >= 0 else -p.probe
        for n in range(p.steps):
            for i in range(LANES):
                p.trials[j, n, i] = offsets[j, n] + (probe * basis[n, i] if i < size else 0.0)
    try_plans(p, r, arm)

    a = p.normal  # slopesᵀ · slopes, with −slopesᵀ · residuals as its last column
    for j in range(JOINTS):
        a[:] = 0
        for k in range(p.steps):
            for term in range(_TERMS):
                row, residual = p.residuals[j, k, term], p.residuals[j, k, term, here]
                for m in range(size):
                    slope = row[m] - residual
                    for i in range(LANES):
                        a[m, i] += slope * (row[i] * (i < here) - residual)
        _eliminate(a, size)
        probe = p.direction[j, 0]
        for n in range(p.steps):
            move = 0.0
            for m in range(size):
                move += probe * basis[n, m] * a[m, here]
            for i in range(LANES):
                p.trials[j, n, i] = clip(offsets[j, n] + _SIZES[i] * move, ACTION_RANGE)
        for i in range(LANES):
            p.trials[j, 0, i] = to_tick(p, j, p.trials[j, 0, i])
    try_plans(p, r, arm)
    _keep_cheapest(p, offsets)


@inline
def _eliminate(a: Floats, size: int) -> None:
    """Gauss-Jordan on the positive definite a[:size, :size], solving into the last column."""
    for m in range(size):
        scale = 1 / (a[m, m] + 1e-18)
        for i in range(LANES):
            a[m, i] *= scale
        for other in range(size):
            factor = a[other, m] * (other != m)
            for i in range(LANES):
                a[other, i] -= factor * a[m, i]


@kernel
def search_nearby(p: Problem, r: Rollouts, arm: Arm, offsets: Floats, stride: float) -> None:
    """Shift `offsets` by the best of a few multiples of `stride` ticks."""
    for j in range(JOINTS):
        to_grid = to_tick(p, j, offsets[j, 0]) - offsets[j, 0]
        for n in range(p.steps):
            for i in range(LANES):
                p.trials[j, n, i] = offsets[j, n] + to_grid + stride * _NEAR[i]
    try_plans(p, r, arm)
    _keep_cheapest(p, offsets)

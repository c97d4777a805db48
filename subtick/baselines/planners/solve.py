"""`solve`: simulate whole-tick offsets from the inverse plan, and take the best.

    cost = Σ (angle − target)² + smoothness · Σ (Δ offset)² + closeness · Σ offset²

An offset is a goal minus that of the base plan: `inv`'s, led across a share of the dead band.

A servo that answers later than its model, as one with an acceleration limit does, would ring under
so stiff a plan. So each joint's smoothness rises with its agitation: the recent size of Δ offset.
"""

from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from subtick.arm.timing import HORIZON_S, MAX_RATE_HZ
from subtick.arm.units import GOAL_REACH, JOINTS, TICK
from subtick.arrays import Floats, Mask, Records
from subtick.baselines.planners.gate import ReversalGate
from subtick.baselines.planners.inverse import inverse
from subtick.control.course import side
from subtick.control.model import JointModel, advance
from subtick.control.observer import Estimate
from subtick.control.planner import Planner
from subtick.control.settings import Range, Values
from subtick.jit import inline, kernel

# Every tick nearby, every fourth further out; nearest first, so that a tie goes to the nearest.
OFFSETS = TICK * np.array(
    sorted([*range(-48, -16, 4), *range(-16, 17), *range(20, 49, 4)], key=abs)
)
CANDIDATES = len(OFFSETS)
LONGEST = round(HORIZON_S * MAX_RATE_HZ) + 1

_AGITATION_LASTS_S = 0.7
_AGITATED = 0.03  # rad a step at 30 Hz, at which smoothness is about 1

# One joint's problem, from the step in which the first new goal acts. Goal 0 is the last one sent.
PROBLEM = np.dtype(
    [
        ("horizon", np.int64),
        ("dt", float),  # s
        ("band_lead", float),
        ("least_smoothness", float),
        ("smoothness", float),
        ("closeness", float),
        ("angle", float),  # rad
        ("speed", float),  # rad/s
        ("base", float, LONGEST),  # rad
        ("load", float, LONGEST),  # rad, in the step in which goal k arrives
        ("target", float, LONGEST),  # rad, at the end of that step
        ("candidates", float, (4, CANDIDATES)),  # offset, angle, speed, cost
    ]
)


class SearchSettings(NamedTuple):
    smoothness: Annotated[float, Range(3e-5, 0.3)] = 0.01  # at 30 Hz; scaled by the rate squared
    closeness: Annotated[float, Range(3e-6, 0.01)] = 3e-4
    band_lead: Annotated[float, Range(0, 1)] = 0.7  # share of the band that the base plan crosses
    worthwhile_ticks: Annotated[float, Range(0.15, 1.5)] = 1.5  # of error, for a reversal on a hold


class Solve(Planner):
    Settings: ClassVar[Any] = SearchSettings

    def __init__(self, model: JointModel, settings: Values | None = None) -> None:
        super().__init__(model, settings)
        self.gate = ReversalGate(model, self.settings.worthwhile_ticks)
        self.agitation = np.zeros((model.arms, JOINTS))  # over _AGITATED, squared
        self._problem = problem = np.zeros(1, PROBLEM)
        problem["horizon"], problem["dt"] = model.horizon, model.dt
        problem["least_smoothness"], problem["closeness"], problem["band_lead"] = self.settings[:3]

    def reset(self, fresh: Mask) -> None:
        self.gate.reset(fresh)
        self.agitation[fresh] = 0

    def plan(self, estimate: Estimate) -> Floats:
        goal = _solve(
            self.model.joints, self.model.course, *estimate, self.agitation, self._problem
        )
        return self.gate.apply(goal, estimate.angle)


@inline
def stir(p: Any, joint: Any, agitation: float, goal: float) -> float:
    """The agitation after choosing `goal`. One large move, however large, adds little."""
    change = (goal - joint.sent[0] - p.base[1] + p.base[0]) / _AGITATED
    return agitation + (min(change**2 / (30 * p.dt), 3.0) - agitation) * p.dt / _AGITATION_LASTS_S


@inline
def pose_problem(
    p: Any, joint: Any, course: Records, q: float, v: float, w: Floats, agitation: float
) -> None:
    """Run the goals already on their way from the estimate (q, v, w), and lay out the base plan."""
    delay, dt = joint.delay, p.dt
    p.smoothness = (p.least_smoothness + agitation**2) / (30 * dt) ** 2
    for k in range(delay):
        older, newer = joint.sent[delay - k], joint.sent[delay - k - 1]
        q, v = advance(joint, q, v, older, newer, course[k].load + w[k])
    p.angle, p.speed = q, v
    for k in range(p.horizon + 1):
        target, effort = inverse(joint, course, w, k - 1, dt)
        # The side follows the model alone: a noisy w would throw the plan across the band.
        crossing = side(course[k - 1 + delay + (joint.split > 0.5)].effort)
        p.base[k] = target + effort + p.band_lead * joint.band * crossing
    for k in range(1, p.horizon + 1):
        p.load[k] = course[delay + k - 1].load + w[delay + k - 1]
        p.target[k] = course[delay + k].target
    _start_early(p, joint, course)


@inline
def _start_early(p: Any, joint: Any, course: Records) -> None:
    """Before a target that outruns the motor, lead it by what the joint is seen to lose.

    The search cannot find this, since a saturated motor makes the cost flat.
    """
    reach, lateness_s = GOAL_REACH * TICK - joint.band, joint.dead_time + p.dt / 2
    lead = 0.0
    for k in range(p.horizon, 0, -1):
        step, later_lead = course[joint.delay + k], lead
        effort, speed = abs(step.effort), abs(step.speed)
        # The speed beyond what the torque limit allows, or the reach of a goal.
        too_fast = max(
            (effort - joint.strength) / joint.lag,
            (effort + speed * lateness_s - reach) / (joint.lag + lateness_s),
        )
        heading = np.sign(lead if lead else step.speed)
        if heading * step.speed < 0:
            too_fast -= 2 * speed
        lead = heading * max(abs(lead) + too_fast * p.dt, 0.0)
        p.target[k] += lead
        p.base[k] += lead + joint.lag * (later_lead - lead) / p.dt * (k < p.horizon)


@kernel
def best_offset(p: Any, joint: Any) -> tuple[float, float]:
    """The constant offset of least cost that puts the first goal on a tick, and that cost."""
    to_grid, last = np.rint(p.base[1] / TICK) * TICK - p.base[1], joint.sent[0]
    c = p.candidates
    # Candidates are the inner loop, so that they vectorise.
    for i in range(CANDIDATES):
        offset = c[0, i] = OFFSETS[i] + to_grid
        c[1, i], c[2, i] = advance(joint, p.angle, p.speed, last, p.base[1] + offset, p.load[1])
        c[3, i] = p.smoothness * (offset - last + p.base[0]) ** 2
        c[3, i] += p.closeness * p.horizon * offset**2 + (c[1, i] - p.target[1]) ** 2
    for k in range(2, p.horizon + 1):
        older, newer, load, target = p.base[k - 1], p.base[k], p.load[k], p.target[k]
        for i in range(CANDIDATES):
            c[1, i], c[2, i] = advance(
                joint, c[1, i], c[2, i], older + c[0, i], newer + c[0, i], load
            )
            c[3, i] += (c[1, i] - target) ** 2
    best = 0
    for i in range(CANDIDATES):
        if c[3, i] < c[3, best]:
            best = i
    return c[0, best], c[3, best]


@kernel
def _solve(
    joints: Records,
    course: Records,
    angle: Floats,
    speed: Floats,
    w: Floats,
    agitation: Floats,
    problem: Records,
) -> Floats:
    goal, p = np.empty(joints.shape), problem[0]
    for arm in range(len(joints)):
        for j in range(JOINTS):
            joint, estimate = joints[arm, j], (angle[arm, j], speed[arm, j], w[arm, j])
            pose_problem(p, joint, course[arm, j], *estimate, agitation[arm, j])
            goal[arm, j] = p.base[1] + best_offset(p, joint)[0]
            agitation[arm, j] = stir(p, joint, agitation[arm, j], goal[arm, j])
    return goal

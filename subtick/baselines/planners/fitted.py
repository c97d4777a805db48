"""`fitted`: the one-step inverse of the whole arm's model, with its coupling and friction state.

    cost = |q₁ − r|² + (Δt/2)² |v₁ − ṙ|² + closeness · |goal − inv's goal|²

q₁ and v₁ are taken one whole step after the dead time. The model is one block of the engine, whose
lanes try eight goals at once. Stuck friction and the dead band make the cost flat, so a coarse
search comes before Newton's step, and a line search and a search of whole ticks after it.

The observer gets the same model, as the load that the joint model lacks to follow the whole arm's.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from subtick.arm.plant import Plant, advance_block
from subtick.arm.servo import LANES, clip
from subtick.arm.units import ACTION_RANGE, JOINTS, TICK
from subtick.arrays import Floats, Mask, Records
from subtick.baselines.planners.gate import ReversalGate
from subtick.baselines.planners.inverse import inverse
from subtick.baselines.planners.pi import integrate
from subtick.control.model import JointModel, advance
from subtick.control.observer import Estimate
from subtick.control.planner import Planner
from subtick.control.settings import Range, Values
from subtick.jit import inline, kernel

_SHORTEST_S = 1 / 30  # at higher rates Δt spans several steps, or the inverse would chatter
_ON_TIME = 0.1  # of a step; a fit's trace of dead time must not move q₁ a whole step on
_SPEED_WEIGHT = 0.5  # in Δt; with less, the inverse rings on an arm that is stiffer than told
_FASTEST = 20.0  # rad/s
_INTEGRAL_LIMIT = 0.1  # rad

# What each lane adds to the best goal so far, (searches, 5, LANES), in that search's own unit.
_COARSE, _SLOPES, _LINE, _GRID = range(4)
_MOVES = np.empty((4, JOINTS, LANES))
_MOVES[_COARSE] = 0, 0.25, 0.5, -0.5, 1, -1, 2, -2  # widths of the band and the friction
_MOVES[_SLOPES] = np.eye(JOINTS, LANES)  # ticks: lane j moves joint j, and the last ones nothing
_MOVES[_LINE] = 0, 1, 0.8, 0.6, 0.4, 0.25, 0.1, 1.4  # Newton steps
_MOVES[_GRID] = 0, 1, -1, 2, -2, 3, -3, 4  # ticks

# One joint now; `friction` is in N·m.
_STATE = np.dtype([(name, float) for name in ("angle", "speed", "friction")])


class FittedSettings(NamedTuple):
    """The defaults are Cornier's controller."""

    integral: Annotated[float, Range(0.05, 30)] = 3.0  # 1/s
    closeness: Annotated[float, Range(1e-5, 0.1)] = 1e-5


class Fitted(Planner):
    Settings = FittedSettings

    def __init__(self, model: JointModel, settings: Values | None = None) -> None:
        super().__init__(model, settings)
        self.gate = ReversalGate(model)
        plant = Plant(LANES, model.dt)
        self._engine = plant.blocks, model.dt, plant.substeps
        self._state = np.zeros((model.arms, JOINTS), _STATE)
        self._integral = np.zeros((model.arms, JOINTS))

    def reset(self, fresh: Mask) -> None:
        self.gate.reset(fresh)
        self._state[fresh], self._integral[fresh] = 0, 0

    def plan(self, estimate: Estimate) -> Floats:
        model, state = self.model, self._state
        # A wild estimate, as a jumping target brings on, would make the model diverge.
        strength = model.joints["strength"][..., None]
        w = estimate.w.clip(-strength, strength)
        state["angle"], state["speed"] = estimate.angle, estimate.speed.clip(-_FASTEST, _FASTEST)
        error = model.course["target"][..., 0] - estimate.angle
        integrate(self._integral, error, self.settings.integral * model.dt, _INTEGRAL_LIMIT)

        known = *self._engine, model.joints, model.course, state
        goal = _plan(*known, w - self._integral[..., None], self.settings)
        _commit(*known, w, self.gate.apply(goal, estimate.angle))
        return goal


@inline
def _place(block: Any, joints: Records, state: Records) -> None:
    """Put the same arm in every lane."""
    for j in range(JOINTS):
        joint, now = joints[j], state[j]
        for i in range(LANES):
            block.kp[j, i], block.damping[j, i] = joint.kp, joint.damping
            block.band[j, i], block.dry[j, i] = joint.band, joint.dry
            block.load_share[j, i], block.stiction[j, i] = joint.load_share, joint.stiction
            block.sigma[j, i], block.stribeck_speed[j, i] = joint.sigma, joint.stribeck_speed
            block.rotor_inertia[j, i], block.grip[j, i] = joint.rotor_inertia, joint.grip
            block.friction[j, i] = now.friction
            block.angle[j, i], block.speed[j, i] = now.angle, now.speed


@kernel
def _try(engine: Any, arm: Any, base: Floats, offset: Floats, miss: Floats) -> None:
    """Fill `miss` (3, 5, LANES), the cost's terms, for goals `offset` (5, LANES) from `base`."""
    (block, dt, substeps), (joints, course, state, w, settings) = engine, arm
    span = max(round(_SHORTEST_S / dt), 1)
    _place(block, joints, state)
    k, waiting = 0, JOINTS
    while waiting:
        for j in range(JOINTS):
            joint, n = joints[j], k - joints[j].delay  # goal n arrives in this step
            for i in range(LANES):
                for age in range(2):
                    planned = base[j, max(n - age, 0)] + offset[j, i]
                    block.acting[age, j, i] = joint.sent[age - n - 1] if n < age else planned
                block.arrival[0, j, i], block.push[j, i] = joint.split * dt, joint.kp * w[j, k]
        advance_block(block, dt, substeps)
        k += 1
        for j in range(JOINTS):
            if k == joints[j].delay + (joints[j].split > _ON_TIME) + span:
                waiting -= 1
                speed = (course[j, k - 1].speed + course[j, k].speed) / 2
                for i in range(LANES):
                    miss[0, j, i] = block.angle[j, i] - course[j, k].target
                    miss[1, j, i] = (block.speed[j, i] - speed) * _SPEED_WEIGHT * span * dt
                    miss[2, j, i] = offset[j, i] * math.sqrt(settings.closeness)


@inline
def _newton_step(miss: Floats, step: Floats) -> None:
    """Least squares on the slopes in `miss`, by Gauss-Seidel, since the coupling is weak."""
    here, left = LANES - 1, LANES - 2  # two unmoved lanes; the second becomes the residual
    step[:] = 0
    for _ in range(3):
        for moved in range(JOINTS):
            along, length = 0.0, 1e-30
            for term, j in np.ndindex(3, JOINTS):
                slope = miss[term, j, moved] - miss[term, j, here]
                along, length = along + slope * miss[term, j, left], length + slope * slope
            ticks = clip(-along / length, ACTION_RANGE / TICK)
            step[moved] += ticks * TICK
            for term, j in np.ndindex(3, JOINTS):
                miss[term, j, left] += ticks * (miss[term, j, moved] - miss[term, j, here])


@inline
def _cheapest(miss: Floats, j: int) -> int:
    best, least = 0, 1e300
    for i in range(LANES):
        cost = miss[0, j, i] ** 2 + miss[1, j, i] ** 2 + miss[2, j, i] ** 2
        if cost < least:
            best, least = i, cost
    return best


@kernel
def _plan(
    blocks: Records,
    dt: float,
    substeps: int,
    joints: Records,
    course: Records,
    state: Records,
    w: Floats,
    settings: FittedSettings,
) -> Floats:
    goal, base, unit = np.empty(joints.shape), np.zeros(w.shape[1:]), np.empty((4, JOINTS))
    offset, miss = np.empty((JOINTS, LANES)), np.empty((3, JOINTS, LANES))
    for arm in range(len(joints)):
        known, best = (joints[arm], course[arm], state[arm], w[arm], settings), goal[arm]
        for j in range(JOINTS):
            joint = joints[arm, j]
            for k in range(w.shape[2] - joint.delay - 1):
                target, effort = inverse(joint, course[arm, j], w[arm, j], k, dt)
                base[j, k] = target + effort
            best[j], unit[:, j] = base[j, 0], TICK
            unit[_COARSE, j] += joint.band + joint.dry / joint.kp
        for search in range(len(_MOVES)):
            for j in range(JOINTS):
                centre = np.rint(best[j] / TICK) * TICK if search == _GRID else best[j]
                for i in range(LANES):
                    offset[j, i] = centre - base[j, 0] + unit[search, j] * _MOVES[search, j, i]
            _try((blocks[0], dt, substeps), known, base, offset, miss)
            if search == _SLOPES:
                _newton_step(miss, unit[_LINE])
            else:
                for j in range(JOINTS):
                    best[j] = base[j, 0] + offset[j, _cheapest(miss, j)]
    return goal


@kernel
def _commit(
    blocks: Records,
    dt: float,
    substeps: int,
    joints: Records,
    course: Records,
    state: Records,
    w: Floats,
    goal: Floats,
) -> None:
    """Carry the friction through the coming step, and give the joint model its extra load."""
    block = blocks[0]
    for arm in range(len(joints)):
        _place(block, joints[arm], state[arm])
        for j in range(JOINTS):
            joint = joints[arm, j]
            newer = joint.sent[joint.delay - 1] if joint.delay else goal[arm, j]
            block.acting[0, j, 0], block.acting[1, j, 0] = newer, joint.sent[joint.delay]
            block.arrival[0, j, 0], block.push[j, 0] = joint.split * dt, joint.kp * w[arm, j, 0]
        advance_block(block, dt, substeps)
        for j in range(JOINTS):
            joint, now, step = joints[arm, j], state[arm, j], course[arm, j, 0]
            newer, older = block.acting[0, j, 0], block.acting[1, j, 0]
            q, v = advance(joint, now.angle, now.speed, older, newer, step.load + w[arm, j, 0])
            # One load cannot match both the angle and the speed, so it is their least squares.
            t = joint.transition
            on_angle, on_speed = t[0, 2] + t[0, 3], (t[1, 2] + t[1, 3]) * dt
            gain = on_angle * (block.angle[j, 0] - q) + on_speed * (block.speed[j, 0] - v) * dt
            joint.extra_load, now.friction = (
                gain / (on_angle**2 + on_speed**2),
                block.friction[j, 0],
            )
            step.load += joint.extra_load

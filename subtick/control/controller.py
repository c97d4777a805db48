"""A controller: one observer and one planner around a shared model."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from subtick.arm.units import GOAL_REACH, JOINTS, MAX_ARMS, TICK
from subtick.arrays import Floats, Mask, Records, Ticks
from subtick.control.guard import ReadingGuard
from subtick.control.inputs import as_targets, as_ticks
from subtick.control.model import JointModel
from subtick.control.observer import Estimate, Observer
from subtick.control.planner import Planner
from subtick.errors import InputError, NotFiniteError, require_within
from subtick.jit import kernel


class Controller:
    """Turns readings and targets into goals, for one arm or a batch.

    After a step, `estimate`, `observer`, `planner` and `model` are open to inspection.
    """

    model: JointModel
    observer: Observer
    planner: Planner
    estimate: Estimate

    def __init__(
        self,
        make_planner: Callable[[JointModel], Planner],
        make_observer: Callable[[JointModel], Observer],
        constants: Records,
        dt: float,
    ) -> None:
        """`constants` are `CONSTANTS` records, (5,) for all arms or (arms, 5)."""
        self._make_planner, self._make_observer = make_planner, make_observer
        self.constants, self.dt = constants, dt
        self.arms = 0  # until the first step

    def reset(self, mask: ArrayLike | None = None) -> None:
        """Start afresh at the next step: every arm, or those where `mask` (arms,) is true."""
        if mask is None:
            self.arms = 0
        elif self.arms:
            mask = np.atleast_1d(mask)
            if mask.shape != (self.arms,) or mask.dtype != bool:
                raise InputError(
                    f"expected a boolean mask of shape {(self.arms,)}, "
                    f"got {mask.dtype} of shape {mask.shape}"
                )
            self._fresh |= mask

    def step(
        self, reading: ArrayLike | None, target: ArrayLike, applied: ArrayLike | None = None
    ) -> Ticks:
        """The goal to send now, in ticks, shaped like `reading`.

        Args:
            reading: ticks, (5,) or (arms, 5); None for a dropped read.
            target: rad, (n, 5) or (arms, n, 5). Row 0 is now, and each row is one step later.
            applied: the goal that was really sent in the last step, if it was not ours.
        """
        targets, single = as_targets(target)
        arms = len(targets)
        if self.arms and arms != self.arms:
            raise InputError(f"expected {self.arms} arms, got {arms}; call reset() to change that")
        if reading is not None:
            reading = as_ticks("a reading", reading, arms, single)
        elif not self.arms or self._fresh.any():
            raise InputError("the first step after a reset needs a reading, got None")
        if applied is not None:
            applied = as_ticks("an applied goal", applied, arms, single)

        if not self.arms:
            self._build(arms)
        self.observe(reading, targets, (self._goal if applied is None else applied) * TICK)
        wanted = np.ascontiguousarray(self.planner.plan(self.estimate), np.float64)
        if wanted.shape != (arms, JOINTS):
            raise InputError(f"expected the planner's goal as {(arms, JOINTS)}, got {wanted.shape}")
        if not _limit(wanted, self.guard.angle, self.guard.seen, self.estimate.angle, self._goal):
            raise NotFiniteError("the planner's goal holds a NaN or an infinity")
        return self._goal[0].copy() if single else self._goal.copy()

    def observe(self, reading: Ticks | None, targets: Floats, sent: Floats) -> Estimate:
        """The first half of `step`, on checked arrays with the arms' axis; `sent` is in rad."""
        if not self.arms:
            self._build(len(targets))
        model, guard, fresh = self.model, self.guard, self._fresh
        model.remember(sent)
        if reading is None:
            guard.miss()
        starting = reading is not None and guard.screen(reading, fresh)
        if starting:
            model.start(fresh, guard.angle, targets)
        model.follow(targets)
        if starting:
            self.observer.reset(fresh, guard.angle)
            self.planner.reset(fresh)
            fresh[:] = False
        self.estimate = self._complete(self.observer.observe(guard.angle, guard.seen))
        return self.estimate

    def _build(self, arms: int) -> None:
        require_within("the number of arms", arms, 1, MAX_ARMS)
        self.model = JointModel(self.constants, arms, self.dt)
        self.observer, self.planner = (
            self._make_observer(self.model),
            self._make_planner(self.model),
        )
        self.guard = ReadingGuard(arms, self.dt)
        self._fresh, self._goal = np.ones(arms, bool), np.zeros((arms, JOINTS), np.int64)
        self.arms = arms

    def _complete(self, estimate: Estimate) -> Estimate:
        """Check an observer's work, since kernels do not, and spread a level w over the steps."""
        angle, speed, w = (np.ascontiguousarray(part, np.float64) for part in estimate)
        each = self.arms, JOINTS
        if w.shape == each:
            w = np.repeat(w[..., None], self.model.steps, axis=-1)
        if (angle.shape, speed.shape, w.shape) != (each, each, (*each, self.model.steps)):
            raise InputError(
                f"expected an estimate of shapes {each}, {each} and {(*each, self.model.steps)}, "
                f"got {angle.shape}, {speed.shape} and {w.shape}"
            )
        if not _finite(angle, speed, w):
            raise NotFiniteError("the observer's estimate holds a NaN or an infinity")
        return Estimate(angle, speed, w)


@kernel
def _finite(angle: Floats, speed: Floats, w: Floats) -> bool:
    return math.isfinite(angle.sum() + speed.sum() + w.sum())


@kernel
def _limit(wanted: Floats, reading: Floats, seen: Mask, estimate: Floats, goal: Ticks) -> bool:
    """Round `wanted` into `goal`, within reach of the arm; false, and no change, on a NaN."""
    for arm in range(len(goal)):
        for j in range(JOINTS):
            if not math.isfinite(wanted[arm, j]):
                return False
    for arm in range(len(goal)):
        for j in range(JOINTS):
            here = np.rint((reading[arm, j] if seen[arm, j] else estimate[arm, j]) / TICK)
            tick = np.rint(wanted[arm, j] / TICK)
            goal[arm, j] = min(max(tick, here - GOAL_REACH), here + GOAL_REACH)
    return True

"""A controller: one observer and one planner around a shared model."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from subtick.arm.parameters import resolution
from subtick.arm.units import GOAL_REACH, JOINTS, MAX_ARMS, TICK
from subtick.arrays import Floats, Mask, Records, Ticks
from subtick.control.guard import ReadingGuard
from subtick.control.inputs import as_targets, as_ticks, check_start
from subtick.control.model import JointModel
from subtick.control.observer import Estimate, Observer
from subtick.control.planner import Planner
from subtick.errors import InputError, NotFiniteError, require_within
from subtick.jit import kernel


class Controller:
    """Turns readings and targets into goals, for one arm or a batch. See `make_controller`.

    After a step, `estimate`, `observer`, `planner` and `model` are open to inspection.
    """

    model: JointModel
    observer: Observer
    planner: Planner
    estimate: Estimate
    wanted: Floats  # (arms, 5) rad, the planner's goal before it is rounded and kept within reach

    def __init__(
        self,
        make_planner: Callable[[JointModel], Planner],
        make_observer: Callable[[JointModel], Observer],
        constants: Records,
        dt: float,
    ) -> None:
        """`constants` are `SERVO` records, (5,) for all arms or (arms, 5)."""
        self._makers = make_planner, make_observer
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
            reading: signed ticks, (5,) or (arms, 5); None for a dropped read.
            target: rad, (n, 5) or (arms, n, 5). Row 0 is now, and each row is one step later.
            applied: the goal that was really sent in the last step, if it was not ours.
        """
        targets, single = as_targets(target)
        arms = len(targets)
        if self.arms and arms != self.arms:
            raise InputError(f"expected {self.arms} arms, got {arms}; call reset() to change that")
        if reading is not None:
            reading = as_ticks("a reading", reading, arms, single, min(self._steps[0], 1.0))
        elif not self.arms or self._fresh.any():
            raise InputError("the first step after a reset needs a reading, got None")
        if applied is not None:
            applied = as_ticks("an applied goal", applied, arms, single)

        if not self.arms:
            assert reading is not None
            check_start(reading, np.ones(arms, bool))
            self._build(arms)
        sent = (self._goal if applied is None else applied) * TICK
        self.model.overruled = sent - self._goal * TICK
        self.observe(reading, targets, sent)
        wanted = self.wanted = np.array(self.planner.plan(self.estimate), np.float64, order="C")
        if wanted.shape != (arms, JOINTS):
            raise InputError(f"expected the planner's goal as {(arms, JOINTS)}, got {wanted.shape}")
        if not _limit(wanted, self.guard.angle, self.guard.seen, self.estimate.angle, self._goal):
            raise NotFiniteError("the planner's goal holds a NaN or an infinity")
        return self._goal[0].copy() if single else self._goal.copy()

    def observe(self, reading: Floats | None, targets: Floats, sent: Floats) -> Estimate:
        """The first half of `step`, on checked arrays with the arms' axis; `sent` is in rad."""
        if not self.arms:
            self._build(len(targets))
        model, guard, fresh = self.model, self.guard, self._fresh
        model.remember(sent)
        if reading is None:
            guard.miss()
        elif guard.screen(reading, fresh):
            check_start(reading, fresh)
            model.start(fresh, guard.angle, targets)
            self.observer.start(fresh, guard.angle)
            self.planner.reset(fresh)
            model.overruled[fresh], fresh[:] = 0, False
        model.follow(targets)
        self.estimate = self.observer.update(guard.angle, guard.seen)
        return self.estimate

    @property
    def extras(self) -> dict[str, Floats]:
        """What else the observer and the planner said in the last step, each (arms, 5)."""
        return self.observer.extras | self.planner.extras

    def warm_up(self) -> None:
        """Load or compile all that a step will call, so that the first one is as quick as any."""
        rest = np.zeros((len(self.constants) if self.constants.ndim == 2 else 1, JOINTS))
        self.reset()
        for reading in (rest, None, rest):
            self.step(reading, rest[:, None], rest)
        self.reset()

    def remade(self, constants: Records, dt: float) -> "Controller":
        """The same controller, for other constants or another rate."""
        return Controller(*self._makers, constants, dt)

    @cached_property
    def _steps(self) -> tuple[float, float]:
        """The finest and the coarsest step of the encoders, in ticks."""
        steps = resolution(self.constants) / TICK
        return float(steps.min()), float(steps.max())

    def _build(self, arms: int) -> None:
        require_within("the number of arms", arms, 1, MAX_ARMS)
        make_planner, make_observer = self._makers
        self.model = model = JointModel(self.constants, arms, self.dt)
        self.observer, self.planner = make_observer(model), make_planner(model)
        model.state, self.planner.observer = self.observer.state, self.observer
        self.guard = ReadingGuard(arms, self.dt, self._steps[1])
        self._fresh, self._goal = np.ones(arms, bool), np.zeros((arms, JOINTS), np.int64)
        self.arms = arms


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

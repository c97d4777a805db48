"""A controller inside the limits, which copes with late steps, lost readings and NaNs."""

from enum import StrEnum

import numpy as np

from subtick.arm.timing import preview_rows
from subtick.arm.units import GOAL_REACH, JOINTS, TICK, TICKS_PER_TURN, to_ticks
from subtick.arrays import Floats, Ticks
from subtick.control.controller import Controller
from subtick.control.guard import ReadingGuard
from subtick.errors import InputError
from subtick.hardware.limits import GoalLimiter, Limits, TargetLimiter, usable_range
from subtick.hardware.shaking import ShakeDetector

MAX_BLIND_S = 0.1  # without a reading, after which the last goal stands
_SETTLED_S = 0.25  # after which an arm left alone has stopped, so more prediction adds nothing
_RESTART_S = 1.0  # a longer pause starts afresh from the present pose


class Event(StrEnum):
    """Why a step was not an ordinary one."""

    NONE = ""
    DROPPED = "dropped"  # no reading, so the controller predicted
    LATE = "late"  # one or more periods were missed
    BLIND = "blind"  # no reading for too long: the last goal stands
    HOLD = "hold"  # no usable target: the arm stays where it is
    FAILED = "failed"  # the controller gave a NaN: likewise
    SHOOK = "shook"  # the controller shook the arm: from then on the goal is the target itself


TROUBLES = {
    Event.HOLD: "the action holds a NaN or an infinity, so the arm holds its position",
    Event.FAILED: "the controller gave a NaN or an infinity",
    Event.SHOOK: "the controller shook the arm, and plain targets took its place; fit constants "
    "to a log from `subtick excite` at this rate, or choose `pi`",
}


class Tracker:
    """Chooses the goals of one arm. It does no input or output, and keeps no time of its own."""

    def __init__(self, controller: Controller, limits: Limits, tick_range: Ticks) -> None:
        self.dt, tick_range = controller.dt, usable_range(tick_range)
        constants = controller.constants.reshape(JOINTS)
        self.rows = preview_rows(self.dt, constants["dead_time"].max())
        self.targets = TargetLimiter(limits, tick_range, self.dt)
        self.goals = GoalLimiter(limits, tick_range, constants, self.dt)
        self.start(np.zeros(JOINTS, np.int64))
        self.use(controller)
        self.step(np.zeros(JOINTS, np.int64), np.zeros((1, JOINTS)))  # compiles our own kernels

    def use(self, controller: Controller) -> None:
        """Hand the arm to `controller`, which has been through `warm_up`."""
        self.controller, self._fresh = controller, True
        self._detector, self._shook = ShakeDetector(self.angle, self.dt), False

    def start(self, reading: Ticks) -> None:
        """Take over an arm that rests at `reading`."""
        self._guard = ReadingGuard(1, self.dt)
        self._guard.screen(reading[None], np.ones(1, bool))
        self.angle, self._speed = reading * TICK, np.zeros(JOINTS)
        self.goal = self.goals.holding(self.angle, reading)  # the caller keeps this up to date
        self._held: Ticks | None = None
        self._unread = self._unstepped = 0  # periods since the last reading, and the last goal
        self._fresh = self._lost = True

    def step(
        self, reading: Ticks | None, target: Floats | None, periods: int = 1
    ) -> tuple[Ticks | None, Event]:
        """The goal to send, if any, `periods` after the last call. No `target` means hold."""
        self._see(reading, periods)
        self._unstepped += periods
        if target is None:
            return self._hold(), Event.HOLD
        starting = self._fresh or self._lost or self._unstepped * self.dt > _RESTART_S
        if reading is None and (starting or self._unread * self.dt > MAX_BLIND_S + 1e-9):
            return None, Event.BLIND

        missed, self._unstepped = self._unstepped - 1, 0
        if self._lost or missed * self.dt > _RESTART_S:
            self.targets.start(self.angle)
        if starting:
            self.controller.reset([True])
            reading = to_ticks(self.angle)
        if missed or starting:
            self.goals.calm()
        before, rows = self.targets.now, self.targets.follow(target[: self.rows])
        self._shook |= self._detector.shakes(self.angle, rows[0])
        try:
            wanted = self._plan(reading, rows, 0 if starting else missed)
        except InputError:
            return self._hold(), Event.FAILED
        self._fresh, self._lost, self._held = False, False, None
        goal = self.goals.limit(wanted, self.goal, self.angle, self._speed, rows[0] - before)
        if self._shook:
            return goal, Event.SHOOK
        return goal, Event.LATE if missed else Event.DROPPED if reading is None else Event.NONE

    def _plan(self, reading: Ticks | None, rows: Floats, missed: int) -> Ticks:
        if self._shook:
            return to_ticks(rows[0])
        for _ in range(min(missed, round(_SETTLED_S / self.dt))):
            self.controller.step(None, rows, self.goal)
        return self.controller.step(reading, rows, self.goal)

    def _hold(self) -> Ticks:
        if self._held is None:
            self._held = self.goals.holding(self.angle, self.goal)
        self._lost = True
        return self.goals.towards(self._held, self.goal)

    def _see(self, reading: Ticks | None, periods: int) -> None:
        """Keep an angle and a speed of our own, so that no limit rests on the controller."""
        self._unread += periods
        for _ in range(min(periods, round(_RESTART_S / self.dt)) - (reading is not None)):
            self._guard.miss()
        if reading is None:
            return
        if (np.abs(np.abs(reading - self.angle / TICK) - TICKS_PER_TURN) < GOAL_REACH).any():
            self.start(reading)  # the count wrapped, and the old goal is now a turn away
            return
        moved = self._guard.screen(reading[None], np.zeros(1, bool))
        angle = self._guard.angle[0].copy()
        self._speed = (angle - self.angle) / (self._unread * self.dt) * (not moved)
        self.angle, self._unread = angle, 0
        self._lost |= moved


def warm_up(controller: Controller) -> None:
    """Load or compile all that `controller` will call, which can take a minute the first time."""
    rest, target = np.zeros(JOINTS, np.int64), np.zeros((2, JOINTS))
    controller.reset()
    for reading in (rest, None, rest):
        controller.step(reading, target, rest)

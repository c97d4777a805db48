"""A controller inside the limits, which copes with contacts, late steps, lost readings and NaNs."""

import numpy as np

from subtick.arm.timing import preview_rows
from subtick.arm.units import GOAL_REACH, JOINTS, TICK, TICKS_PER_TURN, to_ticks
from subtick.arrays import Floats, Mask, Records, Ticks
from subtick.control.controller import Controller
from subtick.control.guard import ReadingGuard
from subtick.errors import InputError
from subtick.hardware.contacts import Contacts
from subtick.hardware.demonstration import ReferenceArm
from subtick.hardware.events import Event, gravest
from subtick.hardware.limits import GoalLimiter, Limits, TargetLimiter, usable_range
from subtick.hardware.load import HEAVIEST, Load
from subtick.hardware.shaking import ShakeDetector

MAX_BLIND_S = 0.1  # without a reading, after which the last goal stands
_SETTLED_S = 0.25  # after which an arm left alone has stopped, so more prediction adds nothing
_RESTART_S = 1.0  # after a longer pause, the target is approached gently again
_ASTRAY = 0.15  # rad that the arm may move in a pause, with the controller still on its track
_STANDING = 0.1  # rad/s


class Tracker:
    """Chooses the goals of one arm. It does no input or output, and keeps no time of its own.

    With the constants of a `demonstrator`, it follows the motion that such an arm would make.
    """

    def __init__(
        self,
        controller: Controller,
        limits: Limits,
        tick_range: Ticks,
        demonstrator: Records | None = None,
    ) -> None:
        self._limits, self._demonstrator = limits, demonstrator
        self._range = usable_range(tick_range)
        self.targets = TargetLimiter(limits, self._range)
        self.load = Load(controller.constants.reshape(JOINTS))
        self.angle: Floats = np.zeros(JOINTS)
        self.shook = False  # once true, the goal is the target itself
        self.use(controller)
        self.start(np.zeros(JOINTS, np.int64))
        self.step(np.zeros(JOINTS, np.int64), np.zeros((1, JOINTS)))  # compiles our own kernels
        self.overloaded(np.zeros(JOINTS, bool))
        self.contacts.watch((self.angle, self._speed), self.angle, self.angle, self.load, self.dt)

    def use(self, controller: Controller) -> None:
        """Hand the arm to `controller`, which may have another rate than the last."""
        self.controller, self.dt, self._fresh = controller, controller.dt, True
        constants, payload = controller.constants.reshape(JOINTS), self.load.payload
        self.rows = preview_rows(self.dt, constants["dead_time"].max())
        self.goals, self.load = GoalLimiter(self._limits, self._range, constants), Load(constants)
        self.load.payload = payload
        self.load.move_to(self.angle)
        self._reference_arm = self._demonstrator is not None and ReferenceArm(
            self._demonstrator, self.rows, self.dt
        )
        self._detector = ShakeDetector(self.angle, self.dt)
        self._guard = ReadingGuard(1, self.dt)
        self._guard.screen(self.angle[None] / TICK, np.ones(1, bool))

    def start(self, reading: Ticks, goal: Ticks | None = None) -> None:
        """Take over an arm that rests at `reading`, under `goal` if that is known."""
        self.angle, self._speed = reading * TICK, np.zeros(JOINTS)
        self._guard.screen(1.0 * reading[None], np.ones(1, bool))
        self.load.move_to(self.angle)
        self.contacts, self._action = Contacts(self.angle), self.angle
        self.goal = reading if goal is None else goal  # the caller keeps this up to date
        self.goal = to_ticks(self._holding())
        self._held: Floats | None = None
        self._unread = self._unstepped = 0  # periods since the last reading, and the last goal
        self._fresh = self._lost = True

    def step(
        self, reading: Ticks | None, target: Floats | None, periods: int = 1
    ) -> tuple[Ticks | None, Event]:
        """The goal to send, if any, `periods` after the last call. No `target` means hold."""
        before = self.angle
        self._see(reading, periods)
        self._unstepped += periods
        if target is None:
            return self.hold(), Event.HOLD
        missed = self._unstepped - 1
        self._fresh |= self._lost or (
            missed * self.dt > _SETTLED_S and np.abs(self.angle - before).max() > _ASTRAY
        )
        if reading is None and (self._fresh or self._unread * self.dt > MAX_BLIND_S + 1e-9):
            return None, Event.BLIND

        self._unstepped = 0
        if self._lost or missed * self.dt > _RESTART_S:
            self.targets.start(self.angle if self._lost else self.targets.now)
        if missed or self._fresh:
            self.goals.calm()
        waited, self._action = self.targets.now, target[0]
        actions = self.targets.follow(target[: self.rows], self.dt)
        self.shook |= self._detector.shakes(self.angle, actions[0])
        try:
            wanted = actions[0] if self.shook else self._plan(reading, actions, waited, missed)
        except InputError:
            return self.hold(), Event.FAILED
        self._fresh, self._lost, self._held = False, False, None
        arm = self.angle, self._speed, self.load.sag()
        goal = self.goals.limit(to_ticks(wanted), self.goal, arm, actions[0] - waited, self.dt)
        happened = {
            Event.DROPPED: reading is None,
            Event.LATE: missed,
            Event.SEAM: self.targets.at_seam,
            Event.CONTACT: self.contacts.touching,
            Event.SHOOK: self.shook,
        }
        return goal, gravest(Event.NONE, *(event for event in happened if happened[event]))

    def overloaded(self, joints: Mask) -> None:
        """The servos of these `joints` (5,) say that they are blocked."""
        way = np.sign(self.goal * TICK - self.angle)
        self.contacts.block(way * joints, self.angle, self.targets.now)

    def coast(self) -> Ticks:
        """The next goal while no action comes: the last action, with no lead, and with its load."""
        if self._lost:
            return self.hold()
        before, now = self.targets.now, self.targets.follow(self._action[None], self.dt)[0]
        if (
            np.abs(self.angle - now).max() < _ASTRAY / 10
            and np.abs(self._speed).max() < _STANDING
            and (before == now).all()
        ):
            return self.goal  # it is there, and this goal is what holds it
        self.load.move_to(now)
        carried = self.load.sag() - (self.load.sag(0) if self._reference_arm else 0)
        wanted = now + carried * (not self.shook)
        return self.goals.towards(
            np.where(self.contacts.blocked, self.goal * TICK, wanted), self.goal
        )

    def hold(self) -> Ticks:
        """The next goal on the way to one that keeps the arm where it was last seen."""
        if self._held is None:
            self._held = self._holding()
        self._lost = True
        return self.goals.towards(self._held, self.goal)

    def _holding(self) -> Floats:
        """For a standing joint, as much of its push as a weight explains; else the known weight."""
        load = self.load
        low, high = np.sort([load.sag(0), load.sag(HEAVIEST)], axis=0)
        standing = (np.abs(self._speed) < _STANDING) & ~self.contacts.blocked
        gap = np.clip(self.goal * TICK - self.angle, low, high)
        return self.angle + np.where(standing, gap, load.sag())

    def _plan(self, reading: Ticks | None, actions: Floats, waited: Floats, missed: int) -> Floats:
        """The goal in rad. In the `missed` steps, the action `waited`."""
        controller, arm, load = self.controller, self._reference_arm, self.load
        if self._fresh:
            controller.reset([True] if controller.arms == 1 else None)
            reading, missed, self.contacts = to_ticks(self.angle), 0, Contacts(self.angle)
            if arm:
                arm.start(self.angle)
        catching_up = min(missed, round(_SETTLED_S / self.dt))
        for k in range(catching_up):
            # A short gap is a lost read or a hiccup, in which the actions went on.
            went_on = (k + 1) / (missed + 1) * (missed == catching_up)
            rows = actions + (1 - went_on) * (waited - actions[0]) if went_on else waited[None]
            controller.step(None, arm.follow(rows) if arm else rows, self.goal)
        controller.step(reading, arm.follow(actions) if arm else actions, self.goal)
        wanted, target = controller.wanted[0], controller.model.course["target"][0, :, 0].copy()
        if reading is not None:
            pushing = self.goal * TICK - self.goals.trail(self._speed, self.dt / 2)
            if (wanted != actions[0]).any():  # plain goals have nothing to give up
                self.contacts.watch((self.angle, self._speed), target, pushing, load, self.dt)
            if not self.contacts.touching:
                load.weigh(pushing - self.angle, self._speed, self.dt)
        self.contacts.give_way(wanted, self.angle, target, load)
        return wanted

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
        moved = self._guard.screen(1.0 * reading[None], np.zeros(1, bool))
        angle = self._guard.angle[0].copy()
        self._speed = (angle - self.angle) / (self._unread * self.dt) * (not moved)
        self.angle, self._unread = angle, 0
        self._lost |= moved
        self.load.move_to(angle)

"""From the timeline and a reading to the next goal: reference, controller and envelope."""

from enum import Enum, auto

import numpy as np

from subtick.arm.timing import HORIZON_S, preview_rows
from subtick.arm.units import GOAL_REACH, JOINTS, TICK, TICKS_PER_TURN, to_ticks
from subtick.arrays import Floats, Records, Ticks
from subtick.control.controller import Controller
from subtick.errors import InputError
from subtick.hardware.demonstration import ReferenceArm, StockServos, UnloadedArm
from subtick.hardware.envelope import LEAD_S, Arm, Envelope
from subtick.hardware.events import Event
from subtick.hardware.handover import Handover
from subtick.hardware.limits import Limits, Seam, TargetLimiter, usable_range
from subtick.hardware.load import loaded_joints, move_to, sag
from subtick.hardware.scale import Scale
from subtick.hardware.sight import Sight
from subtick.hardware.timeline import Timeline

MAX_BLIND_S = 0.1  # for which a controller may act on its predictions
_RESTART_S = 3.0  # after a longer pause, the next action is approached slowly
_FALLEN = 100  # ticks from its goal, after a silence
_STANDING = 0.1  # rad/s


class Mode(Enum):
    WAITING = auto()  # for the first action; nothing is sent
    STARTING = auto()  # an action has come, and the next reading starts the controller
    FOLLOWING = auto()
    STOPPED = auto()  # one goal stands, until the next action


class Tracker:
    """Chooses the goals of one arm. It does no input or output.

    With `demonstration`, the arm moves as a plain one with the `reference` constants would, and
    without those, as it would itself with an empty gripper. If its servos have been stiffened,
    `stock` has its constants from before.

    Attributes:
        goal: (5,) ticks that the servos have. Whoever sends a goal keeps this up to date.
        overloaded: (5,), which servos say so. The same.
    """

    def __init__(
        self,
        controller: Controller,
        limits: Limits,
        tick_range: Ticks,
        demonstration: bool = False,
        reference: Records | None = None,
        action_rate_hz: float | None = None,
        stock: Records | None = None,
    ) -> None:
        self._limits, self._range = limits, usable_range(tick_range)
        self._demonstration, self._reference = demonstration, reference
        self.dt, self.targets = controller.dt, TargetLimiter(limits, self._range)
        self.timeline, self.mode = Timeline(self.dt, action_rate_hz), Mode.WAITING
        self.overloaded = np.zeros(JOINTS, bool)
        constants, ends = controller.constants.reshape(JOINTS), tick_range * TICK
        self._joints = loaded_joints(constants)
        self._scale = Scale(constants, ends, self.dt)
        self._rows = preview_rows(self.dt, constants["dead_time"].max())
        self._lead = 1 + round(LEAD_S / self.dt)  # rows
        self._stock = None if stock is None else StockServos(stock, constants, ends, self.dt)
        self.use(controller)

    def start(self, reading: Ticks, goal: Ticks | None = None) -> None:
        """Take over an arm that rests at `reading`, under `goal` if that is known."""
        self.sight, self._seam = Sight(reading, self.dt), Seam()
        move_to(self._joints, self.sight.angle)
        self.goal = to_ticks(self.sight.angle + sag(self._joints, 0.0))
        if goal is not None:  # a limp servo's goal may lie anywhere
            self.goal = np.where(np.abs(goal - reading) < GOAL_REACH, goal, self.goal)
        self._scale.start(self.sight.angle, self.goal * TICK)
        self.envelope = Envelope(self._limits, self.sight.angle)
        self.targets.start(self.sight.angle)
        self.mode, self._cause = Mode.WAITING, Event.NONE
        self._missed = self._unread = 0  # periods without a goal, and without a reading

    def use(self, controller: Controller) -> None:
        """Hand the arm to another controller with the same constants and rate."""
        self.controller, self._fresh = controller, True

    def send(self, time: float, rows: Floats) -> None:
        """Take an action or a chunk (n, 5) in rad, sent at `time`."""
        if self.mode is not Mode.FOLLOWING:
            self.mode = Mode.STARTING
        elif time - self.timeline.deadline > _RESTART_S:
            self.targets.start(self.targets.now)
        self.timeline.add(time, self._seam.keep_side(rows))
        self._cause = Event.NONE

    def hold(self, time: float) -> None:
        """Let the target rest where it is, until the next action."""
        if self.mode is Mode.FOLLOWING:
            self.timeline.rest(min(time, self.timeline.deadline), self.targets.now)
            self._cause = Event.HOLD
        elif self.mode is Mode.STARTING:
            self.stop(0.0)

    def stop(self, age: float, cause: Event = Event.HOLD) -> None:
        """Find a goal that keeps the arm where it is, `age` s after the last reading."""
        if self.mode in (Mode.STARTING, Mode.FOLLOWING):
            angle, speed = self.sight.angle, self.sight.speed
            bearing = angle + speed * age + sag(self._joints, self._scale.payload)
            self._resting = np.where(np.abs(speed) < _STANDING, self.goal * TICK, bearing)
            self.mode, self._cause = Mode.STOPPED, cause

    def resting_goal(self) -> Ticks:
        """The next goal on the way to the one that `stop` found."""
        return self._bounded(self._resting)

    def braking_goal(self) -> Ticks:
        """The action is overdue, so no goal may lead the target any longer."""
        rest = self.timeline.sample(self.timeline.deadline, 1)[0][0]
        leading = np.abs(self.sight.speed) > _STANDING
        leading &= self.mode is Mode.FOLLOWING and self.targets.arrived and not self._demonstration
        goal = self.goal * TICK
        return self._bounded(np.where(leading, self._borne(goal, rest), goal))

    def step(self, now: float, reading: Ticks | None, periods: int) -> tuple[Ticks | None, Event]:
        """The goal to send, if any, `periods` after the last call."""
        self._see(reading, periods)
        if self.mode is Mode.WAITING:
            return None, Event.NONE
        if self.mode is Mode.STOPPED:
            return self.resting_goal() if reading is not None else None, self._cause
        self._missed += periods - 1
        if reading is None and (self.mode is Mode.STARTING or self.sight.age > MAX_BLIND_S):
            self._missed += 1
            return None, Event.BLIND
        if self.mode is Mode.STARTING:
            self._begin()
        try:
            goal = self._bounded(self._follow(now))
        except InputError:
            self.stop(0.0, Event.FAILED)
            return self.resting_goal(), Event.FAILED
        late, self._missed = self._missed, 0
        happened = (
            (self._cause, self._cause),
            (self.envelope.oscillating, Event.SHOOK),
            (self.envelope.contact, Event.CONTACT),
            (self._seam.waiting, Event.SEAM),
            (late, Event.LATE),
            (self.sight.age, Event.DROPPED),
            (now >= self.timeline.deadline, Event.STALLED),
        )
        return goal, next((event for so, event in happened if so), Event.NONE)

    def _see(self, reading: Ticks | None, periods: int) -> None:
        sight, off = self.sight, 0 * self.goal if reading is None else np.abs(reading - self.goal)
        if reading is not None and off[-1] > TICKS_PER_TURN - GOAL_REACH:
            waiting = self.mode is Mode.WAITING
            self.start(reading)  # the roll's count wrapped, so its goal is now a turn away
            self.mode, self._resting = self.mode if waiting else Mode.STOPPED, self.goal * TICK
            return
        if reading is not None and self._unread * self.dt > HORIZON_S and off.max() > _FALLEN:
            self.start(reading)  # it was without power, and must not fly back by itself
            return
        self._unread = (self._unread + periods) * (reading is None)
        if sight.take(reading, periods, self.targets.moving) and self.mode is Mode.FOLLOWING:
            self.mode = Mode.STARTING
        for left in reversed(range(min(periods, self._rows))):
            self._scale.weigh(self.goal * TICK, None if left or sight.age else sight.angle)
        move_to(self._joints, sight.angle)

    def _begin(self) -> None:
        angle, constants = self.sight.angle, self._reference
        # Where goals are the plain ones, the target starts at the present goal.
        self.targets.start(self.goal * TICK if self._demonstration else angle)
        self.envelope, self._unloaded = Envelope(self._limits, angle), UnloadedArm(self.targets.now)
        self._handover = Handover(angle)
        if self._stock:
            self._stock.start(angle, self.targets.now)
        if constants is not None:
            self._other_arm = ReferenceArm(constants, self._rows, self.dt)
            self._other_arm.start(angle)
        self.mode, self._missed, self._fresh = Mode.FOLLOWING, 0, True

    def _follow(self, now: float) -> Floats:
        """The goal (5,) in rad."""
        dt, sight, before = self.dt, self.sight, self.targets.now
        rows, known = self.timeline.sample(now, self._rows)
        if self._demonstration:
            rows += self.timeline.plain(now) - rows[0]
        rows = self.targets.follow(rows, min((1 + self._missed) * dt, HORIZON_S), dt)
        path, stale = rows[: self._lead], sight.age > MAX_BLIND_S
        if self._demonstration and self._reference is None:
            path = path + (self._stock.follow(rows[0]) - rows[0]) if self._stock else path
            wanted, target = self._unloaded.follow(path[0], sight.angle, self._joints, self._load)
        else:
            wanted, planned = self._plan(rows[:known], before)
            target, followed = planned[0], self.targets.arrived and not stale
            if self._demonstration:
                path, rows = np.vstack([path, planned[: self._lead]]), planned
            plain = self._borne(wanted, target)
            if self._missed:
                self._handover.ease_in()
            if 0 <= now - self.timeline.deadline < dt:
                self._handover.drop(np.abs(sight.speed) > _STANDING)
            wanted = self._handover.blend(plain, wanted, rows, known > 1, followed, dt)
        arm = Arm(sight.angle, target, self.overloaded)
        limited = self.envelope.limit(wanted, self._joints, path, arm, dt)
        return wanted if stale else limited  # the envelope takes stale readings for a wall

    def _plan(self, actions: Floats, before: Floats) -> tuple[Floats, Floats]:
        """The controller's goal (5,), and the targets (n, 5) that it was given.

        It first predicts the steps that the loop missed, since the action was at `before`.
        """
        controller, sight = self.controller, self.sight
        fresh, self._fresh = self._fresh or self._missed * self.dt > HORIZON_S, False
        if fresh:
            controller.reset([True])
        missed = 0 if fresh else self._missed
        since = np.linspace(before, actions[0], missed + 2)[1:-1] if missed else None
        for left in reversed(range(missed + 1)):
            rows = actions if since is None else np.vstack([since[missed - left :], actions])
            rows = rows[: len(actions)]
            rows = self._other_arm.follow(rows) if self._reference is not None else rows
            unseen = not fresh and (left or sight.age)
            controller.step(None if unseen else sight.reading, rows, self.goal)
        return controller.wanted[0], rows

    @property
    def _load(self) -> float:
        """The payload in kg that the arm makes up for."""
        return min(self._scale.payload, self._limits.payload)

    def _borne(self, goal: Floats, target: Floats) -> Floats:
        """The plain goal, with as much of `goal`'s push as the weight calls for."""
        laden = target + sag(self._joints, self._load)
        return np.minimum(np.maximum(goal, np.minimum(target, laden)), np.maximum(target, laden))

    def _bounded(self, goal: Floats) -> Ticks:
        reach = int(self._limits.max_step / TICK)
        ticks = np.minimum(np.maximum(to_ticks(goal), self._range[0]), self._range[1])
        return np.minimum(np.maximum(ticks, self.goal - reach), self.goal + reach)

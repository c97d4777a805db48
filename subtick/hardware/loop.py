"""The servo loop: read, step, limit, write, log. It alone touches the bus."""

import math
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from subtick.arm.timing import MIN_RATE_HZ
from subtick.arm.units import JOINT_NAMES, JOINTS, TICK
from subtick.arrays import Floats, Records, Ticks
from subtick.control.controller import Controller
from subtick.hardware.events import ALARM_BITS, TROUBLES, Event, gravest
from subtick.hardware.follower import Follower
from subtick.hardware.limits import Limits
from subtick.hardware.sight import MAX_SILENCE_S
from subtick.hardware.tracker import Mode, Tracker
from subtick.logs import LogWriter

GRIPPER = "gripper.pos"
_NO_GRIPPER = np.full(1, np.nan)  # it keeps its goal

READ_SHARE = 0.9  # of a period, the most that a read may take
_SLOW_READ = 1.5  # periods; nobody knows when such a reading was taken
_ALARMS_EVERY = 200  # times the length of a read; but twice a second at the most
_AFTER_ACTION_S = 0.0015  # at which a step is best, since an action that waits is a dead time
_GLANCE_S = 0.004  # before that step, the arm is read for the caller's observation
_NUDGE = 0.02  # of a period, by which each action draws the loop's steps toward that


class Clock(Protocol):
    """The `time` module, or a simulator's."""

    def perf_counter(self) -> float: ...
    def sleep(self, seconds: float, /) -> None: ...


class Step(NamedTuple):
    """One step of the servo loop.

    Attributes:
        time: s on the clock, of the reading.
        reading: (5,) ticks; None if there was none.
        goal: (5,) ticks, as the servos got it; None if none was sent.
        event: why the step was not an ordinary one.
    """

    time: float
    reading: Ticks | None
    goal: Ticks | None
    event: Event


class News(NamedTuple):
    """All that a caller needs to know of a running loop.

    Attributes:
        step: the last one.
        observation: the robot's, at the last read that worked.
        dt: s from step to step.
        warnings: all so far.
        error: what is wrong now, if anything.
    """

    step: Step
    observation: dict[str, Any]
    dt: float
    warnings: tuple[str, ...]
    error: Exception | None


class ServoLoop:
    """Drives one arm. A runner calls `start`, then `tick` whenever it is `due`, and `close`.

    Attributes:
        read_s: how long the last read took, stalls aside.
        labels: further columns of the log, set before its first row.
    """

    def __init__(
        self,
        follower: Follower,
        controller: Controller,
        clock: Clock,
        limits: Limits,
        demonstration: bool = False,
        reference: Records | None = None,
        action_rate_hz: float | None = None,
    ) -> None:
        self.follower, self.clock, self.controller = follower, clock, controller
        self._limits, self._action_rate_hz = limits, action_rate_hz
        self._demonstration, self._reference = demonstration, reference
        self.dt, self.read_s, self._step_due = controller.dt, 0.0, math.inf
        self._errands: list[tuple[float, Callable[[], None]]] = []
        self.log_path: Path | None = None
        self.log_error: OSError | None = None
        self.labels: dict[str, Any] = {}
        self._log: LogWriter | None = None

    @property
    def due(self) -> float:
        """In s on the clock."""
        return self._errands[0][0] if self._errands else self._step_due

    def warm_up(self) -> None:
        """Load or compile all that a step will call. It takes time, so do it before `start`."""
        tracker, rest = self._tracker(self.controller), np.zeros(JOINTS, np.int64)
        tracker.start(rest)
        for step, reading in enumerate((rest, None, rest)):
            tracker.send(step * self.dt, np.zeros((1, JOINTS)))
            tracker.step(step * self.dt, reading, 1)
        self.controller.reset()

    def start(self, log: Path | None = None) -> None:
        """Connect, and slow down to a rate that the bus can serve. The arm does not move."""
        self.follower.connect()
        try:
            self._take_over(log)
        except BaseException:
            self.follower.disconnect()  # which gives stiff servos their registers back
            raise

    def _take_over(self, log: Path | None) -> None:
        self.read_s = statistics.median(self._time_a_read() for _ in range(9))
        fastest_hz = max(int(READ_SHARE / max(self.read_s, 1e-6)), MIN_RATE_HZ)
        self.dt = max(self.controller.dt, 1 / fastest_hz)
        self.tracker = self._tracker(self._told(self.controller))
        self.pose, self._observation = self.follower.read_at_rest()  # ticks
        self.tracker.start(self.pose, self.follower.present_goal())
        self._heard = self._written = self._alarms_read = self._stepped = self.clock.perf_counter()
        self._step_due, self.log_path = self._heard + self.dt, log
        self.last = Step(self._heard, self.pose, None, Event.NONE)
        self._alarm, self._slow = Event.NONE, False
        self._grippers, self._gripper = _NO_GRIPPER, dict[str, float]()
        self._warnings: tuple[str, ...] = ()
        self._vitals: tuple[Ticks | None, Ticks | None] = None, None
        self._crash: Exception | None = None

    def use(self, controller: Controller) -> None:
        """Hand the arm to another controller, which runs at the loop's rate."""
        self.controller = controller
        self.tracker.use(self._told(controller))

    def send(self, time: float, rows: Floats, grippers: Floats | None = None) -> None:
        """Take actions (n, 5) in rad that were sent at `time`, and the gripper's (n,)."""
        first = self.tracker.mode is Mode.WAITING
        self.tracker.send(time, rows)
        self._grippers = _NO_GRIPPER if grippers is None else grippers
        dt, self._errands = self.dt, []
        if first:
            self._step_due = min(self._step_due, time + _AFTER_ACTION_S)
        elif self.tracker.timeline.period > READ_SHARE * dt and not self._crash:
            early = (time + _AFTER_ACTION_S - self._step_due + dt / 2) % dt - dt / 2
            self._step_due += min(max(early, -_NUDGE * dt), _NUDGE * dt)

    def hold(self, time: float) -> None:
        self.tracker.hold(time)
        self._grippers = _NO_GRIPPER

    def tick(self) -> None:
        """A step, or an errand between two. If it raises, the arm stops and the loop ends."""
        try:
            if self._errands:
                self._errands.pop(0)[1]()
            else:
                self.step()
                self._plan_errands()
        except Exception as error:
            self._crash, self._step_due, self._errands = error, math.inf, []
            self.stop()

    def step(self, rows: Floats | None = None) -> Step:
        """Read and write once. `rows` (n, 5) in rad are actions for this very step."""
        now, reading = self._read()
        if rows is not None:
            self.tracker.send(now, rows)
        periods, self._stepped = max(round((now - self._stepped) / self.dt), 1), now
        on_time = abs(now - self._step_due) < self.dt / 4
        self._step_due = (self._step_due if on_time else now) + self.dt
        goal, event = self.tracker.step(now, reading, periods)
        event = gravest(event, self._alarm) if self._alarm else event
        self.last = self._write(Step(now, reading, goal, event))
        if event in TROUBLES:
            self._warn(TROUBLES[event])
        self._listen(now)
        return self.last

    def stop(self) -> None:
        """Give the arm a goal that keeps it where it is. That takes a step or two."""
        tracker, clock = self.tracker, self.clock
        tracker.stop(min(clock.perf_counter() - self._stepped, self.dt))
        while tracker.mode is Mode.STOPPED:
            goal, before = tracker.resting_goal(), tracker.goal
            self._write(Step(clock.perf_counter(), None, goal, Event.HOLD))
            if (tracker.goal == before).all() or (tracker.resting_goal() == tracker.goal).all():
                break
            clock.sleep(self.dt)

    def close(self, release: bool = False) -> None:
        """Stop and disconnect. The torque stays on, unless it is to be released."""
        try:
            self.stop()
        finally:
            self._step_due, self._errands, self.log_path = math.inf, [], None
            if self._log:
                self._log.close()
                self._log = None
            self.follower.disconnect(release)

    def news(self) -> News:
        error = self._crash
        if not error and self._stepped - self._heard > MAX_SILENCE_S:
            error = ConnectionError(
                f"no reading from the arm for {MAX_SILENCE_S:g} s; the servos keep their last goal "
                "while they have power. Check the cable and the supply"
            )
        elif not error and self._stepped - self._written > MAX_SILENCE_S:
            error = ConnectionError(f"the robot has refused every goal for {MAX_SILENCE_S:g} s")
        return News(self.last, self._observation, self.dt, self._warnings, error)

    def _plan_errands(self) -> None:
        timeline, due = self.tracker.timeline, self._step_due
        if timeline.expected < due and self._bus_has_time():
            self._errands.append((due - _GLANCE_S, self.glance))
        if self._stepped < timeline.deadline < due:
            self._errands.append((timeline.deadline, self._brake))
        self._errands.sort(key=lambda errand: errand[0])

    def glance(self) -> None:
        """Read for the caller alone, since the last step's observation is nearly a period old."""
        self._observation = self.follower.read()[1] or self._observation

    def _brake(self) -> None:
        if (goal := self.tracker.braking_goal()).tolist() != self.tracker.goal.tolist():
            self._write(Step(self.clock.perf_counter(), None, goal, Event.STALLED))

    def _tracker(self, controller: Controller) -> Tracker:
        follower, stock = self.follower, None
        if follower.servos != "stock":
            stock = follower.with_registers(self.controller.constants, stock=True).ravel()
        way = self._demonstration, self._reference, self._action_rate_hz, stock
        return Tracker(controller, self._limits, follower.calibration.tick_range, *way)

    def _told(self, controller: Controller) -> Controller:
        told = controller.remade(self.follower.with_registers(controller.constants), self.dt)
        told.warm_up()
        return told

    def _bus_has_time(self) -> bool:
        return self.read_s < min(self.dt / 5, _GLANCE_S)

    def _time_a_read(self) -> float:
        start = self.clock.perf_counter()
        self.follower.read()
        return self.clock.perf_counter() - start

    def _read(self) -> tuple[float, Ticks | None]:
        """When the reading was taken, and the reading."""
        start = self.clock.perf_counter()
        reading, observation = self.follower.read()
        end = self.clock.perf_counter()
        if observation:
            self._observation, self._heard = observation, end
        slow = end - start > _SLOW_READ * self.dt
        if slow and not self._slow:
            reading = None
        elif observation:
            self.read_s = end - start
        self._slow = slow
        return max(start, end - self.read_s), reading

    def _write(self, step: Step) -> Step:
        tracker = self.tracker
        if tracker.mode is Mode.WAITING:
            self._written = step.time
            return step
        gripper = self._grippers[min(tracker.timeline.row(step.time), len(self._grippers) - 1)]
        if math.isfinite(gripper):
            self._gripper = {GRIPPER: float(gripper)}
        if tracker.mode is Mode.STOPPED:
            self._grippers = _NO_GRIPPER
        sent = None if step.goal is None else self.follower.write(step.goal, self._gripper)
        if sent or step.goal is None:
            self._written = step.time
        if sent:
            tracker.goal = self.follower.goal(sent)  # LeRobot may have clipped it
        step = Step(step.time, step.reading, tracker.goal if sent else None, step.event)
        if self.log_path:
            try:
                self._record(self.log_path, step)
            except OSError as error:
                self.log_path, self.log_error = None, error
                self._warn(f"the log ends here, and the arm goes on: {error}")
        return step

    def _record(self, path: Path, step: Step) -> None:
        constants, (loads, temperatures) = self.tracker.controller.constants, self._vitals
        extra = _by_joint("target", self.tracker.targets.now) | self.labels | {"event": step.event}
        extra |= {name: float(constants[name].mean()) for name in ("p_gain", "acceleration")}
        extra |= _by_joint("load", loads) | _by_joint("temperature", temperatures)
        self._vitals = None, None
        if not self._log:
            self._log, self._began = LogWriter(path, list(extra)), step.time
        goal, reading = (
            None if each is None else each * TICK for each in (step.goal, step.reading)
        )
        self._log.write(step.time - self._began, goal, reading, list(extra.values()))

    def _listen(self, now: float) -> None:
        """Ask the servos for their alarms, which an ordinary read passes over."""
        if now - self._alarms_read >= max(_ALARMS_EVERY * self.read_s, 0.5):
            self._alarms_read, status = now, self.follower.status()
            raised = (event for event, bits in ALARM_BITS.items() if (status & bits).any())
            self._alarm = gravest(Event.NONE, *raised)
            self.tracker.overloaded = status[:JOINTS] & ALARM_BITS[Event.OVERLOAD] > 0
            if self.log_path and self._bus_has_time():
                self._vitals = self.follower.loads(), self.follower.temperatures()

    def _warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings += (text,)


def _by_joint(column: str, values: Floats | Ticks | None) -> dict[str, float | None]:
    cells = [None] * JOINTS if values is None else values.tolist()
    return {f"{joint}.{column}": cell for joint, cell in zip(JOINT_NAMES, cells, strict=True)}

"""The bridge: a LeRobot follower whose `send_action(target)` tracks."""

import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from subtick.arm.constants import DEFAULT, ConstantsSource, as_records
from subtick.arm.timing import MAX_RATE_HZ, MIN_RATE_HZ, period
from subtick.arm.units import JOINT_NAMES, JOINTS, TICK
from subtick.arrays import Floats, Ticks
from subtick.control.controller import Controller
from subtick.errors import InputError, look_up
from subtick.hardware.events import ALARM_BITS, TROUBLES, Event, gravest
from subtick.hardware.follower import KEYS, Follower
from subtick.hardware.limits import Limits
from subtick.hardware.timing import Clock, RateWatch, Watchdog
from subtick.hardware.tracker import Tracker
from subtick.logs import LogWriter

MAX_SILENCE_S = 2.0  # of the bus, after which we give up

_SLOW_READ = 1.5  # periods; nobody knows when such a reading was taken
_OVERDUE_S = 0.005  # beyond a period, after which the caller has stalled
_ALARMS_EVERY = 200  # times the length of a read; but twice a second at the most
_GRIPPER = "gripper.pos"

logger = logging.getLogger(__name__)

Action = Mapping[str, float]


class Step(NamedTuple):
    """One step of the bridge.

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


class Bridge:
    """Stands in for a LeRobot follower, and runs a controller once for each `send_action`.

    Call it at a steady rate. What the bridge does not define, it takes from the robot. As a
    context manager, it connects and disconnects.

    Args:
        robot: an SO-100 or SO-101 follower, or a `SimulatedFollower`.
        controller: from `make_controller`. The bridge gives it the servos' own registers, and
            the rate of your loop.
        limits: bounds on the target and the goal.
        clock: in place of the `time` module.
        follow: `target` puts the arm where each action says. `demonstration` moves it as a plain,
            unloaded arm would move under those actions, which is what a policy trained on plain
            recordings expects.
        reference: the constants of that plain arm; best the fit of the arm that was recorded.
        log: a new CSV file for a plain log of every step, which `subtick fit` takes.
    """

    supports_position_hold = False  # LeRobot would send our own goals back as targets
    supports_command_hold = True

    def __init__(
        self,
        robot: Any,
        controller: Controller,
        limits: Limits | None = None,
        clock: Clock | None = None,
        follow: str = "target",
        reference: ConstantsSource = DEFAULT,
        log: str | Path | None = None,
    ) -> None:
        demonstrator = look_up(
            {"target": None, "demonstration": as_records(reference)}, follow, "way to follow"
        )
        self.robot, self.follower, self.controller = robot, Follower(robot), controller
        self.clock: Clock = clock or getattr(robot, "clock", time)
        controller.warm_up()
        tick_range = self.follower.calibration.tick_range
        self.tracker = Tracker(controller, limits or Limits(), tick_range, demonstrator)
        self.last: Step | None = None
        self.read_s = 0.0  # how long the last read took, stalls aside
        self.log_path = Path(log) if log else None
        self.labels: dict[str, Any] = {}  # further columns of the log, set before the first step
        self._log: LogWriter | None = None
        self._watchdog = Watchdog(self.clock, self._coast)
        self._gripper: dict[str, float] = {}
        self._warned: set[str] = set()
        self._started = False

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "robot"), name)

    def __enter__(self) -> Self:
        self.connect()
        return self

    def __exit__(self, *_: object) -> None:
        self.disconnect()

    @property
    def dt(self) -> float:
        """The length of a step in s, at the rate that the bridge now runs at."""
        return self.tracker.dt

    def connect(self, calibrate: bool = False) -> None:
        """Connect, unless the robot is connected already. It never calibrates."""
        with self._watchdog.lock:
            self.follower.connect()
            self.pose, self._observation = self.follower.read_at_rest()  # ticks, where it started
            self.use(self.controller)
            self.tracker.start(self.pose, self.follower.present_goal())
            self._heard = self._alarms_read = self.clock.perf_counter()
            self._unused: tuple[float, Ticks | None] | None = None
            self._returned: tuple[dict[str, float], Floats] | None = None
            self._rate, self._called = RateWatch(), self._heard
            self._started, self._slow, self.last, self._alarm = True, False, None, Event.NONE

    def use(self, controller: Controller) -> None:
        """Hand the arm to another controller, without a jump."""
        with self._watchdog.lock:
            self._install(controller, controller.dt)
            self.controller, self.tracker.shook = controller, False

    def _install(self, controller: Controller, dt: float) -> None:
        told = controller.remade(self.follower.with_registers(controller.constants), dt)
        told.warm_up()
        self.tracker.use(told)

    def disconnect(self, release: bool = False) -> None:
        """Leave the arm holding its position; with `release`, take the torque off instead."""
        try:
            self.stop()
        finally:
            with self._watchdog.lock:
                self._watchdog.set(None)
                self._started = False
                if self._log:
                    self._log.close()
                    self._log = self.log_path = None
                self.follower.disconnect(release)

    def get_observation(self) -> dict[str, Any]:
        """The robot's observation; after a dropped read, the one before."""
        with self._watchdog.lock:
            self._read()
            self._require_bus()
            return dict(self._observation)

    def send_action(self, action: Action | Sequence[Action] | ArrayLike) -> dict[str, float]:
        """Take one step toward `action`, and return the action that the servos now have.

        `action` is in the robot's units: one dict, or a chunk whose first row is now, as dicts or
        as an array (n, 6) with the gripper last.
        """
        positions, gripper = _split(action)
        target = self.follower.angles(positions)
        if (
            self._started
            and self._returned
            and isinstance(action, Mapping)
            and action == self._returned[0]
        ):
            target = self._returned[1]  # our own goal, sent back to keep things as they are
        unit = "degrees" if self.follower.unit == "deg" else "-100..100"
        self._track(target, f"send_action takes the robot's own unit, {unit}", gripper)
        self._returned = self.follower.action(self.tracker.goal) | self._gripper, target[:1]
        return dict(self._returned[0])

    def track(self, target: ArrayLike) -> Step:
        """Take one step toward `target` (n, 5) in rad, whose preview ends at its first NaN."""
        rows = np.atleast_2d(np.asarray(target, float))
        if rows.ndim != 2 or rows.shape[1] != JOINTS:
            raise InputError(f"expected a target of shape (n, {JOINTS}), got {rows.shape}")
        return self._track(rows, "track takes radians", {})

    def hold(self) -> None:
        """Stop the arm where it is, until the next action. This returns at once."""
        with self._watchdog.lock:
            if self._started and self.last and self.robot.is_connected:
                self._step(None)

    def stop(self) -> None:
        """`hold`, and wait the few steps that it takes until the goal stands."""
        for _ in range(round(1 / self.dt) if self._started and self.last else 0):
            before = self.tracker.goal
            self.hold()
            if (self.tracker.goal == before).all():
                break
            self.clock.sleep(self.dt)

    def _track(self, target: Floats, hint: str, gripper: dict[str, float]) -> Step:
        known = int(np.isfinite(target).all(axis=1).cumprod().sum())
        if known:
            self.tracker.targets.check(target[:known], hint)
        with self._watchdog.lock:
            self._gripper |= {key: value for key, value in gripper.items() if np.isfinite(value)}
            if self._started:
                self._follow_rate()
            step = self._step(target[:known] if known else None)
            self._require_bus()
        if step.event in TROUBLES and step.event not in self._warned:
            self._warned.add(step.event)
            logger.warning("subtick: %s", TROUBLES[step.event])
        return step

    def _follow_rate(self) -> None:
        before, self._called = self._called, self.clock.perf_counter()
        dt = self._rate.other_period(self._called - before, self.dt) if self.last else None
        if dt is not None:
            rate_hz = 1 / max(dt, 1e-6)
            served = min(max(rate_hz, MIN_RATE_HZ), MAX_RATE_HZ)
            near_enough = abs(served / rate_hz - 1) < 0.05
            try:
                self._install(self.controller, period(served if near_enough else round(rate_hz, 1)))
            except InputError as error:
                self.hold()
                raise InputError(
                    f"actions come {rate_hz:.3g} times a second, which this controller does not "
                    f"serve, so the arm holds: {error}"
                ) from error

    def _step(self, target: Floats | None) -> Step:
        if not self._started or not self._unused or self._age() > self.dt:
            self._read()
        assert self._unused
        goal: Ticks | None
        (now, reading), self._unused = self._unused, None
        periods = round((now - self.last.time) / self.dt) if self.last else 1
        if target is None and not periods:  # so early a reading would show a moving arm standing
            goal, event = self.tracker.hold(), Event.HOLD
        else:
            goal, event = self.tracker.step(reading, target, max(periods, 1))
        self.last = Step(now, reading, goal, gravest(event, self._alarm))  # even if the log fails
        self.last = self._send(self.last)
        self._watchdog.set(self.clock.perf_counter() + self.dt + _OVERDUE_S)
        self._listen(now)
        return self.last

    def _coast(self) -> None:
        """No action has come in time, and a goal that leads a moving target must not stand."""
        if self._started and self.robot.is_connected:
            goal, now = self.tracker.coast(), self.clock.perf_counter()
            if (goal == self.tracker.goal).all():
                return
            if self._send(Step(now, None, goal, Event.STALLED)).goal is not None:
                self._watchdog.set(now + self.dt)

    def _send(self, step: Step) -> Step:
        sent = None if step.goal is None else self.follower.write(step.goal, self._gripper)
        if sent:
            self.tracker.goal = self.follower.goal(sent)  # LeRobot may have clipped it
            self._gripper = {key: value for key, value in sent.items() if key not in KEYS}
        step = step._replace(goal=self.tracker.goal if sent else None)
        if self.log_path:
            self._write(step)
        return step

    def _write(self, step: Step) -> None:
        targets = zip(JOINT_NAMES, self.tracker.targets.now.tolist(), strict=True)
        extra = {f"{joint}.target": target for joint, target in targets} | self.labels
        p_gain = float(self.tracker.controller.constants["p_gain"].mean())
        extra |= {"event": step.event, "p_gain": p_gain}
        path, self.log_path = self.log_path, None  # so that a full disk cannot stop the hold
        assert path
        if not self._log:
            self._log, self._began = LogWriter(path, list(extra)), step.time
        goal, reading = (
            None if each is None else each * TICK for each in (step.goal, step.reading)
        )
        self._log.write(step.time - self._began, goal, reading, list(extra.values()))
        self.log_path = path

    def _listen(self, now: float) -> None:
        """Ask the servos for their alarms, which an ordinary read passes over."""
        if now - self._alarms_read >= max(_ALARMS_EVERY * self.read_s, 0.5):
            self._alarms_read, status = now, self.follower.status()
            raised = (event for event, bits in ALARM_BITS.items() if (status & bits).any())
            self._alarm = gravest(Event.NONE, *raised)
            self.tracker.overloaded(status[:JOINTS] & ALARM_BITS[Event.OVERLOAD] > 0)

    def _read(self) -> None:
        if not self._started:
            if not self.robot.is_connected:
                raise ConnectionError("the arm is not connected; call connect() first")
            self.connect()
        start = self.clock.perf_counter()
        reading, observation = self.follower.read()
        end = self._read_at = self.clock.perf_counter()
        if observation:
            self._observation, self._heard = observation, end
        slow = end - start > _SLOW_READ * self.dt
        if slow and not self._slow:
            reading = None
        elif observation:
            self.read_s = end - start
        self._unused, self._slow = (max(start, end - self.read_s), reading), slow

    def _age(self) -> float:
        return self.clock.perf_counter() - self._read_at

    def _require_bus(self) -> None:
        if self._read_at - self._heard > MAX_SILENCE_S:
            raise ConnectionError(
                f"no reading from the arm for {MAX_SILENCE_S:g} s; the servos keep their last goal "
                "while they have power. Check the cable and the supply"
            )


def _split(action: Any) -> tuple[Floats, dict[str, float]]:
    """The joints' rows (n, 5), and the first row's gripper if it has one."""
    rows = [action] if isinstance(action, Mapping) else action
    if isinstance(rows, Sequence) and rows and isinstance(rows[0], Mapping):
        if missing := [key for key in KEYS if any(key not in row for row in rows)]:
            raise InputError(f"an action needs all five joints; this one lacks {missing[0]}")
        gripper = {key: float(rows[0][key]) for key in {_GRIPPER} & set(rows[0])}
        return np.array([[float(row[key]) for key in KEYS] for row in rows]), gripper
    chunk = np.atleast_2d(np.asarray(rows, float))
    chunk = chunk[0] if chunk.ndim == 3 and len(chunk) == 1 else chunk  # a policy's batch of one
    if chunk.ndim != 2 or chunk.shape[1] != JOINTS + 1 or not len(chunk):
        raise InputError(
            f"expected an action as a dict, dicts, or an array of shape (n, {JOINTS + 1}) with the "
            f"gripper last, got shape {chunk.shape}"
        )
    return chunk[:, :JOINTS], {_GRIPPER: float(chunk[0, JOINTS])}

"""The bridge: a LeRobot follower whose `send_action(target)` tracks."""

import logging
import statistics
import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Ticks
from subtick.control.controller import Controller
from subtick.errors import InputError
from subtick.hardware.follower import KEYS, Follower
from subtick.hardware.limits import Limits
from subtick.hardware.tracker import TROUBLES, Event, Tracker, warm_up

MAX_SILENCE_S = 2.0  # of the bus, after which we give up

_SLOW_READ = 1.5  # periods; nobody knows when such a reading was taken
_RATE_TOLERANCE = 0.2
_GRIPPER = "gripper.pos"

logger = logging.getLogger(__name__)

Action = Mapping[str, float]


class Clock(Protocol):
    """The `time` module, or a simulated arm."""

    def perf_counter(self) -> float: ...
    def sleep(self, seconds: float, /) -> None: ...


class Step(NamedTuple):
    time: float  # s on the clock, of the reading
    reading: Ticks | None  # (5,)
    goal: Ticks | None  # (5,) as the servos got it; None if none was sent
    event: Event


class Bridge:
    """Stands in for `robot`, and runs `controller` once for each `send_action`.

    Call it at the controller's rate. What the bridge does not define, it takes from the robot.
    """

    def __init__(
        self,
        robot: Any,
        controller: Controller,
        limits: Limits | None = None,
        clock: Clock | None = None,
    ) -> None:
        self.robot, self.follower, self.dt = robot, Follower(robot), controller.dt
        self.clock: Clock = clock or getattr(robot, "clock", time)
        warm_up(controller)
        self.tracker = Tracker(controller, limits or Limits(), self.follower.calibration.tick_range)
        self.last: Step | None = None
        self.read_s = 0.0  # how long the last read took, stalls aside
        self._gripper: dict[str, float] = {}
        self._intervals: deque[float] = deque(maxlen=round(1 / self.dt))
        self._warned: set[str] = set()
        self._started = False

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "robot"), name)

    def __enter__(self) -> Self:
        self.connect()
        return self

    def __exit__(self, *_: object) -> None:
        self.disconnect()

    def connect(self, calibrate: bool = False) -> None:
        """Connect, unless the robot is connected already. It never calibrates."""
        self.follower.connect()
        self.pose, self._observation = self.follower.read_at_rest()  # ticks, where it started
        self.tracker.start(self.pose)
        self.tracker.use(self.tracker.controller)
        self._heard = self.clock.perf_counter()
        self._unused: tuple[float, Ticks | None] | None = None
        self._started, self._slow, self.last = True, False, None

    def disconnect(self, release: bool = False) -> None:
        """Leave the arm holding its position; with `release`, take the torque off instead."""
        try:
            self.hold()
        finally:
            self._started = False
            self.follower.disconnect(release)

    def get_observation(self) -> dict[str, Any]:
        """The robot's observation; after a dropped read, the one before."""
        self._read()
        self._require_bus()
        return dict(self._observation)

    def send_action(self, action: Action | Sequence[Action] | ArrayLike) -> dict[str, float]:
        """Take one step toward `action`, and return the action that the servos now have.

        `action` is in the robot's units: one dict, or a chunk whose first row is now, as dicts or
        as an array (n, 6) with the gripper last.
        """
        positions, gripper = _split(action)
        self._gripper |= {key: value for key, value in gripper.items() if np.isfinite(value)}
        step = self.track(self.follower.angles(positions))
        if step.event in TROUBLES:
            self._warn_once(step.event, TROUBLES[step.event])
        return self.follower.action(self.tracker.goal) | self._gripper

    def track(self, target: Floats) -> Step:
        """Take one step toward `target` (n, 5) in rad, whose preview ends at its first NaN."""
        known = int(np.isfinite(target).all(axis=1).cumprod().sum())
        step = self._step(target[:known] if known else None)
        self._require_bus()
        return step

    def hold(self) -> list[Step]:
        """Bring the arm to a stand where it is. This takes a few steps, which it returns."""
        steps: list[Step] = []
        while self._started and self.last and self.robot.is_connected:
            before = self.tracker.goal
            self.clock.sleep(max(self.last.time + self.dt - self.clock.perf_counter(), 0))
            steps.append(self._step(None))
            if (self.tracker.goal == before).all():
                self.last = None
            elif len(steps) * self.dt > 1:
                break
        return steps

    def _step(self, target: Floats | None) -> Step:
        if not self._started or not self._unused or self._age() > self.dt:
            self._read()
        assert self._unused
        (now, reading), self._unused = self._unused, None
        interval = now - self.last.time if self.last else self.dt
        self._watch_rate(interval)
        goal, event = self.tracker.step(reading, target, max(round(interval / self.dt), 1))
        sent = None if goal is None else self.follower.write(goal, self._gripper)
        if sent:
            self.tracker.goal = self.follower.goal(sent)  # LeRobot may have clipped it
            self._gripper = {key: value for key, value in sent.items() if key not in KEYS}
        self.last = Step(now, reading, self.tracker.goal if sent else None, event)
        return self.last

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

    def _watch_rate(self, interval: float) -> None:
        self._intervals.append(interval)
        if len(self._intervals) == self._intervals.maxlen:
            usual = statistics.median(self._intervals)
            self._intervals.clear()
            if abs(usual / self.dt - 1) > _RATE_TOLERANCE:
                self._warn_once(
                    "rate",
                    f"steps come every {usual * 1e3:.0f} ms, and the controller was made for "
                    f"{self.dt * 1e3:.0f} ms; give make_controller the rate of your loop",
                )

    def _warn_once(self, kind: str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            logger.warning("subtick: %s", message)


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

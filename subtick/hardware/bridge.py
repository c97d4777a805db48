"""The bridge: a LeRobot follower whose `send_action(target)` tracks."""

import logging
import time
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from subtick.arm.constants import ConstantsSource, as_records
from subtick.arm.units import JOINT_NAMES, JOINTS, TICK
from subtick.arrays import Floats
from subtick.control.controller import Controller
from subtick.errors import InputError, look_up, require_within
from subtick.hardware.follower import KEYS, Follower
from subtick.hardware.limits import Limits, check_unit
from subtick.hardware.loop import GRIPPER, Clock, News, ServoLoop, Step
from subtick.hardware.process import ProcessRunner, has_serial_bus
from subtick.hardware.runners import ClockRunner, Runner, ThreadRunner
from subtick.logs.writer import require_new_csv

logger = logging.getLogger(__name__)

Action = Mapping[str, float]

_NOT_FINITE = "an action held a NaN or an infinity, and was passed over"


class Bridge:
    """Stands in for a LeRobot follower, and runs a controller in a servo loop of its own.

    Call it at any pace. What the bridge does not define, it takes from the robot. As a context
    manager, it connects and disconnects.

    Args:
        robot: an SO-100 or SO-101 follower, or a `SimulatedFollower`.
        controller: from `make_controller`. The loop runs at its rate, or slower if the bus needs
            that, and tells it the servos' own registers.
        limits: bounds on the target and the goal.
        clock: in place of the robot's `clock`, or of the `time` module.
        follow: `target` puts the arm where each action says. `demonstration` moves it as a plain,
            unloaded arm would move under those actions, which is what a policy trained on plain
            recordings expects.
        reference: the constants of that plain arm, if it is not this one.
        log: a new CSV file for a plain log of every step, which `subtick fit` takes.
        servos: `stock`, or `stiff` for P = 32 and no goal profile until the bridge disconnects.
        action_rate_hz: how many rows of a chunk make a second. With it, a chunk is played to its
            end. Without it, the rows are as far apart as your calls, and only a preview.
    """

    supports_position_hold = False  # LeRobot would send readings back as targets
    supports_command_hold = True

    def __init__(
        self,
        robot: Any,
        controller: Controller,
        limits: Limits | None = None,
        clock: Clock | None = None,
        follow: str = "target",
        reference: ConstantsSource | None = None,
        log: str | Path | None = None,
        servos: str = "stock",
        action_rate_hz: float | None = None,
    ) -> None:
        self._imitating = look_up({"target": False, "demonstration": True}, follow, "way to follow")
        other_arm = None if reference is None else as_records(reference)
        if action_rate_hz is not None:
            require_within("the rate of the actions in Hz", action_rate_hz, 1, 1000)
        self.clock: Clock = clock or getattr(robot, "clock", time)
        self.robot, self.controller = robot, controller
        self.follower = Follower(robot, servos, self.clock)
        self.log_path = Path(log) if log else None
        way = limits or Limits(), self._imitating, other_arm if self._imitating else None
        self.loop = ServoLoop(self.follower, controller, self.clock, *way, action_rate_hz)
        self.loop.warm_up()
        self._tick_range = self.follower.calibration.tick_range
        self._runner: Runner | None = None
        self._last_heard: Step | None = None
        self._warned: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "robot"), name)

    def __enter__(self) -> Self:
        self.connect()
        return self

    def __exit__(self, *_: object) -> None:
        self.disconnect()

    @property
    def is_connected(self) -> bool:
        """The robot itself is not, while the loop's process has its port."""
        return bool(self._runner) or self.robot.is_connected

    @property
    def dt(self) -> float:
        """The length of a step of the servo loop in s."""
        return self._runner.news().dt if self._runner else self.controller.dt

    @property
    def last(self) -> Step | None:
        """The servo loop's latest step."""
        return self._runner.news().step if self._runner else self._last_heard

    def connect(self, calibrate: bool = False) -> None:
        """Connect, unless the robot is connected already, and start the loop. Never calibrates."""
        if self._runner:
            return
        if self.log_path:
            require_new_csv(self.log_path)
        on_wall_clock = self.clock is time
        beside = ProcessRunner if has_serial_bus(self.robot) else ThreadRunner
        self._runner = (beside if on_wall_clock else ClockRunner)(self.loop, self.log_path)
        # A loop that outlived its bridge would drive the arm for nobody.
        self._at_exit = weakref.finalize(self, self._runner.call, "close")
        if not on_wall_clock:
            self._at_exit.detach()

    def disconnect(self, release: bool = False) -> None:
        """Leave the arm holding its position; with `release`, take the torque off instead."""
        runner, self._runner, self.log_path = self._runner, None, None
        if runner:
            self._at_exit.detach()
            runner.call("close", release)
        else:
            self.follower.disconnect(release)

    def use(self, controller: Controller) -> None:
        """Hand the arm to another controller, without a jump."""
        self.controller = self.loop.controller = controller
        if self._runner:
            self._runner.call("use", controller)

    def get_observation(self) -> dict[str, Any]:
        """The robot's observation, as the loop last read it."""
        observation, runner = self._news().observation, self._runner
        return observation | (runner.frames() if isinstance(runner, ProcessRunner) else {})

    def send_action(self, action: Action | Sequence[Action] | ArrayLike) -> dict[str, float]:
        """Put `action` on the timeline, and return its first row as a dict.

        `action` is in the robot's units: one dict, or a chunk whose first row is now, as dicts or
        as an array (n, 6) with the gripper last.
        """
        chunk, follower = _as_chunk(action), self.follower
        positions = _finite_rows(chunk[:, :JOINTS])
        unit = "degrees" if follower.unit == "deg" else "-100..100"
        hint = f"send_action takes the robot's own unit, {unit}"
        check_unit(target := follower.angles(positions), self._tick_range, hint)
        if (most := getattr(self.robot.config, "max_relative_target", None)) is not None:
            target = follower.angles(positions := self._within(most, positions))
        if self._imitating:  # to the very tick that LeRobot would send
            target = follower.calibration.goal_to_ticks(positions, follower.unit) * TICK
        self._send(target, chunk[:, JOINTS])
        keys = (*KEYS, GRIPPER) if np.isfinite(chunk[0, JOINTS]) else KEYS
        return dict(zip(keys, chunk[0].tolist(), strict=False))

    def track(self, target: ArrayLike) -> Step | None:
        """`send_action` for a `target` (n, 5) in rad. Returns the loop's latest step."""
        rows = np.array(target, float, ndmin=2)
        if rows.ndim != 2 or rows.shape[1] != JOINTS:
            raise InputError(f"expected a target of shape (n, {JOINTS}), got {rows.shape}")
        check_unit(rows := _finite_rows(rows), self._tick_range, "track takes radians")
        self._send(rows, None)
        return self.last

    def hold(self) -> None:
        """Let the target rest where it is, until the next action. This returns at once."""
        if self._runner:
            self._runner.post("hold", self.clock.perf_counter())

    def stop(self) -> None:
        """Stop the arm where it is, and wait until its goal stands. An action starts it again."""
        if self._runner:
            self._runner.call("stop")

    def _within(self, most: float | Mapping[str, float], positions: Floats) -> Floats:
        """LeRobot bounds each goal by `most`, but the loop sends many goals for one action."""
        seen = self._news().observation
        here = np.array([seen[key] for key in KEYS])
        each = [most[joint] if isinstance(most, Mapping) else most for joint in JOINT_NAMES]
        reach = np.outer(np.arange(1, len(positions) + 1), each)
        return positions.clip(here - reach, here + reach)

    def _send(self, target: Floats, grippers: Floats | None) -> None:
        self._news()
        assert self._runner
        if len(target):
            self._runner.post("send", self.clock.perf_counter(), target, grippers)
        else:
            self._warn(_NOT_FINITE)

    def _news(self) -> News:
        """Pass on the loop's warnings, and raise its error."""
        if not self._runner and not self.robot.is_connected:
            raise ConnectionError("the arm is not connected; call connect() first")
        self.connect()
        assert self._runner
        news = self._runner.news()
        self._last_heard = news.step
        for text in news.warnings:
            self._warn(text)
        if isinstance(news.error, ConnectionError):
            raise news.error
        if news.error:
            why = f"{type(news.error).__name__}: {news.error}"
            raise RuntimeError(
                f"the servo loop has ended, and the arm holds; disconnect to go on. {why}"
            ) from news.error
        return news

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            logger.warning("subtick: %s", text)


def _finite_rows(rows: Floats) -> Floats:
    """A preview ends at its first NaN."""
    finite = np.isfinite(rows)
    return rows if finite.all() else rows[: finite.all(axis=1).argmin()]


def _as_chunk(action: Any) -> Floats:
    """The rows (n, 6), with NaN for a gripper that is left out."""
    rows = [action] if isinstance(action, Mapping) else action
    if isinstance(rows, Sequence) and rows and isinstance(rows[0], Mapping):
        try:
            rows = [[*(row[key] for key in KEYS), row.get(GRIPPER, np.nan)] for row in rows]
        except KeyError as error:
            raise InputError(
                f"an action needs all five joints; this one lacks {error.args[0]}"
            ) from None
        return np.array([list(map(float, row)) for row in rows])
    chunk = np.atleast_2d(np.asarray(rows, float))
    chunk = chunk[0] if chunk.ndim == 3 and len(chunk) == 1 else chunk  # a policy's batch of one
    if chunk.ndim != 2 or chunk.shape[1] != JOINTS + 1 or not len(chunk):
        raise InputError(
            f"expected an action as a dict, dicts, or an array of shape (n, {JOINTS + 1}) with the "
            f"gripper last, got shape {chunk.shape}"
        )
    return chunk.copy()  # the caller may fill its array anew

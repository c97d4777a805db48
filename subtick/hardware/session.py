"""The run loop: play paths on an arm at a steady rate, and log every step as it happens."""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from subtick.arm.constants import ConstantsSource
from subtick.arm.timing import MIN_RATE_HZ, preview_rows
from subtick.arm.units import JOINT_NAMES, JOINTS, TICK
from subtick.arrays import Floats, Mask
from subtick.control.controller import Controller
from subtick.controllers import make_controller
from subtick.errors import InputError
from subtick.hardware.events import TROUBLES, Event
from subtick.hardware.follower import Follower
from subtick.hardware.limits import Limits, usable_range
from subtick.hardware.loop import READ_SHARE, ServoLoop, Step
from subtick.hardware.motions import transit

_SETTLE_S = 1.0  # on a path's first target, unscored
_ASTRAY = 0.5  # rad from the target, at which the path no longer says where the arm is
_ASTRAY_S = 1.0
_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class Stopped(Exception):
    """The run ended early, and the arm holds its position."""


@dataclass
class Leg:
    """One controller's turn on the paths. The lists gain a row (5,) with each scored step."""

    name: str
    controller: Controller
    target: list[Floats] = field(default_factory=list)  # rad
    reading: list[Floats] = field(default_factory=list)  # rad; NaN where dropped
    goal: list[Floats] = field(default_factory=list)  # rad, that the servos had
    held: list[Mask] = field(default_factory=list)  # where the envelope changed the goal
    events: list[Event] = field(default_factory=list)
    done: bool = False


class Session:
    """Takes an arm from its present pose along `paths`, once for each name in `order`, and back.

    `direct` makes the moves in between, so that no model is trusted near the joints' stops.
    """

    def __init__(
        self,
        robot: Any,
        paths: Sequence[Floats],
        order: Sequence[str],
        constants: ConstantsSource,
        rate_hz: float,
        limits: Limits | None = None,
        settings: Sequence[str] = (),
        servos: str = "stock",
    ) -> None:
        """`paths` are (n, 5) in rad. All that takes time happens here, before the torque is on."""
        self._mover = make_controller("direct", constants, rate_hz)
        self.robot, self._dt, clock = robot, self._mover.dt, getattr(robot, "clock", time)
        follower = Follower(robot, servos, clock)
        self.loop = ServoLoop(
            follower, self._mover, clock, limits or Limits(), False, None, rate_hz
        )
        self.loop.warm_up()
        ends = usable_range(follower.calibration.tick_range) * TICK
        self.paths = [path.clip(*ends) for path in paths]
        beyond = (np.vstack(paths) != np.vstack(self.paths)).any(axis=0)
        self.clipped = [JOINT_NAMES[j] for j in np.flatnonzero(beyond)]
        self.legs = [
            Leg(name, make_controller(name, constants, rate_hz, settings)) for name in order
        ]
        transit(np.zeros(JOINTS), np.zeros(JOINTS), self._dt)  # compiles its kernel
        self._interrupted = False

    def run(self, log: Path, release: bool = False) -> None:
        """Connect, play and disconnect. Only a whole run ends with the `release` of the torque."""
        loop, finished = self.loop, False
        with self._signals_deferred():
            loop.start(log)
            try:
                self._check_rate()
                self._perform(self._script())
                finished = True
            finally:
                loop.close(release and finished)

    def _check_rate(self) -> None:
        if self.loop.read_s > READ_SHARE * self._dt:
            fastest = int(READ_SHARE / self.loop.read_s)
            fix = f"give --rate {fastest} or less" if fastest >= MIN_RATE_HZ else "check the bus"
            raise InputError(
                f"a read takes {self.loop.read_s * 1e3:.0f} ms, too long for {1 / self._dt:g} Hz; "
                f"{fix}. The arm has not moved, and its torque is on"
            )

    def _script(self) -> list[tuple[int, str, Floats]]:
        """Each part's leg, phase and targets, all planned before the arm moves."""
        home = pose = self.loop.pose * TICK
        script, dt = [], self._dt
        for number in range(len(self.legs)):
            for path in self.paths:
                script += [(number, "move", transit(pose, path[0], dt)), (number, "path", path)]
                pose = path[-1]
        rest = np.tile(home, (round(_SETTLE_S / dt), 1))
        return [*script, (len(self.legs) - 1, "move", np.vstack([transit(pose, home, dt), rest]))]

    def _perform(self, script: list[tuple[int, str, Floats]]) -> None:
        try:
            for index, (number, phase, targets) in enumerate(script):
                leg = self.legs[number]
                self._play(number, targets, leg if phase == "path" else None)
                leg.done |= (index + 1) % (2 * len(self.paths)) == 0
        finally:
            self.loop.labels |= {"controller": "", "phase": "hold"}

    def _play(self, number: int, targets: Floats, leg: Leg | None) -> None:
        loop, tracker, dt = self.loop, self.loop.tracker, self._dt
        loop.use(leg.controller if leg else self._mover)
        lead_in = round(_SETTLE_S / dt) if leg else 0
        preview = preview_rows(dt, self._mover.constants["dead_time"].max())
        rows = np.pad(targets, ((lead_in, preview), (0, 0)), mode="edge")
        row = astray = 0
        while row < lead_in + len(targets):
            phase = "move" if leg is None else "settle" if row < lead_in else "path"
            loop.labels = {"controller": leg.name if leg else "", "leg": number + 1, "phase": phase}
            step = self._step(rows[row : row + preview])
            if leg and phase == "path":
                leg.target.append(rows[row])
                reading = np.full(JOINTS, np.nan) if step.reading is None else step.reading
                leg.reading.append(reading * TICK)
                leg.goal.append(tracker.goal * TICK)
                leg.held.append(tracker.envelope.held)
                leg.events.append(step.event)
            off = np.abs(tracker.sight.angle - tracker.targets.now)
            astray = (astray + 1) * (off.max() > _ASTRAY)
            if astray * dt > _ASTRAY_S:
                raise Stopped(
                    f"{JOINT_NAMES[off.argmax()]} is {np.degrees(off.max()):.0f}° from its target; "
                    "see whether something blocks it"
                )
            row += step.event != Event.BLIND  # the path waits for the arm, and never skips a row

    def _step(self, rows: Floats) -> Step:
        loop = self.loop
        loop.clock.sleep(max(loop.due - loop.clock.perf_counter(), 0))
        if self._interrupted:
            raise Stopped("interrupted")
        step = loop.step(rows)
        if loop.log_error:
            raise loop.log_error
        if error := loop.news().error:
            raise Stopped(str(error))
        if step.event in (Event.FAILED, Event.OVERLOAD, Event.HEAT):
            raise Stopped(TROUBLES[step.event])
        return step

    @contextmanager
    def _signals_deferred(self) -> Iterator[None]:
        """Take Ctrl-C between steps: in the middle of a packet it would jam the bus."""

        def note(*_: object) -> None:
            self._interrupted = True

        before = {each: signal.signal(each, note) for each in _SIGNALS}
        try:
            yield
        finally:
            for each, handler in before.items():
                signal.signal(each, handler)

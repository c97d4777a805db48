"""The run loop: play paths on an arm at a steady rate, and log every step as it happens."""

import signal
import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from subtick.arm.constants import ConstantsSource
from subtick.arm.timing import MIN_RATE_HZ
from subtick.arm.units import JOINT_NAMES, JOINTS, TICK
from subtick.arrays import Floats
from subtick.control.controller import Controller
from subtick.controllers import make_controller
from subtick.errors import InputError
from subtick.hardware.bridge import Bridge, Step
from subtick.hardware.events import TROUBLES, Event
from subtick.hardware.limits import Limits
from subtick.hardware.motions import transit

_SETTLE_S = 1.0  # on a path's first target, unscored
_ASTRAY = 0.5  # rad from the target, at which the path no longer says where the arm is
_ASTRAY_S = 1.0
_READ_SHARE = 0.9  # of a period, the most that a read may take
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
    pushing: list[Floats] = field(default_factory=list)  # true where the push was bounded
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
    ) -> None:
        """`paths` are (n, 5) in rad. All that takes time happens here, before the torque is on."""
        self._mover = make_controller("direct", constants, rate_hz)
        self.bridge = bridge = Bridge(robot, self._mover, limits)
        self.paths = [path.clip(*bridge.tracker.targets.range) for path in paths]
        beyond = (np.vstack(paths) != np.vstack(self.paths)).any(axis=0)
        self.clipped = [JOINT_NAMES[j] for j in np.flatnonzero(beyond)]
        self.legs = [
            Leg(name, make_controller(name, constants, rate_hz, settings)) for name in order
        ]
        transit(np.zeros(JOINTS), np.zeros(JOINTS), bridge.dt)  # compiles its kernel
        self._interrupted = False

    def run(self, log: Path, release: bool = False) -> None:
        """Connect, play and disconnect. Only a whole run ends with the `release` of the torque."""
        bridge, finished = self.bridge, False
        with self._signals_deferred():
            bridge.connect()
            try:
                self._check_rate()
                script = self._script()
                bridge.log_path = log
                self._perform(script)
                finished = True
            finally:
                bridge.disconnect(release and finished)

    def _check_rate(self) -> None:
        durations = []
        for _ in range(9):
            start = self.bridge.clock.perf_counter()
            self.bridge.follower.read()
            durations.append(self.bridge.clock.perf_counter() - start)
        if (usual := statistics.median(durations)) > _READ_SHARE * self.bridge.dt:
            fastest = int(_READ_SHARE / usual)
            fix = f"give --rate {fastest} or less" if fastest >= MIN_RATE_HZ else "check the bus"
            raise InputError(
                f"a read takes {usual * 1e3:.0f} ms, too long for {1 / self.bridge.dt:g} Hz; "
                f"{fix}. The arm has not moved, and its torque is on"
            )

    def _script(self) -> list[tuple[int, str, Floats]]:
        """Each part's leg, phase and targets, all planned before the arm moves."""
        home = pose = self.bridge.pose * TICK
        script, dt = [], self.bridge.dt
        for number in range(len(self.legs)):
            for path in self.paths:
                script += [(number, "move", transit(pose, path[0], dt)), (number, "path", path)]
                pose = path[-1]
        rest = np.tile(home, (round(_SETTLE_S / dt), 1))
        return [*script, (len(self.legs) - 1, "move", np.vstack([transit(pose, home, dt), rest]))]

    def _perform(self, script: list[tuple[int, str, Floats]]) -> None:
        self._due = self.bridge.clock.perf_counter()
        try:
            for index, (number, phase, targets) in enumerate(script):
                leg = self.legs[number]
                self._play(number, targets, leg if phase == "path" else None)
                leg.done |= (index + 1) % (2 * len(self.paths)) == 0
        except (Stopped, OSError) as error:
            self.bridge.labels |= {"controller": "", "phase": "hold"}
            self.bridge.stop()
            if isinstance(error, OSError) and error.filename:  # the log itself failed
                raise
            raise Stopped(str(error)) from error

    def _play(self, number: int, targets: Floats, leg: Leg | None) -> None:
        bridge, tracker = self.bridge, self.bridge.tracker
        bridge.use(leg.controller if leg else self._mover)
        lead_in = round(_SETTLE_S / bridge.dt) if leg else 0
        rows = np.pad(targets, ((lead_in, tracker.rows), (0, 0)), mode="edge")
        row = astray = 0
        while row < lead_in + len(targets):
            phase = "move" if leg is None else "settle" if row < lead_in else "path"
            bridge.labels = {
                "controller": leg.name if leg else "",
                "leg": number + 1,
                "phase": phase,
            }
            step = self._step(rows[row : row + tracker.rows])
            if step.event in (Event.FAILED, Event.OVERLOAD, Event.HEAT):
                raise Stopped(TROUBLES[step.event])
            reading = np.full(JOINTS, np.nan) if step.reading is None else step.reading * TICK
            if leg and phase == "path":
                leg.target.append(rows[row])
                leg.reading.append(reading)
                leg.goal.append(tracker.goal * TICK)
                leg.pushing.append(tracker.goals.pushing)
                leg.events.append(step.event)
            off = np.abs(tracker.angle - tracker.targets.now)
            astray = (astray + 1) * (off.max() > _ASTRAY)
            if astray * bridge.dt > _ASTRAY_S:
                raise Stopped(
                    f"{JOINT_NAMES[off.argmax()]} is {np.degrees(off.max()):.0f}° from its target; "
                    "see whether something blocks it"
                )
            row += step.event != Event.BLIND  # the path waits for the arm, and never skips a row

    def _step(self, target: Floats) -> Step:
        clock, dt = self.bridge.clock, self.bridge.dt
        clock.sleep(max(self._due - clock.perf_counter(), 0))
        if self._interrupted:
            raise Stopped("interrupted")
        step = self.bridge.track(target)
        self._due = (self._due if step.time - self._due < dt / 4 else step.time) + dt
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

"""One simulated arm, whoever drives it, and a tape of what truly happened."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from subtick.arm.constants import DEFAULT, ConstantsSource
from subtick.arm.dynamics import tip_position
from subtick.arm.timing import MAX_SUBSTEP_S
from subtick.arm.units import TICK
from subtick.arrays import Floats, Records
from subtick.controllers import make_controller
from subtick.envs.suites import Suite
from subtick.envs.variations import ODD_ARMS
from subtick.hardware.bridge import Bridge
from subtick.hardware.follower import KEYS, Follower
from subtick.hardware.limits import Limits
from subtick.hardware.simulated import SimulatedFollower
from subtick.hardware.simulated_arm import TAPE
from subtick.sysid.excitation import CENTRE

Motion = Callable[[Floats], Floats]  # from times (n,) in s to angles (n, 5) in rad

TAPE_DT = MAX_SUBSTEP_S
CALLER_HZ = 30
ARMS = (
    "exact",
    *ODD_ARMS,
)  # the first has the very constants, and the others are drawn around them

_SETTLE_S = 1.0


@dataclass(frozen=True)
class Setup:
    """What all runs on the desk share.

    Attributes:
        constants: what the controllers are told.
        arm: what the arms are drawn around, if not those constants.
        rate_hz: of the servo loop.
        servos: `stock` or `stiff`, for plain LeRobot too.
        payload: kg that the arm may make up for.
        seed: of the arms and the paths.
    """

    constants: ConstantsSource = DEFAULT
    arm: ConstantsSource | None = None
    rate_hz: float = 60
    servos: str = "stock"
    payload: float = Limits.payload
    seed: int = 0


class Driver(NamedTuple):
    """A controller and its way to follow. With no controller, it is plain LeRobot."""

    controller: str | None = None
    follow: str = "target"


PLAIN = Driver()
_controller = functools.lru_cache(8)(make_controller)


class Rig:
    """A scenario calls `start`, and then acts as a LeRobot program would.

    Attributes:
        robot: what that program holds: the bridge, or the follower itself.
        arm: the `SimulatedArm`.
        sent: the time and the action (5,) in rad of each call.
    """

    def __init__(self, driver: Driver, kind: str, setup: Setup) -> None:
        self.driver, self.kind, self.setup = driver, kind, setup
        self.plain = driver.controller is None
        self.roll_range: float | None = None  # rad each way; set it before the start
        self.sent: list[tuple[float, Floats]] = []

    def start(
        self, pose: Floats = CENTRE, payload: float | None = None, seconds: float = 20
    ) -> None:
        """Connect to an arm at `pose`, and hold it there for a second. The tape has `seconds` more.

        Without a `payload` in kg, the gripper is empty, unless the arm is the heavy one.
        """
        self.connect(pose, payload, _SETTLE_S + seconds)
        self.stand(pose, _SETTLE_S)

    def connect(self, pose: Floats, payload: float | None, seconds: float) -> None:
        setup, suite = self.setup, Suite("nominal")
        load: dict[str, Any] = {} if self.kind == "heavy" else {"payload": 0.0}
        if self.kind != "exact":
            suite = Suite("lerobot", variations=[ODD_ARMS[self.kind]], **load)
        seed = setup.seed * len(ARMS) + ARMS.index(self.kind)
        self.follower = follower = SimulatedFollower(
            setup.arm or setup.constants,
            suite=suite if payload is None else suite.varied(payload=payload),
            seed=seed,
            table=None,
            pose=pose,
        )
        if self.roll_range:
            roll, ticks = follower.calibration["wrist_roll"], round(self.roll_range / TICK)
            roll.range_min, roll.range_max = 2047 - ticks, 2048 + ticks
            follower.clock.stops[:, -1] = -self.roll_range, self.roll_range
        self.arm, self._units = follower.clock, Follower(follower, setup.servos)
        self.arm.tape = np.zeros(round((seconds + 1) / TAPE_DT), TAPE)
        self.robot: Any = follower
        if self.plain:
            self._units.connect()
        else:
            controller = _controller(self.driver.controller, setup.constants, setup.rate_hz)
            limits, follow = Limits(payload=setup.payload), self.driver.follow
            self.robot = Bridge(follower, controller, limits, follow=follow, servos=setup.servos)
            self.robot.connect()

    def plain_twin(self) -> "Rig":
        """The same arm under plain LeRobot, with LeRobot's registers."""
        return Rig(PLAIN, self.kind, replace(self.setup, servos="stock"))

    @property
    def now(self) -> float:
        return self.arm.perf_counter()

    def send(self, rows: Floats) -> None:
        """One turn of a LeRobot loop, with a chunk (n, 5) in rad. Plain LeRobot takes its first."""
        calibration = self._units.calibration
        degrees = (rows / TICK - calibration.middle) / calibration.counts_per("deg")
        self.robot.get_observation()
        self.sent.append((self.now, rows[0]))
        if not self.plain:
            self.robot.send_action(np.concatenate([degrees, np.zeros((len(rows), 1))], axis=1))
        elif np.isfinite(rows[0]).all():
            self.robot.send_action(dict(zip(KEYS, degrees[0].tolist(), strict=True)))

    def play(
        self,
        motion: Motion,
        seconds: float,
        rows: int = 1,
        before: Callable[[float], object] | None = None,
    ) -> Records:
        """Send `motion` at 30 Hz, in chunks of so many `rows`. Returns that part of the tape.

        `before` is called with the time in the motion before each action.
        """
        began, count = self.now, round(seconds * CALLER_HZ)
        targets = motion(np.arange(count + rows) / CALLER_HZ)
        for step in range(count):
            if before:
                before(step / CALLER_HZ)
            self.send(targets[step : step + rows])
            self.sleep_until(began + (step + 1) / CALLER_HZ)
        return self.since(began)

    def stand(self, pose: Floats, seconds: float) -> Records:
        return self.play(lambda time: np.tile(pose, (len(time), 1)), seconds)

    def wait(self, seconds: float) -> Records:
        """Send nothing."""
        began = self.now
        self.arm.sleep(seconds)
        return self.since(began)

    def sleep_until(self, time: float) -> None:
        self.arm.sleep(max(time - self.now, 0))

    def since(self, time: float) -> Records:
        """The `TAPE` records from `time` until now."""
        first = round(time / TAPE_DT)
        return self.arm.tape[first : first + int((self.now - time) / TAPE_DT - 0.5)]

    def tip(self, angle: Floats) -> Floats:
        """Where the tip is at these angles (n, 5), as (n, 3) in m."""
        return tip_position(angle + self.arm.plant.get("zero"))


def through(rows: Floats, dt: float) -> Motion:
    """Straight lines through `rows` (n, 5) that are `dt` s apart. It stands before and after."""
    times = np.arange(len(rows)) * dt
    return lambda time: np.stack([np.interp(time, times, joint) for joint in rows.T], axis=1)


def move(start: Floats, end: Floats, seconds: float) -> Motion:
    """From one pose to another, smoothly."""
    share = np.sin(np.linspace(0, np.pi / 2, 65))[:, None] ** 2
    return through(start + (end - start) * share, seconds / 64)

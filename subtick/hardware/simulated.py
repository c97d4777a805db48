"""A simulated arm with the face of a LeRobot follower, for rehearsals. It keeps its own time."""

from collections.abc import Callable, Collection, Mapping
from types import SimpleNamespace

import numpy as np

from subtick.arm.constants import DEFAULT, ConstantsSource, as_records
from subtick.arm.dynamics import tip_position
from subtick.arm.links import JOINT_RANGE
from subtick.arm.parameters import ACCELERATION_UNIT, MAX_DUTY, TICK_DUTY
from subtick.arm.plant import Plant, advance_block, feel_gears, send
from subtick.arm.timing import MAX_SUBSTEP_S, period, whole_steps
from subtick.arm.units import JOINT_NAMES, JOINTS, TICK, to_ticks
from subtick.arrays import Floats, Records, Ticks
from subtick.envs.draws import Draws
from subtick.envs.suites import SuiteSource, get_suite
from subtick.errors import look_up, require_within
from subtick.hardware.follower import KEYS
from subtick.jit import kernel
from subtick.logs.calibration import LEROBOT_TURN, Calibration

FAULTS = {
    "drops": "1 % of reads fail, after 50 to 150 ms",
    "stall": "one read in each 10 s takes 100 ms",
    "slow": "every read takes 17 to 28 ms",
    "accel": "the servos accelerate by at most 39 rad/s²",
}
REST = np.array([0.0, JOINT_RANGE[1, 0], JOINT_RANGE[2, 1], 1.2, 0.0])  # rad, folded on two stops

_MAX_DEAD_TIME_S = 0.08  # the plant remembers 32 goals, and here it is sent one every substep
_MIDDLE = LEROBOT_TURN // 2
_TABLE = 1500.0, 4.0  # N/m and N·s/m, between the gripper and the table

# The firmware's protection: this duty, for this long and with so little movement, is cut to that.
_STALL_DUTY, _STALL_S, _STALL_MOVE, _PROTECTED_DUTY = 800, 2.0, 50 * TICK, 200
_STALL_BIT = 0b100000
_PROTECTION = np.dtype(
    [(name, float) for name in ("strained_s", "since", "tripped", "usual_torque")]
)


class SimulatedArm:
    """The plant between joint stops, in continuous time.

    Attributes:
        goal: (5,) ticks, as last sent.
        angle: (5,) rad, the truth.
        stops: (2, 5) rad. Move one to put an obstacle in a joint's way.
        table: the height in m of a table under the gripper, above the base's foot; None for none.
    """

    def __init__(self, servos: Records, payload: float, dt: float, pose: Floats = REST) -> None:
        require_within("a simulated dead time in s", servos["dead_time"].max(), 0, _MAX_DEAD_TIME_S)
        self.plant = Plant(1, dt / whole_steps(dt, MAX_SUBSTEP_S))
        held = self.plant.place(np.arange(1), servos[None], pose[None], np.array([payload]))
        self.goal, self.stops = to_ticks(held[0]), JOINT_RANGE.T.copy()
        self.table: float | None = None
        self.angle, self.torque = (self.plant.blocks[name][0, :, 0] for name in ("angle", "motor"))
        self._protection = np.zeros(JOINTS, _PROTECTION)
        self._protection["usual_torque"] = servos["max_torque"]
        self._time, self._steps = 0.0, 0
        self._alarm: tuple[float, Callable[[], None]] | None = None

    @property
    def payload(self) -> float:
        """In the gripper, in kg. It may be set."""
        return float(self.plant.blocks["payload"][0, 0])

    @payload.setter
    def payload(self, mass: float) -> None:
        self.plant.blocks["payload"][0, 0] = mass

    @property
    def reading(self) -> Ticks:
        """(5,) ticks."""
        return to_ticks(self.plant.blocks["encoder"][0, :, 0])

    @property
    def status(self) -> Ticks:
        """Each servo's Status register."""
        return _STALL_BIT * (self._protection["tripped"] != 0)

    def perf_counter(self) -> float:
        """The time in s."""
        return self._time

    def call_at(self, due: float | None, call: Callable[[], None]) -> None:
        """Stand in for a timer thread, of which there is one."""
        self._alarm = None if due is None else (due, call)

    def sleep(self, seconds: float, alarms: bool = True) -> None:
        """Let time pass. During a read, the bus is taken, so no alarm goes off."""
        end = self._time + seconds
        while alarms and self._alarm and self._alarm[0] <= end:
            (due, call), self._alarm = self._alarm, None
            self._run_until(due)
            call()
        self._run_until(end)

    def _run_until(self, end: float) -> None:
        self._time = max(self._time, end)
        steps = max(int(self._time / self.plant.dt + 0.5) - self._steps, 0)
        table = -np.inf if self.table is None else self.table
        _run(
            self.plant.blocks,
            self.goal * TICK,
            self.stops,
            table,
            self._protection,
            self.plant.dt,
            steps,
        )
        self._steps += steps


@kernel
def _run(
    blocks: Records,
    goal: Floats,
    stops: Floats,
    table: float,
    protection: Records,
    h: float,
    steps: int,
) -> None:
    b, poses = blocks[0], np.empty((1 + JOINTS, JOINTS))
    b.has_stops = 1
    for _ in range(steps):
        for j in range(JOINTS):
            b.low_stop[j, 0], b.high_stop[j, 0] = stops[0, j], stops[1, j]
            poses[:, j] = b.angle[j, 0] + b.zero[j, 0]
            poses[1 + j, j] += 1e-6
        height = tip_position(poses)[:, 2]
        lever, rising = (height[1:] - height[0]) / 1e-6, 0.0
        for j in range(JOINTS):
            rising += lever[j] * b.speed[j, 0]
        force = max(_TABLE[0] * (table - height[0]) - _TABLE[1] * rising, 0.0) * (table > height[0])
        for j in range(JOINTS):
            b.push[j, 0] = force * lever[j]
            feel_gears(b, j, 0, h)
            send(b, j, 0, goal[j], 0.0, h)

            guard, full = protection[j], b.kp[j, 0] * TICK * 1000 / TICK_DUTY
            asked = b.stiffness[j, 0] * (goal[j] - b.angle[j, 0]) / full * 1000  # ‰
            moved = abs(b.angle[j, 0] - guard.since) > _STALL_MOVE
            guard.strained_s = (guard.strained_s + h) * (abs(asked) > _STALL_DUTY and not moved)
            guard.since = guard.since if guard.strained_s else b.angle[j, 0]
            if guard.strained_s > _STALL_S or guard.tripped * asked < _PROTECTED_DUTY:
                guard.tripped = np.sign(asked) * (guard.strained_s > _STALL_S)
            b.max_torque[j, 0] = guard.usual_torque * (
                _PROTECTED_DUTY / MAX_DUTY if guard.tripped else 1
            )
        advance_block(b, h, 1)


class SimulatedFollower:
    """What `Bridge` needs of an SO-101 follower. Its `clock` is the `SimulatedArm`.

    Args:
        constants: what its servos vary around.
        rate_hz: of the loop that will drive it.
        suite: the arm is one draw of this suite, and carries the draw's payload throughout.
        seed: of that draw, and of the faults.
        faults: any of `drops`, `stall`, `slow` and `accel`.
        table: the height in m of a table that the gripper can touch, above the base's foot. By
            default it is just under the folded gripper.
    """

    def __init__(
        self,
        constants: ConstantsSource = DEFAULT,
        rate_hz: float = 30,
        suite: SuiteSource = "drift",
        seed: int = 0,
        faults: Collection[str] = (),
        table: float | None = -0.012,
    ) -> None:
        for fault in faults:
            look_up(FAULTS, fault, "fault")
        drawn = get_suite(suite).draw(Draws.of("validation", seed, 0), rate_hz, constants)
        servos, nominal = drawn.servos[0], as_records(constants)
        if "accel" in faults:
            servos["acceleration"] = nominal["acceleration"] = 39.0 / ACCELERATION_UNIT
        self.clock = SimulatedArm(servos, drawn.world["payload"][0], period(rate_hz))
        self.clock.table = table
        acceleration = np.minimum(nominal["acceleration"], 254)
        self._registers = {
            "P_Coefficient": servos["p_gain"],
            "D_Coefficient": nominal["d_gain"],
            "Acceleration": acceleration,
            "Maximum_Acceleration": acceleration,
        }
        self.config = SimpleNamespace(use_degrees=True, disable_torque_on_disconnect=True)
        ends = _MIDDLE + to_ticks(JOINT_RANGE)
        ends[-1] = 0, LEROBOT_TURN  # LeRobot gives wrist_roll the whole turn
        self.calibration = {
            joint: SimpleNamespace(drive_mode=0, range_min=low, range_max=high)
            for joint, (low, high) in zip(JOINT_NAMES, ends.tolist(), strict=True)
        }
        self.is_connected, self.gripper = False, 0.0
        self._units, self._faults = Calibration.from_motors(self.calibration), faults
        self._rng, self._next_stall = np.random.default_rng(seed), 7.0

    def __str__(self) -> str:
        return "the simulated arm"

    def get_observation(self) -> dict[str, float]:
        """The joints' positions in degrees, and the gripper's."""
        reading = self.read_ticks()
        degrees = (reading - self._units.middle) / self._units.counts_per("deg")
        return dict(zip(KEYS, degrees.tolist(), strict=True)) | {"gripper.pos": self.gripper}

    def send_action(self, action: Mapping[str, float]) -> dict[str, float]:
        """Set the servos' goals, as plain LeRobot does."""
        self.clock.goal = self._units.goal_to_ticks([action[key] for key in KEYS], "deg")
        self.gripper = action.get("gripper.pos", self.gripper)
        return dict(action)

    def connect(self) -> None:
        """Nothing moves."""
        self.is_connected = True

    def disconnect(self) -> None:
        """The servos keep their goals."""
        self.is_connected = False

    def read_register(self, name: str) -> Ticks:
        """One register of the five servos, by LeRobot's name for it."""
        live = {"Status": self.clock.status, "Goal_Position": self.clock.goal + self._units.zero}
        return np.rint((self._registers | live)[name]).astype(np.int64)

    def read_ticks(self) -> Ticks:
        """The encoders, which are sampled when a read begins."""
        reading = self.clock.reading
        if "slow" in self._faults:
            self.clock.sleep(self._rng.uniform(0.017, 0.028), alarms=False)
        if "stall" in self._faults and self.clock.perf_counter() >= self._next_stall:
            self._next_stall += 10
            self.clock.sleep(0.1, alarms=False)
        if "drops" in self._faults and self._rng.uniform() < 0.01:
            self.clock.sleep(0.05 * self._rng.integers(1, 4), alarms=False)
            raise ConnectionError("Incorrect status packet")
        return reading

"""A simulated arm with the face of a LeRobot follower, for rehearsals. It keeps its own time."""

from collections.abc import Collection, Mapping
from types import SimpleNamespace

import numpy as np

from subtick.arm.constants import ConstantsSource, load_constants
from subtick.arm.links import JOINT_RANGE
from subtick.arm.plant import MAX_SUBSTEP_S, Plant
from subtick.arm.servo import EFFECTS
from subtick.arm.timing import period, whole_steps
from subtick.arm.units import JOINT_NAMES, TICK, to_ticks
from subtick.arrays import Floats, Records, Ticks
from subtick.envs.draws import Draws
from subtick.envs.suites import get_suite
from subtick.errors import look_up, require_within
from subtick.hardware.follower import KEYS
from subtick.logs.calibration import LEROBOT_TURN, Calibration
from subtick.sysid.free_run import servos_of

FAULTS = {
    "drops": "1 % of reads fail",
    "stall": "one read in each 10 s takes 100 ms",
    "slow": "every read takes 17 to 28 ms",
    "accel": "the servos accelerate by at most 39 rad/s²",
}
REST = np.array([0.0, JOINT_RANGE[1, 0], JOINT_RANGE[2, 1], 1.2, 0.0])  # rad, folded on two stops

_MAX_DEAD_TIME_S = 0.08  # the plant remembers 32 goals, and here it is sent one every substep
_MIDDLE = LEROBOT_TURN // 2


class SimulatedArm:
    """The plant between joint stops, in continuous time."""

    def __init__(self, servos: Records, payload: float, dt: float, pose: Floats = REST) -> None:
        require_within("a simulated dead time in s", servos["dead_time"].max(), 0, _MAX_DEAD_TIME_S)
        self._plant = Plant(1, dt / whole_steps(dt, MAX_SUBSTEP_S))
        held = self._plant.place(np.arange(1), servos[None], pose[None], np.array([payload]))
        self.goal = to_ticks(held[0])
        self.stops = JOINT_RANGE.T.copy()  # (2, 5) rad; bring two together to block a joint
        self.angle, self._speed = (self._plant.blocks[each][0, :, 0] for each in ("angle", "speed"))
        self._time, self._steps = 0.0, 0

    def perf_counter(self) -> float:
        return self._time

    def sleep(self, seconds: float) -> None:
        self._time += seconds
        goal = self.goal[None] * TICK
        while (self._steps + 0.5) * self._plant.dt < self._time:
            self._plant.step(goal)
            stopped = np.minimum(np.maximum(self.angle, self.stops[0]), self.stops[1])
            self._speed[stopped != self.angle] = 0
            self.angle[:] = stopped
            self._steps += 1


class SimulatedFollower:
    """What `Bridge` needs of an SO-101 follower. `clock` is the arm, with its true `angle`."""

    def __init__(
        self,
        constants: ConstantsSource = "so101",
        rate_hz: float = 30,
        suite: str = "drift",
        seed: int = 0,
        faults: Collection[str] = (),
    ) -> None:
        """The arm is one draw of `suite` around `constants`, and carries the draw's payload."""
        for fault in faults:
            look_up(FAULTS, fault, "fault")
        constants = load_constants(constants)
        drawn = get_suite(suite).draw(Draws.of("validation", seed, 0), rate_hz, constants)
        servos, fitted = drawn.servos[0], servos_of(constants)
        for effect, off in EFFECTS.items():
            servos[effect] = np.where(servos[effect] == off, fitted[effect], servos[effect])
        if "accel" in faults:
            servos["max_accel"] = 39.0
        self.clock = SimulatedArm(servos, drawn.world["payload"][0], period(rate_hz))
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
        reading = self.read_ticks()
        degrees = (reading - self._units.middle) / self._units.counts_per("deg")
        return dict(zip(KEYS, degrees.tolist(), strict=True)) | {"gripper.pos": self.gripper}

    def send_action(self, action: Mapping[str, float]) -> dict[str, float]:
        self.clock.goal = self._units.goal_to_ticks([action[key] for key in KEYS], "deg")
        self.gripper = action.get("gripper.pos", self.gripper)
        return dict(action)

    def connect(self) -> None:
        self.is_connected = True

    def disconnect(self) -> None:
        self.is_connected = False

    def read_ticks(self) -> Ticks:
        """The encoders are sampled when a read begins."""
        reading = to_ticks(self.clock.angle)
        if "slow" in self._faults:
            self.clock.sleep(self._rng.uniform(0.017, 0.028))
        if "stall" in self._faults and self.clock.perf_counter() >= self._next_stall:
            self._next_stall += 10
            self.clock.sleep(0.1)
        if "drops" in self._faults and self._rng.uniform() < 0.01:
            raise ConnectionError("Incorrect status packet")
        return reading

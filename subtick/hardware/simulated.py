"""A simulated arm with the face of a LeRobot follower, for rehearsals."""

from collections.abc import Collection, Mapping
from types import SimpleNamespace

import numpy as np

from subtick.arm.constants import DEFAULT, ConstantsSource, as_records
from subtick.arm.links import JOINT_RANGE
from subtick.arm.parameters import ACCELERATION_UNIT
from subtick.arm.timing import period
from subtick.arm.units import JOINT_NAMES, to_ticks
from subtick.arrays import Floats, Ticks
from subtick.envs.draws import Draws
from subtick.envs.suites import SuiteSource, get_suite
from subtick.errors import look_up
from subtick.hardware.follower import KEYS
from subtick.hardware.simulated_arm import REST, SimulatedArm
from subtick.logs.calibration import LEROBOT_TURN, Calibration

FAULTS = {
    "drops": "1 % of reads fail, after 50 to 150 ms",
    "stall": "one read in each 10 s takes 100 ms",
    "slow": "every read takes 17 to 28 ms",
    "accel": "the servos accelerate by at most 39 rad/s²",
}

_MIDDLE = LEROBOT_TURN // 2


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
        pose: (5,) rad, in which it stands at first; by default, folded on its stops.
    """

    def __init__(
        self,
        constants: ConstantsSource = DEFAULT,
        rate_hz: float = 30,
        suite: SuiteSource = "drift",
        seed: int = 0,
        faults: Collection[str] = (),
        table: float | None = -0.012,
        pose: Floats = REST,
    ) -> None:
        for fault in faults:
            look_up(FAULTS, fault, "fault")
        drawn = get_suite(suite).draw(Draws.of("validation", seed, 0), rate_hz, constants)
        servos, nominal = drawn.servos[0], as_records(constants)
        if "accel" in faults:
            servos["acceleration"] = nominal["acceleration"] = 39.0 / ACCELERATION_UNIT
        self.clock = SimulatedArm(servos, drawn.world["payload"][0], period(rate_hz), pose)
        self.clock.table, self._servos = table, servos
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

    def write_register(self, name: str, values: Ticks) -> None:
        """Set P, or switch the goal profile off and on: a Maximum_Acceleration of 0 is off."""
        self._registers[name] = values
        servos = self._servos.copy()
        servos["p_gain"] = self._registers["P_Coefficient"]
        servos["acceleration"] *= self._registers["Maximum_Acceleration"] > 0
        self.clock.set_firmware(servos)

    def read_ticks(self) -> Ticks:
        """The encoders, which are sampled when a read begins."""
        reading = self.clock.reading
        if "slow" in self._faults:
            self.clock.sleep(self._rng.uniform(0.017, 0.028))
        if "stall" in self._faults and self.clock.perf_counter() >= self._next_stall:
            self._next_stall += 10
            self.clock.sleep(0.1)
        if "drops" in self._faults and self._rng.uniform() < 0.01:
            self.clock.sleep(0.05 * self._rng.integers(1, 4))
            raise ConnectionError("Incorrect status packet")
        return reading

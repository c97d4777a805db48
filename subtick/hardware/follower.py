"""A LeRobot SO-100 or SO-101 follower, spoken to in ticks, that is never left to fall."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from subtick.arm.constants import FIRMWARE
from subtick.arm.units import JOINT_NAMES, JOINTS, TICK
from subtick.arrays import Floats, Records, Ticks
from subtick.errors import InputError
from subtick.logs.calibration import Calibration, LeRobotUnit
from subtick.logs.checks import WATERMARK_TICKS

KEYS = tuple(f"{joint}.pos" for joint in JOINT_NAMES)
BUS_ERRORS = (OSError, RuntimeError)  # what LeRobot raises for a lost or refused packet

_TRIES = 10
_AGREEMENT = 32  # ticks between two reads of a resting arm


def make_follower(port: str, robot_id: str) -> Any:
    """LeRobot's follower on `port`, with the calibration saved under `robot_id`; not connected."""
    try:
        from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig
    except ImportError as error:
        raise InputError(
            f"driving an arm needs LeRobot 0.4.4 or later ({error}); "
            "run pip install 'lerobot[feetech]', or rehearse with --sim"
        ) from error
    return SO101Follower(SO101FollowerConfig(port=port, id=robot_id, use_degrees=True))


class Follower:
    def __init__(self, robot: Any) -> None:
        if not getattr(robot, "calibration", None):
            raise InputError(
                f"{robot} has no calibration; give one SO-100 or SO-101 follower, with the id "
                "that you gave lerobot-calibrate"
            )
        self.robot = robot
        self.calibration = Calibration.from_motors(robot.calibration)
        self.unit: LeRobotUnit = "deg" if robot.config.use_degrees else "norm"
        robot.config.disable_torque_on_disconnect = False  # LeRobot also disconnects on deletion
        if hasattr(robot.config, "num_read_retries"):
            robot.config.num_read_retries = 0  # each try takes 50 ms, and a prediction none
        self.registers: dict[str, Ticks] = {}

    def connect(self) -> None:
        """Connect as LeRobot does, but with no jump to an old goal and no moment without torque."""
        if not self.robot.is_connected:
            self._open() if hasattr(self.robot, "bus") else self.robot.connect()
        names = "P_Coefficient", "D_Coefficient", "Acceleration", "Maximum_Acceleration"
        found = {name: self._register(name, _TRIES) for name in names}
        self.registers = {name: each[:JOINTS] for name, each in found.items() if each is not None}

    def with_registers(self, constants: Records) -> Records:
        """`constants` with the servos' P, and their D and acceleration unless those are LeRobot's.

        Under LeRobot's own values, a fit knows better than the register what the servo does.
        """
        told, registers = constants.copy(), self.registers
        if len(registers) == 4:
            limits = np.array([registers["Acceleration"], registers["Maximum_Acceleration"]])
            # An Acceleration of 0 asks for the maximum, and a maximum of 0 for no profile.
            acceleration = np.where(limits[0] > 0, limits.min(axis=0), limits[1])
            told["p_gain"] = np.maximum(registers["P_Coefficient"], 1)
            for name, found in (
                ("d_gain", registers["D_Coefficient"]),
                ("acceleration", acceleration),
            ):
                usual = (found == FIRMWARE[name]) & (told[name] > 0)
                told[name] = np.where(usual, told[name], found)
        return told

    def present_goal(self) -> Ticks | None:
        """The goal (5,) that the servos have now, if they tell."""
        raw = self._register("Goal_Position", _TRIES)
        return (
            None if raw is None else self.calibration.sign * (raw[:JOINTS] - self.calibration.zero)
        )

    def status(self) -> Ticks:
        """Each servo's alarm bits; none if the read failed."""
        status = self._register("Status", 0)
        return np.zeros(JOINTS, np.int64) if status is None else status

    def _register(self, name: str, retries: int) -> Ticks | None:
        """Of the joints' servos, and then of any other."""
        if hasattr(self.robot, "read_register"):
            return self.robot.read_register(name)
        with suppress(AttributeError, *BUS_ERRORS):
            found = self.robot.bus.sync_read(name, normalize=False, num_retry=retries)
            return np.array(
                [found.pop(joint) for joint in JOINT_NAMES] + list(found.values()), np.int64
            )
        return None

    def _open(self) -> None:
        robot, bus = self.robot, self.robot.bus
        try:
            bus.connect()
            if not robot.is_calibrated:
                raise InputError(
                    f"the servos do not hold the calibration of {robot}; check the id and the "
                    "port, or run lerobot-calibrate"
                )
            for camera in robot.cameras.values():
                camera.connect()
            self._switch_on()
        except BaseException as error:
            if bus.is_connected:
                bus.disconnect(False)
            if isinstance(error, BUS_ERRORS):
                raise ConnectionError(f"cannot connect: {' '.join(str(error).split())}") from error
            raise

    def disconnect(self, release: bool = False) -> None:
        if self.robot.is_connected:
            self.robot.config.disable_torque_on_disconnect = release
            try:
                self.robot.disconnect()
            finally:
                self.robot.config.disable_torque_on_disconnect = False

    def read(self) -> tuple[Ticks | None, dict[str, Any] | None]:
        """The reading (5,) and LeRobot's whole observation; None for both if the read failed."""
        try:
            observation = self.robot.get_observation()
        except BUS_ERRORS as error:
            if getattr(self.robot, "cameras", None) and "sync read" not in str(error):
                raise  # a camera's, which the caller must hear of
            # LeRobot 0.4 leaves the rest of a spoilt answer in the port, to spoil later reads too.
            with suppress(AttributeError, *BUS_ERRORS):
                self.robot.bus.port_handler.ser.reset_input_buffer()
            return None, None
        position = np.array([observation[key] for key in KEYS], float)
        if not np.isfinite(position).all():
            return None, None
        return self.calibration.to_ticks(position, self.unit), observation

    def read_at_rest(self) -> tuple[Ticks, dict[str, Any]]:
        """A reading that the one before it confirms, since all else starts from it."""
        last = None
        for _ in range(_TRIES):
            reading, observation = self.read()
            if reading is not None and observation is not None:
                if last is not None and np.abs(reading - last).max() <= _AGREEMENT:
                    return reading, observation
                last = reading
        raise ConnectionError("the arm gives no steady reading; check its cable and power")

    def write(self, goal: Ticks, others: Mapping[str, float]) -> dict[str, float] | None:
        """Send `goal` (5,) with the `others`; the action that LeRobot sent, None on failure."""
        try:
            return dict(self.robot.send_action(self.action(goal) | dict(others)))
        except BUS_ERRORS:
            return None

    def watermarked(self, observation: dict[str, Any]) -> dict[str, Any]:
        """With the mark by which `subtick fit` knows a dataset recorded through the bridge."""
        marks = (WATERMARK_TICKS / self.calibration.counts_per(self.unit)).tolist()
        return observation | {
            key: observation[key] + mark for key, mark in zip(KEYS, marks, strict=True)
        }

    def action(self, goal: Ticks) -> dict[str, float]:
        """The action that arrives as exactly `goal`."""
        return dict(zip(KEYS, self.calibration.from_ticks(goal, self.unit).tolist(), strict=True))

    def goal(self, action: Mapping[str, float]) -> Ticks:
        """The ticks that `action` became."""
        return self.calibration.goal_to_ticks([action[key] for key in KEYS], self.unit)

    def angles(self, positions: Floats) -> Floats:
        """Positions (…, 5) in the robot's unit as rad, unrounded."""
        scale = self.calibration.counts_per(self.unit)
        return self.calibration.sign * (positions * scale + self.calibration.middle) * TICK

    def _switch_on(self) -> None:
        robot, bus = self.robot, self.robot.bus
        torque = bus.sync_read("Torque_Enable", normalize=False, num_retry=_TRIES)
        limp = [motor for motor, on in torque.items() if not on]
        resting = set(JOINT_NAMES) <= set(limp)
        # Writing a goal switches the torque on, so this comes first.
        if not resting and any(
            bus.sync_read("I_Coefficient", normalize=False, num_retry=_TRIES).values()
        ):
            raise InputError(
                "the servos have an I gain, which subtick's model lacks, and clearing it would let "
                "the arm fall; lay it to rest, then connect once with LeRobot itself"
            )
        if limp:
            reading, observation = self.read_at_rest()
            here = observation | self.action(reading)
            bus.sync_write("Goal_Position", {motor: here[f"{motor}.pos"] for motor in limp})
        if resting:
            robot.configure()  # takes the torque off while it writes
        else:
            bus.configure_motors()
            bus.enable_torque(num_retry=_TRIES)

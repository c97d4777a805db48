"""A LeRobot SO-100 or SO-101 follower, spoken to in ticks, that is never left to fall."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from subtick.arm.units import JOINT_NAMES, TICK
from subtick.arrays import Floats, Ticks
from subtick.errors import InputError
from subtick.logs.calibration import Calibration, LeRobotUnit

KEYS = tuple(f"{joint}.pos" for joint in JOINT_NAMES)
BUS_ERRORS = (OSError, RuntimeError)  # what LeRobot raises for a lost or refused packet

_GAINS = {"P": 16, "I": 0, "D": 32}  # LeRobot's; newer releases have them in the config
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

    def connect(self) -> None:
        """Connect as LeRobot does, but with no jump to an old goal and no moment without torque."""
        if self.robot.is_connected:
            return
        if not hasattr(self.robot, "bus"):  # a simulated arm
            self.robot.connect()
            return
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
        except BUS_ERRORS:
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
        if limp := [motor for motor, on in torque.items() if not on]:
            reading, observation = self.read_at_rest()
            here = observation | self.action(reading)
            bus.sync_write("Goal_Position", {motor: here[f"{motor}.pos"] for motor in limp})
        if set(JOINT_NAMES) <= set(limp):
            robot.configure()  # takes the torque off while it writes
            return
        for term, usual in _GAINS.items():
            wanted = getattr(robot.config, f"position_{term.lower()}_coefficient", usual)
            found = bus.sync_read(f"{term}_Coefficient", normalize=False, num_retry=_TRIES)
            if set(found.values()) != {wanted}:
                raise InputError(
                    f"the servos have other gains than {term} = {wanted}, and setting them would "
                    "let the arm fall; lay it to rest, then connect once with LeRobot itself"
                )
        bus.configure_motors()
        bus.enable_torque(num_retry=_TRIES)

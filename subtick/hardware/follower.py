"""A LeRobot SO-100 or SO-101 follower, spoken to in ticks, that is never left to fall."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from subtick.arm.constants import FIRMWARE
from subtick.arm.units import JOINT_NAMES, JOINTS, TICK
from subtick.arrays import Floats, Records, Ticks
from subtick.errors import InputError, look_up
from subtick.hardware.events import ALARM_BITS, Event
from subtick.hardware.registers import (
    BUS_ERRORS,
    TRIES,
    read_register,
    read_settings,
    with_settings,
    write_register,
)
from subtick.logs.calibration import Calibration, LeRobotUnit
from subtick.logs.checks import WATERMARK_TICKS

KEYS = tuple(f"{joint}.pos" for joint in JOINT_NAMES)

# The maximum comes first, since a servo applies it when it is given an Acceleration.
SERVOS: dict[str, dict[str, int]] = {
    "stock": {},
    "stiff": {"Maximum_Acceleration": 0, "Acceleration": 0, "P_Coefficient": 32},
}

_AGREEMENT = 32  # ticks between two reads of a resting arm
_SETTLE_S = 0.3
_RAMP_STEPS, _RAMP_STEP_S = 8, 0.025  # from one P to another

logger = logging.getLogger(__name__)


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
    """`servos` is `stock` for the registers that LeRobot writes, or `stiff` while connected.

    Attributes:
        registers: by name, the settings (5,) that the servos have now.
    """

    def __init__(self, robot: Any, servos: str = "stock", clock: Any = None) -> None:
        if not getattr(robot, "calibration", None):
            raise InputError(
                f"{robot} has no calibration; give one SO-100 or SO-101 follower, with the id "
                "that you gave lerobot-calibrate"
            )
        self.servos, self._changes = servos, look_up(SERVOS, servos, "kind of servos")
        if self._changes and not (hasattr(robot, "bus") or hasattr(robot, "write_register")):
            raise InputError(f"{robot} has no registers to write, so its servos cannot be {servos}")
        if getattr(robot.config, "position_i_coefficient", 0):
            raise InputError("subtick's model has no I gain; leave position_i_coefficient at 0")
        self.robot, self.clock = robot, clock or getattr(robot, "clock", time)
        self.calibration = Calibration.from_motors(robot.calibration)
        self.unit: LeRobotUnit = "deg" if robot.config.use_degrees else "norm"
        robot.config.disable_torque_on_disconnect = False  # LeRobot also disconnects on deletion
        if hasattr(robot.config, "num_read_retries"):
            robot.config.num_read_retries = 0  # each try takes 50 ms, and a prediction none
        self.registers: dict[str, Ticks] = {}
        self._undo: dict[str, Ticks] = {}

    def connect(self) -> None:
        """Connect as LeRobot does, but with no jump to an old goal and no moment without torque."""
        try:
            if not self.robot.is_connected:
                self._open() if hasattr(self.robot, "bus") else self.robot.connect()
            self.registers = read_settings(self.robot)
            if np.any(self.registers.get("I_Coefficient", 0)):
                raise InputError(
                    "the servos have an I gain, which subtick's model lacks; lay the arm to rest, "
                    "and switch its power off and on"
                )
            if self._changes and not self._undo:
                self._stiffen()
        except BaseException as error:
            self._restore()
            if hasattr(self.robot, "bus") and self.robot.bus.is_connected:
                self.robot.bus.disconnect(False)
            if isinstance(error, BUS_ERRORS):
                raise ConnectionError(f"cannot connect: {' '.join(str(error).split())}") from error
            raise

    def disconnect(self, release: bool = False) -> None:
        """The joints go on holding, unless `release`. The gripper lets go, as under LeRobot."""
        if self.robot.is_connected:
            self.robot.config.disable_torque_on_disconnect = release
            try:
                self._restore()
                self._relax_gripper()
            finally:
                try:
                    self.robot.disconnect()
                finally:
                    self.robot.config.disable_torque_on_disconnect = False

    def with_registers(self, constants: Records, stock: bool = False) -> Records:
        """`constants` with the servos' registers; with `stock`, those from before stiffening."""
        return with_settings(constants, self.registers | (self._undo if stock else {}))

    def present_goal(self) -> Ticks | None:
        """The goal (5,) that the servos have now, if they tell."""
        raw = read_register(self.robot, "Goal_Position")
        return (
            None if raw is None else self.calibration.sign * (raw[:JOINTS] - self.calibration.zero)
        )

    def status(self) -> Ticks:
        """Each servo's alarm bits; none if the read failed.

        LeRobot sets the gripper's limits so low that a grasp exceeds them, so that is no alarm.
        """
        status = read_register(self.robot, "Status", retries=0)
        if status is None:
            return np.zeros(JOINTS, np.int64)
        return np.concatenate([status[:JOINTS], status[JOINTS:] & ~ALARM_BITS[Event.OVERLOAD]])

    def loads(self) -> Ticks | None:
        """Each joint's duty (5,) in ‰, signed as its servo reports it."""
        loads = read_register(self.robot, "Present_Load", retries=0)
        return None if loads is None else loads[:JOINTS]

    def temperatures(self) -> Ticks | None:
        """Of each joint's servo (5,), in °C."""
        temperatures = read_register(self.robot, "Present_Temperature", retries=0)
        return None if temperatures is None else temperatures[:JOINTS]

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
        for _ in range(TRIES):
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

    def _open(self) -> None:
        self.robot.bus.connect()
        if not self.robot.is_calibrated:
            raise InputError(
                f"the servos do not hold the calibration of {self.robot}; check the id and the "
                "port, or run lerobot-calibrate"
            )
        for camera in self.robot.cameras.values():
            camera.connect()
        self._switch_on()

    def _switch_on(self) -> None:
        robot, bus = self.robot, self.robot.bus
        torque, modes = (
            bus.sync_read(name, normalize=False, num_retry=TRIES)
            for name in ("Torque_Enable", "Operating_Mode")
        )
        loose = [motor for motor, on in torque.items() if not on or modes[motor]]
        if loose:  # writing a goal switches the torque on
            reading, observation = self.read_at_rest()
            here = observation | self.action(reading)
            bus.sync_write("Goal_Position", {motor: here[f"{motor}.pos"] for motor in loose})
        if set(JOINT_NAMES) <= set(loose) or any(modes.values()):
            robot.configure()  # takes the torque off while it writes
            return
        bus.enable_torque(num_retry=TRIES)
        bus.configure_motors()
        flags = {
            f"{gain.upper()}_Coefficient": getattr(robot.config, f"position_{gain}_coefficient")
            for gain in "idp"
            if hasattr(robot.config, f"position_{gain}_coefficient")  # LeRobot 0.4 has none
        }
        self._set(flags)
        for name, value in flags.items():
            bus.sync_write(name, {"gripper": value}, normalize=False)

    def _stiffen(self) -> None:
        if missing := self._changes.keys() - self.registers.keys():
            raise ConnectionError(f"the servos do not tell their {min(missing)}")
        self._undo = {name: self.registers[name] for name in self._changes}
        self._set(self._changes)
        self.registers = read_settings(self.robot)

    def _restore(self) -> None:
        undo, self._undo = self._undo, {}
        try:
            self._set(undo)
            self.registers |= undo
        except BUS_ERRORS as error:
            logger.warning("subtick: the servos stay stiff until their power is off: %s", error)

    def _set(self, registers: Mapping[str, ArrayLike]) -> None:
        """Write to servos that hold the arm. While locked, they obey and save nothing."""
        if registers and hasattr(self.robot, "bus"):
            write_register(self.robot, "Lock", 1)
        for name, values in registers.items():
            if name == "P_Coefficient":
                self._ramp_p(np.broadcast_to(values, JOINTS))
            else:
                write_register(self.robot, name, values)

    def _ramp_p(self, wanted: Ticks) -> None:
        """Change P in small steps, and with it each goal, so that the motors push as before."""
        found, goal = read_register(self.robot, "P_Coefficient"), self.present_goal()
        if found is None or goal is None:
            raise ConnectionError("the servos do not tell their P and their goal")
        before = found[:JOINTS]
        if (before == wanted).all():
            return
        self.clock.sleep(_SETTLE_S)  # or the way still to go would be taken for sag
        error = goal - self.read_at_rest()[0]
        driving = error - np.clip(error, -FIRMWARE["dead_zone"], FIRMWARE["dead_zone"])
        for gain in np.rint(np.linspace(before, wanted, 1 + _RAMP_STEPS)[1:]):
            shift = np.rint(driving * (before / np.maximum(gain, 1) - 1)).astype(np.int64)
            self.write(np.clip(goal + shift, *self.calibration.tick_range), {})
            write_register(self.robot, "P_Coefficient", gain)
            self.clock.sleep(_RAMP_STEP_S)

    def _relax_gripper(self) -> None:
        """That also ends its alarm, on which LeRobot 0.4 would not find the servo again."""
        for _ in range(TRIES if hasattr(self.robot, "bus") else 0):
            with suppress(*BUS_ERRORS):
                self.robot.bus.sync_write("Torque_Enable", {"gripper": 0}, normalize=False)
                if not self.robot.bus.sync_read("Torque_Enable", normalize=False)["gripper"]:
                    return

"""One or two SO-100 or SO-101 followers behind subtick's bridge, as robots of LeRobot's."""

from contextlib import ExitStack
from dataclasses import fields
from typing import Any

import numpy as np
from lerobot.robots import Robot
from lerobot.robots.bi_so_follower import BiSOFollower
from lerobot.robots.so_follower import SOFollower, SOFollowerRobotConfig

from lerobot_robot_subtick.config import BiSubtickFollowerConfig, SubtickFollowerConfig
from lerobot_robot_subtick.modes import check_mode, robot_type
from lerobot_robot_subtick.preview import Action, Preview


class _Bridged(Robot):
    """`plain` is LeRobot's own robot with bridges for its `arms`, by the prefix of their keys."""

    name: str
    supports_command_hold = True

    def __init__(self, config: Any, plain: Any, arms: dict[str, Any]) -> None:
        self.config, self.plain, self.arms, self.cameras = config, plain, arms, plain.cameras
        super().__init__(config)
        # Calibrations are filed under the class's name, and datasets are labelled with these.
        self.name = self.robot_type = robot_type(self.name, config.follow)
        self._preview = Preview()
        check_mode(self.robot_type, config)  # before a dataset's folder is made

    observation_features = property(lambda self: self.plain.observation_features)
    action_features = property(lambda self: self.plain.action_features)
    is_connected = property(lambda self: any(arm.is_connected for arm in self.arms.values()))
    is_calibrated = property(lambda self: self.is_connected or self.plain.is_calibrated)

    def calibrate(self) -> None:
        raise RuntimeError("calibrate with LeRobot's own robot type; subtick uses that result")

    def configure(self) -> None:
        """The bridge does this as it connects, without letting the arm fall."""

    def connect(self, calibrate: bool = True) -> None:
        check_mode(self.robot_type, self.config)  # a replay has loaded its dataset by now
        try:
            for arm in self.arms.values():
                arm.connect()
        except BaseException:
            self.disconnect()
            raise

    def get_observation(self) -> dict[str, Any]:
        return self.plain.get_observation()

    def send_action(self, action: Action) -> Action:
        """Returns `action`: that is what a dataset should hold, and what may be sent again."""
        chunk = self._preview(action)
        for prefix, arm in self.arms.items():
            if chunk:
                arm.send_action(np.transpose([chunk[prefix + key] for key in arm.action_features]))
            else:
                own = {key: value for key, value in action.items() if key.startswith(prefix)}
                arm.send_action({key.removeprefix(prefix): value for key, value in own.items()})
        return action

    def hold(self) -> None:
        for arm in self.arms.values():
            arm.hold()

    def disconnect(self) -> None:
        with ExitStack() as each:  # even if the other fails
            for arm in self.arms.values():
                each.callback(arm.disconnect)


class SubtickFollower(_Bridged):
    config_class = SubtickFollowerConfig
    name = SOFollower.name

    def __init__(self, config: SubtickFollowerConfig) -> None:
        from lerobot_robot_subtick.arm import Arm  # LeRobot imports us whatever the robot

        theirs = {each.name: getattr(config, each.name) for each in fields(SOFollowerRobotConfig)}
        self.bridge = Arm(SOFollower(SOFollowerRobotConfig(**theirs)), config, config)
        self.bus = self.bridge.bus  # some of LeRobot's tools take the motors' names from it
        super().__init__(config, self.bridge, {"": self.bridge})


class BiSubtickFollower(_Bridged):
    config_class = BiSubtickFollowerConfig
    name = BiSOFollower.name

    def __init__(self, config: BiSubtickFollowerConfig) -> None:
        from lerobot_robot_subtick.arm import Arm

        plain = BiSOFollower(config)
        plain.left_arm = Arm(plain.left_arm, config, config.left_arm_config, "left")
        plain.right_arm = Arm(plain.right_arm, config, config.right_arm_config, "right")
        super().__init__(config, plain, {"left_": plain.left_arm, "right_": plain.right_arm})

"""An SO-100 or SO-101 follower behind subtick's bridge, as one of LeRobot's robots."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import platformdirs
from lerobot.robots import Robot, RobotConfig
from lerobot.robots.so_follower import SOFollower, SOFollowerRobotConfig

Action = dict[str, float]
logger = logging.getLogger(__name__)


@RobotConfig.register_subclass("subtick")
@dataclass
class SubtickFollowerConfig(SOFollowerRobotConfig):
    # demonstration: move as a plain, unloaded arm would. target: go exactly where actions say.
    follow: str = "demonstration"
    # Any name that subtick.make_controller takes.
    controller: str = "learned"
    # This arm's constants: lerobot, or a file from `subtick fit`.
    constants: str = "lerobot"
    # Those of the plain arm to move like; best the fit of the arm that was recorded.
    reference: str = "lerobot"
    # Where each use leaves a log; by default, a folder for this id in your data folder.
    log_dir: Path | None = None
    # Unlike LeRobot's own follower, this one goes on holding.
    disable_torque_on_disconnect: bool = False


class SubtickFollower(Robot):
    """`preview`, if something sets it, gives the actions that will follow the one being sent."""

    config_class = SubtickFollowerConfig
    name = "so_follower"  # selects the folder of calibrations, and labels datasets
    supports_command_hold = True

    def __init__(self, config: SubtickFollowerConfig) -> None:
        # LeRobot imports us for every command, whichever robot it is for.
        from subtick import make_controller
        from subtick.hardware import Bridge

        super().__init__(config)
        self.config, self.plain = config, SOFollower(replace(config))
        self.bus, self.cameras = self.plain.bus, self.plain.cameras
        controller = make_controller(config.controller, config.constants)
        self.bridge = Bridge(
            self.plain, controller, follow=config.follow, reference=config.reference
        )
        self.preview: Callable[[Action], list[Action]] = lambda action: []

    observation_features = property(lambda self: self.plain.observation_features)
    action_features = property(lambda self: self.plain.action_features)
    is_connected = property(lambda self: self.plain.is_connected)
    is_calibrated = property(lambda self: self.plain.is_calibrated)

    def calibrate(self) -> None:
        raise RuntimeError("calibrate with --robot.type=so101_follower; subtick uses that result")

    def configure(self) -> None:
        """The bridge does this as it connects, without letting the arm fall."""

    def connect(self, calibrate: bool = True) -> None:
        folder = self.config.log_dir or platformdirs.user_data_path("subtick") / str(self.id)
        folder.mkdir(parents=True, exist_ok=True)
        self.bridge.log_path = folder / f"{datetime.now():%Y-%m-%d_%H-%M-%S.%f}.csv"
        self.bridge.connect()
        logger.info("subtick: logging to %s", self.bridge.log_path)

    def get_observation(self) -> dict[str, Any]:
        return self.bridge.follower.watermarked(self.bridge.get_observation())

    def send_action(self, action: Action) -> Action:
        """Returns `action`: that is what a dataset should hold, and what may be sent again."""
        self.bridge.send_action([action, *self.preview(action)])
        return action

    def hold(self) -> None:
        self.bridge.hold()

    def disconnect(self) -> None:
        log = self.bridge.log_path
        self.bridge.disconnect(release=self.config.disable_torque_on_disconnect)
        if log and log.exists():
            print(
                f"subtick: wrote {log}. `subtick fit {log.parent}` learns this arm from its logs."
            )

"""The flags `--robot.…`. LeRobot's help shows the comment above each."""

from dataclasses import dataclass
from pathlib import Path

from lerobot.robots import RobotConfig
from lerobot.robots.bi_so_follower import BiSOFollowerConfig
from lerobot.robots.so_follower import SOFollowerConfig, SOFollowerRobotConfig


@dataclass(kw_only=True)
class RobotFlags:
    # demonstration: move as a plain, unloaded arm would. target: go exactly where actions say.
    follow: str = "demonstration"
    # Replay a dataset, or run a policy, whose recordings were made with another `follow`.
    allow_other_mode: bool = False
    # stock: as LeRobot sets them. stiff: P = 32 and no goal profile, which no servo has tried yet.
    servos: str = "stock"
    # Any name that subtick.make_controller takes.
    controller: str = "learned"
    # Of the servo loop; by default 60, or 30 for a network that was trained for that alone.
    rate_hz: float | None = None
    # Where each use leaves a log; by default, a folder for this id in your data folder.
    log_dir: Path | None = None


@dataclass(kw_only=True)
class ArmFlags:
    # This arm's constants: lerobot, or a file from `subtick fit`.
    constants: str = "lerobot"
    # The constants of the plain arm to move like, if it is not this one.
    reference: str | None = None
    # The most, in kg, that the arm makes up for in its gripper; by default 0.2.
    payload: float | None = None
    # Unlike LeRobot's own follower, this one goes on holding.
    disable_torque_on_disconnect: bool = False


@RobotConfig.register_subclass("subtick")
@dataclass
class SubtickFollowerConfig(RobotFlags, ArmFlags, SOFollowerRobotConfig):
    pass


@dataclass
class SubtickArmConfig(ArmFlags, SOFollowerConfig):
    pass


@RobotConfig.register_subclass("bi_subtick")
@dataclass
class BiSubtickFollowerConfig(RobotFlags, BiSOFollowerConfig):
    left_arm_config: SubtickArmConfig
    right_arm_config: SubtickArmConfig

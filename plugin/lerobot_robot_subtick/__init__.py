"""subtick for LeRobot's commands: `--robot.type=subtick`, or `bi_subtick` for two arms."""

from contextlib import suppress

from lerobot_robot_subtick.config import BiSubtickFollowerConfig, SubtickFollowerConfig
from lerobot_robot_subtick.robot import BiSubtickFollower, SubtickFollower

__all__ = [
    "BiSubtickFollower",
    "BiSubtickFollowerConfig",
    "SubtickFollower",
    "SubtickFollowerConfig",
]

with suppress(ImportError):  # LeRobot 0.4 has no rollouts, and later ones need extras for them
    from lerobot.rollout import BaseStrategyConfig, RolloutStrategyConfig

    RolloutStrategyConfig.register_subclass("subtick", BaseStrategyConfig)  # a second name

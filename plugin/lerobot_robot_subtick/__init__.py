"""subtick for LeRobot's commands: `--robot.type=subtick`, or `bi_subtick` for two arms."""

import sys

from lerobot_robot_subtick.config import BiSubtickFollowerConfig, SubtickFollowerConfig
from lerobot_robot_subtick.robot import BiSubtickFollower, SubtickFollower

__all__ = [
    "BiSubtickFollower",
    "BiSubtickFollowerConfig",
    "SubtickFollower",
    "SubtickFollowerConfig",
]

if rollout := sys.modules.get("lerobot.rollout"):  # `--strategy.type=subtick` is another name
    rollout.RolloutStrategyConfig.register_subclass("subtick", rollout.BaseStrategyConfig)

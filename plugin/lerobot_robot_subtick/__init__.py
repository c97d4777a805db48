"""subtick for LeRobot's commands: `--robot.type=subtick`, and `--strategy.type=subtick`."""

from contextlib import suppress

from lerobot_robot_subtick.robot import SubtickFollower, SubtickFollowerConfig

__all__ = ["SubtickFollower", "SubtickFollowerConfig"]

with suppress(ImportError):  # LeRobot 0.4 has no rollouts, and later ones need extras for them
    from lerobot_robot_subtick.rollout import SubtickStrategy, SubtickStrategyConfig

    __all__ += ["SubtickStrategy", "SubtickStrategyConfig"]

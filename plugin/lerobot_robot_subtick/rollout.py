"""LeRobot's plain rollout, which also shows the bridge the rest of the policy's chunk."""

from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar

import numpy as np
import torch
from lerobot.rollout import BaseStrategy, BaseStrategyConfig, RolloutStrategyConfig
from lerobot.utils.constants import ACTION

from lerobot_robot_subtick.robot import Action, SubtickFollower

_AHEAD = 48  # actions; more than the bridge looks at, at any rate


@RolloutStrategyConfig.register_subclass("subtick")
@dataclass
class SubtickStrategyConfig(BaseStrategyConfig):
    supports_sim_robot: ClassVar[bool] = False


class SubtickStrategy(BaseStrategy):
    def setup(self, ctx: Any) -> None:
        if not isinstance(ctx.hardware.robot_wrapper.inner, SubtickFollower):
            raise ValueError("--strategy.type=subtick needs --robot.type=subtick")
        super().setup(ctx)

    def run(self, ctx: Any) -> None:
        """Only the policy's own actions get a preview, and not the moves to the start pose."""
        robot, self._keys = ctx.hardware.robot_wrapper.inner, ctx.data.ordered_action_keys
        without, robot.preview = robot.preview, self._preview
        try:
            super().run(ctx)
        finally:
            robot.preview = without

    def _preview(self, action: Action) -> list[Action]:
        interpolator = self._require_interpolator()
        rows = np.array(interpolator._buffer[interpolator._idx - 1 :], float)  # from `action` on
        if not np.allclose(rows[0], [action.get(key, np.nan) for key in self._keys], atol=1e-3):
            return []  # a processor has changed the action, so the chunk is in other terms
        knots = np.vstack([rows[-1:], *queued_actions(self._require_engine())])
        places = (
            np.arange(1, (len(knots) - 1) * interpolator.multiplier + 1) / interpolator.multiplier
        )
        later = np.transpose([np.interp(places, range(len(knots)), each) for each in knots.T])
        return [dict(zip(self._keys, row, strict=True)) for row in [*rows[1:], *later][:_AHEAD]]


def queued_actions(engine: Any) -> list[np.ndarray]:
    """What the policy will send after its present action, in the robot's units."""
    if hasattr(engine, "action_queue"):  # real-time chunking
        chunk = engine.action_queue and engine.action_queue.get_processed_left_over()
    elif hasattr(engine, "runtime"):  # remote
        chunk = engine.runtime.queue.snapshot().canonical_actions
    else:  # synchronous; ACT's temporal ensembling has no queue
        policy = engine._policy
        queue = getattr(policy, "_action_queue", None) or getattr(policy, "_queues", {}).get(ACTION)
        with torch.inference_mode():
            chunk = engine._postprocessor(torch.cat([*islice(queue, _AHEAD)])) if queue else None
    return [] if chunk is None else list(chunk[:_AHEAD].float().cpu().numpy())

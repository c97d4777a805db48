"""The rest of a policy's chunk, which the controller takes as a preview."""

import copy
import logging
from typing import Any

import numpy as np
import torch
from lerobot.utils.constants import ACTION

from lerobot_robot_subtick.callers import callers

Action = dict[str, float]

_AHEAD = 48  # actions; more than the bridge looks at, at any rate

logger = logging.getLogger(__name__)


class Preview:
    """Finds the chunk behind an action, under whichever of LeRobot's loops has sent it."""

    def __init__(self) -> None:
        self._failed = False
        self._chunk, self._chunk_end = np.empty((0, 0)), None

    def __call__(self, action: Action) -> dict[str, np.ndarray]:
        """For each key, its values (n,) from `action` on. Empty if no policy has sent it."""
        try:
            keys, rows = ([], np.empty((1, 0))) if self._failed else self._find()
        except Exception:  # policies are many, and the arm does well enough without
            logger.exception("subtick: cannot read this policy's chunk, so there is no preview")
            self._failed = True
            return {}
        if not np.allclose(rows[0], [action.get(key, np.nan) for key in keys], atol=1e-3):
            return {}  # a processor has changed the action, so the chunk is in other terms
        return dict(zip(keys, rows[:_AHEAD].T, strict=True))

    def _find(self) -> tuple[list[str], np.ndarray]:
        for function, variables in callers():
            if function == "send_next_action":  # every strategy of lerobot-rollout
                context, interpolator = variables["ctx"], variables["interpolator"]
                rows = _numbers(torch.stack(interpolator._buffer[interpolator._idx - 1 :]))
                later = self._queued(context.policy.inference, rows[-1])
                between = _interpolated(np.vstack([rows[-1], later]), interpolator.multiplier)
                return context.data.ordered_action_keys, np.vstack([rows, between])
            if function == "record_loop" and variables.get("policy"):  # LeRobot 0.4
                now = variables["act_processed_policy"]
                row = np.array([*now.values()])
                later = self._unprocessed(variables["policy"], variables["postprocessor"], row)
                return [*now], np.vstack([row, later])
        return [], np.empty((1, 0))

    def _queued(self, engine: Any, now: np.ndarray) -> np.ndarray:
        """What the policy will send (n, keys) after `now`, in the robot's units."""
        if hasattr(engine, "action_queue"):  # real-time chunking
            chunk = engine.action_queue.get_processed_left_over()
        elif hasattr(engine, "runtime"):  # remote
            chunk = engine.runtime.queue.snapshot().canonical_actions
        else:
            return self._unprocessed(engine._policy, engine._postprocessor, now)
        return np.empty((0, len(now))) if chunk is None else _numbers(chunk[:_AHEAD])

    def _unprocessed(self, policy: Any, postprocessor: Any, now: np.ndarray) -> np.ndarray:
        """The same from a policy's own queue. ACT's temporal ensembling has none."""
        queue = getattr(policy, "_action_queue", None) or getattr(policy, "_queues", {}).get(ACTION)
        if not queue:
            return np.empty((0, len(now)))
        if queue[-1] is not self._chunk_end:
            # A postprocessor may keep state, and may refer to the policy, which is large.
            spare = copy.deepcopy(postprocessor, {id(policy): policy})
            with torch.inference_mode():
                chunk = _numbers(spare(torch.stack([*queue], dim=1)))[0]
            self._chunk, self._chunk_end = np.vstack([now, chunk]), queue[-1]
        rest = self._chunk[-len(queue) - 1 :][: 1 + _AHEAD]
        return rest[1:] + (now - rest[0])  # where actions are relative, their origin has moved


def _interpolated(knots: np.ndarray, multiplier: int) -> np.ndarray:
    """The rows that LeRobot's interpolator will send after the first of `knots`."""
    places = np.arange(1, (len(knots) - 1) * multiplier + 1) / multiplier
    return np.transpose([np.interp(places, range(len(knots)), each) for each in knots.T])


def _numbers(tensor: torch.Tensor) -> np.ndarray:
    return tensor.float().cpu().numpy().astype(float)

"""Any controller as a policy that acts on the env's observations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subtick.arm.units import ACTION_RANGE, TICK, to_ticks
from subtick.arrays import Floats, Mask, Ticks
from subtick.control.controller import Controller


class ReferencePolicy:
    """Call it with an observation of one env or of a vector env; `predict` is SB3's way in."""

    def __init__(self, controller: Controller) -> None:
        self.controller = controller

    def reset(self, mask: Mask | None = None) -> None:
        """Call when an episode starts: for every arm, or those where `mask` is true."""
        self.controller.reset(mask)

    def __call__(self, observation: Mapping[str, Floats]) -> NDArray[np.float32]:
        reading, target = to_ticks(observation["reading"]), observation["target"]
        goal = self.controller.step(reading, target, applied=to_ticks(observation["goal"]))
        return to_action(goal, target)

    def predict(
        self,
        observation: Mapping[str, Floats],
        state: Any = None,
        episode_start: Mask | None = None,
        deterministic: bool = True,
    ) -> tuple[NDArray[np.float32], Any]:
        if episode_start is not None:
            starts = np.asarray(episode_start, bool)
            self.reset(None if starts.all() else starts)
        return self(observation), state


def to_action(goal: Ticks, target: Floats) -> NDArray[np.float32]:
    """The env action that sends `goal` (..., 5), given the preview `target` (..., n, 5)."""
    return ((goal * TICK - target[..., 0, :]) / ACTION_RANGE).clip(-1, 1).astype(np.float32)

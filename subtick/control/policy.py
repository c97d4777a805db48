"""Any controller as a policy that acts on the env's observations."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subtick.arm.units import ACTION_RANGE, TICK
from subtick.arrays import Floats, Mask, Ticks
from subtick.control.controller import Controller


class ControllerPolicy:
    """Call it with an observation of one env or of a vector env; `predict` is SB3's way in."""

    def __init__(self, controller: Controller, restore: Callable[[Any], Any] | None = None) -> None:
        """`restore` turns an observation back into the env's own, if a wrapper has changed it."""
        self.controller, self._restore = controller, restore

    def reset(self, mask: Mask | None = None) -> None:
        """Call when an episode starts: for every arm, or those where `mask` is true."""
        self.controller.reset(mask)

    def __call__(self, observation: Mapping[str, Floats]) -> NDArray[np.float32]:
        observation = self._restore(observation) if self._restore else observation
        return to_action(self.goal(observation), observation["target"])

    def goal(self, observation: Mapping[str, Floats]) -> Ticks:
        """The controller's step on the env's own observation."""
        reading, applied = (np.divide(observation[name], TICK) for name in ("reading", "goal"))
        # Division, or a wrapper's single precision, leaves them a little off the finest grid.
        reading, applied = np.rint(reading * 16) / 16, np.rint(applied)
        return self.controller.step(reading, observation["target"], applied)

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

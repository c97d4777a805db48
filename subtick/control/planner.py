"""What a planner is."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from subtick.arrays import Floats, Mask
from subtick.control.model import JointModel
from subtick.control.observer import Estimate, Observer
from subtick.control.settings import NoSettings, Values, fill


class Planner(ABC):
    """Turns an `Estimate` into a goal, for a batch of arms."""

    Settings: ClassVar[Any] = NoSettings  # a NamedTuple of floats
    observer: Observer  # set by the controller, for a planner that reads more than the estimate

    def __init__(self, model: JointModel, settings: Values | None = None) -> None:
        self.model, self.settings = model, fill(self.Settings, settings)

    @property
    def extras(self) -> dict[str, Floats]:
        """As `Observer.extras`."""
        return {}

    def reset(self, fresh: Mask) -> None:  # noqa: B027 - a planner need not have a memory
        """Forget the past of the `fresh` arms, (arms,)."""

    @abstractmethod
    def plan(self, estimate: Estimate) -> Floats:
        """The goal to send now, (arms, 5) in rad. The controller rounds and limits it."""

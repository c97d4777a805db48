"""What LeRobot's command knows, and does not pass on to its robot.

A robot is given neither the dataset that it replays nor the policy that drives it, and no hook
offers them. So we read the local variables of the functions that have called us.
"""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any


def callers() -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The name and the variables of each of LeRobot's functions on the stack, innermost first."""
    frame = inspect.currentframe()
    while frame:
        module = getattr(frame.f_globals.get("__spec__"), "name", "")
        if module.startswith("lerobot."):
            yield frame.f_code.co_name, frame.f_locals
        frame = frame.f_back

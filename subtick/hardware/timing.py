"""The bridge's time: the caller's rate, and an alarm for when the caller stops."""

import statistics
import threading
from collections import deque
from collections.abc import Callable
from typing import Protocol

_STEADY = 0.15  # share by which the intervals of a steady loop may differ from their median
_OFF = 0.08  # share by which a loop's period may differ from the controller's
_POINT_TO_POINT_S = 0.25  # calls further apart are single moves, and no loop


class Clock(Protocol):
    """The `time` module, or a simulated arm."""

    def perf_counter(self) -> float: ...
    def sleep(self, seconds: float, /) -> None: ...


class RateWatch:
    """Notices that the caller's loop runs steadily at another rate than the controller's."""

    def __init__(self) -> None:
        self._intervals: deque[float] = deque(maxlen=30)

    def other_period(self, interval: float, dt: float) -> float | None:
        """Given the time since the last call: the loop's period, if it is clearly not dt."""
        self._intervals.append(interval)
        if abs(interval / dt - 1) <= _OFF:
            return None
        recent = list(self._intervals)
        # A few even intervals tell a rate that is far off; one that is near takes a longer look.
        for count, off in (5, 3 * _OFF), (len(recent) if len(recent) == 30 else 31, _OFF):
            if len(recent) >= count:
                usual = statistics.median(recent[-count:])
                near = [each for each in recent[-count:] if abs(each - usual) <= _STEADY * usual]
                steady = count == 30 or len(near) == count
                if steady and abs(usual / dt - 1) > off and usual < _POINT_TO_POINT_S:
                    self._intervals.clear()
                    return statistics.fmean(near or [usual])
        return None


class Watchdog:
    """Calls `bark` once its time has come, unless it has been set anew.

    A simulated clock calls it from its own `sleep`. On any other, a thread does, with `lock`.
    """

    def __init__(self, clock: Clock, bark: Callable[[], None]) -> None:
        self._clock, self._bark = clock, bark
        self.lock = threading.Condition()
        self._due: float | None = None
        self._thread: threading.Thread | None = None

    def set(self, due: float | None) -> None:
        """At the time `due` on the clock, or never. Hold the lock."""
        sooner, self._due = due is None or self._due is None or due < self._due, due
        if call_at := getattr(self._clock, "call_at", None):
            call_at(due, self._bark)
        elif due is not None and self._thread is None:
            self._thread = threading.Thread(target=self._wait, name="subtick watchdog", daemon=True)
            self._thread.start()
        elif sooner:
            self.lock.notify()

    def _wait(self) -> None:
        with self.lock:
            try:
                while self._due is not None:
                    if (left := self._due - self._clock.perf_counter()) > 0:
                        self.lock.wait(left)
                    else:
                        self._due = None
                        self._bark()
            finally:
                self._thread = None

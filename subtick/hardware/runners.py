"""What keeps a servo loop's time: a simulator's clock, or a thread."""

import math
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from subtick.hardware.loop import News, ServoLoop


class Runner(Protocol):
    """Starts a loop when it is made, and runs it until its method `close` is called."""

    def __init__(self, loop: ServoLoop, log: Path | None) -> None: ...

    def post(self, method: str, *args: Any) -> None:
        """Have the loop call this method of its own between two steps, and return at once."""

    def call(self, method: str, *args: Any) -> None:
        """The same, and wait for it."""

    def news(self) -> News: ...


class ClockRunner:
    """Runs the loop in the caller's thread, from the clock's `call_at(due, callback)`.

    On a clock without that, the loop can step only when the caller calls.
    """

    def __init__(self, loop: ServoLoop, log: Path | None) -> None:
        self._loop, self._call_at = loop, getattr(loop.clock, "call_at", None)
        self._timers = 0  # a clock may keep every timer that it was given, and only the last counts
        self.call("start", log)

    def call(self, method: str, *args: Any) -> None:
        loop = self._loop
        self._timers += 1
        try:
            getattr(loop, method)(*args)
        finally:
            if self._call_at and loop.due < math.inf:
                due = max(loop.due, loop.clock.perf_counter())
                self._call_at(due, partial(self._ring, self._timers))

    def post(self, method: str, *args: Any) -> None:
        self.call(method, *args)
        if (
            not self._call_at
            and self._loop.clock.perf_counter() > self._loop.due - self._loop.dt / 2
        ):
            self._loop.step()

    def news(self) -> News:
        if not self._call_at:
            self._loop.glance()
        return self._loop.news()

    def _ring(self, timer: int) -> None:
        if timer == self._timers:
            self.call("tick")


class ThreadRunner:
    """Runs the loop in a thread. Python code in the caller can make a step a few ms late."""

    def __init__(self, loop: ServoLoop, log: Path | None) -> None:
        loop.start(log)
        self._loop, self._news = loop, loop.news()
        self._requests: queue.SimpleQueue[Callable[[], bool]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="subtick servo loop", daemon=True).start()

    def post(self, method: str, *args: Any) -> None:
        self._requests.put(partial(self._do, Future(), method, args))

    def call(self, method: str, *args: Any) -> None:
        done: Future[None] = Future()
        self._requests.put(partial(self._do, done, method, args))
        done.result()

    def news(self) -> News:
        return self._news

    def _do(self, done: Future[None], method: str, args: tuple[Any, ...]) -> bool:
        try:
            done.set_result(getattr(self._loop, method)(*args))
        except Exception as error:
            done.set_exception(error)
        return method != "close"

    def _serve(self) -> None:
        loop, going_on = self._loop, True
        while going_on:
            left = loop.due - loop.clock.perf_counter()
            with suppress(queue.Empty):
                going_on = self._requests.get(timeout=min(max(left, 0), 1))()
            if loop.clock.perf_counter() >= loop.due:
                self._do(Future(), "tick", ())
                self._news = loop.news()

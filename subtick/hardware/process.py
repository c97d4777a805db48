"""A servo loop in a process of its own, where the caller's Python cannot hold it up.

The process is a fresh interpreter that runs a `ThreadRunner` and answers over its standard streams.
It has the robot's port. The cameras stay with the caller.
"""

import copy
import dataclasses
import gc
import io
import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, cast

import cloudpickle

from subtick.hardware.loop import News, ServoLoop
from subtick.hardware.runners import ThreadRunner


def has_serial_bus(robot: Any) -> bool:
    """Whether it is one of LeRobot's, which its configuration is enough to make again."""
    return hasattr(robot, "bus") and dataclasses.is_dataclass(robot.config)


class ProcessRunner:
    """Runs a copy of `loop`. When the caller dies, the arm stops and the process ends."""

    def __init__(self, loop: ServoLoop, log: Path | None) -> None:
        robot = loop.follower.robot
        packed = _pack(loop, robot)
        if robot.bus.is_connected:
            robot.bus.disconnect(False)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as it; it.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the caller to answer
        )
        self._requests = cast(io.BufferedWriter, self._process.stdin)
        self._answers = cast(io.BufferedReader, self._process.stdout)
        if hasattr(os, "register_at_fork"):  # or a forked worker would pass for a living caller
            os.register_at_fork(after_in_child=self._requests.raw.close)
        self._lock, self._numbers = threading.Lock(), itertools.count(1)
        self._cameras = _without_servos(robot)
        try:
            for camera in robot.cameras.values():
                if not camera.is_connected:
                    camera.connect()
            self._news: News = self._ask(packed, log)
        except BaseException:
            self._end()
            raise

    def post(self, method: str, *args: Any) -> None:
        with self._lock, suppress(OSError):  # `news` tells of a process that has ended
            _send(self._requests, 0, ("post", method, *args))

    def call(self, method: str, *args: Any) -> None:
        if method != "close":
            self._ask("call", method, *args)
            return
        try:
            if self._process.poll() is None:
                self._ask("call", method, *args)
        finally:
            self._end()

    def news(self) -> News:
        try:
            self._news = self._ask("news")
        except ConnectionError as error:
            return self._news._replace(error=error)
        return self._news

    def frames(self) -> dict[str, Any]:
        """What the robot's cameras see now."""
        return self._cameras.get_observation() if self._cameras.cameras else {}

    def _ask(self, *request: Any) -> Any:
        with self._lock:
            number, answered = next(self._numbers), 0
            try:
                _send(self._requests, number, request)
                while answered != number:  # Ctrl-C may have left an earlier answer unread
                    answered, (result, error) = _receive(self._answers)
            except (OSError, EOFError, pickle.UnpicklingError):
                raise ConnectionError(
                    f"the servo loop's process {_how_it_ended(self._process.wait())}; the servos "
                    "keep their last goal"
                ) from None
        if error:
            raise error
        return result

    def _end(self) -> None:
        with suppress(OSError):
            self._requests.close()
        self._process.wait()
        self._answers.close()
        self._cameras.bus.is_connected = False
        for camera in self._cameras.cameras.values():
            if camera.is_connected:
                camera.disconnect()


def serve() -> None:
    """The other end of a `ProcessRunner`."""
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a controller prints is no answer
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    runner, closed = None, False
    try:
        while not closed:
            number, packed = pickle.load(requests)
            result = error = None
            try:
                what, *args = pickle.loads(packed)
                if runner is None:
                    runner = _start(what, *args)
                    what, args = "news", []
                closed = args[:1] == ["close"]
                result = getattr(runner, what)(*args)
            except Exception as raised:
                error = raised
            if isinstance(result, News):
                result = result._replace(error=_portable(result.error))
            if number:
                _send(answers, number, (result, _portable(error)))
    except (OSError, EOFError, pickle.UnpicklingError):
        pass  # the caller is gone
    finally:
        if runner and not closed:
            runner.call("close")


def _start(packed: bytes, log: Path | None) -> ThreadRunner:
    loop: ServoLoop = pickle.loads(packed)
    loop.warm_up()
    gc.freeze()  # a full collection of all that torch has imported takes several periods
    return ThreadRunner(loop, log)


def _pack(loop: ServoLoop, robot: Any) -> bytes:
    """`loop`, with a recipe in the place of its robot."""
    config = dataclasses.replace(robot.config, cameras={})
    recipe = _remake, (type(robot), config, robot.calibration, robot.bus.is_connected)

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, each: Any) -> Any:
            return recipe if each is robot else super().reducer_override(each)

    Pickler(packed := io.BytesIO()).dump(loop)
    return packed.getvalue()


def _remake(kind: type, config: Any, calibration: Any, connected: bool) -> Any:
    robot = kind(config)
    robot.calibration = robot.bus.calibration = calibration
    if connected:  # so that registers which the caller has written since stay as they are
        robot.bus.connect()
    return robot


def _without_servos(robot: Any) -> Any:
    """A twin of `robot` whose own `get_observation` reads only the cameras."""
    twin = copy.copy(robot)
    twin.bus = SimpleNamespace(is_connected=True, sync_read=lambda *_, **__: {})
    return twin


def _send(stream: IO[bytes], number: int, message: Any) -> None:
    stream.write(pickle.dumps((number, cloudpickle.dumps(message))))
    stream.flush()


def _receive(stream: IO[bytes]) -> tuple[int, Any]:
    number, packed = pickle.load(stream)
    return number, pickle.loads(packed)


def _portable(error: Exception | None) -> Exception | None:
    """A copy that survives pickling, with the traceback as a note."""
    if error is None:
        return None
    try:
        twin = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        twin = RuntimeError(f"{type(error).__name__}: {error}")
    if error.__traceback__:
        lines = traceback.format_tb(error.__traceback__)
        twin.add_note(f"In the servo loop's process:\n{''.join(lines)}")
    return twin


def _how_it_ended(code: int) -> str:
    return f"was ended by {signal.Signals(-code).name}" if code < 0 else f"ended with code {code}"

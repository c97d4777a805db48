"""Callers that are slow, quick, uneven or faulty."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from subtick.arm.units import JOINTS
from subtick.arrays import Floats
from subtick.desk.rig import Rig, move
from subtick.desk.scenario import Bound, accelerations, errors, roughness, scenario
from subtick.rms import rms
from subtick.sysid.excitation import CENTRE

_SECONDS = 4.5
_FAULT_AT = 2.0  # s


class Caller(NamedTuple):
    """A loop at `rate_hz` whose turn k is `late(k)` s late.

    A leader's actions are those of the moment. A policy's are evenly spaced, whenever they come.
    """

    rate_hz: float = 30
    late: Callable[[Floats], Floats] = np.zeros_like
    leader: bool = True
    rows: int = 1
    fault: str = ""
    fault_s: float = 0.0


def _jitter(turn: Floats) -> Floats:
    return np.random.default_rng(0).uniform(0, 0.024, len(turn))


def _bunched(ticks: int) -> Caller:
    """A rollout that interpolates, and thinks for 25 ms before each first tick."""
    return Caller(30 * ticks, lambda turn: 0.025 * (turn % ticks == 0), leader=False)


CALLERS = {
    **{f"{rate} Hz": Caller(rate) for rate in (5, 10, 15, 20, 30, 60, 200)},
    "±12 ms of jitter": Caller(late=_jitter),
    "a policy with that jitter": Caller(late=_jitter, leader=False),
    "×3 interpolation": _bunched(3),
    "×4 interpolation": _bunched(4),
    "ten frames of 55 ms": Caller(late=lambda turn: (turn - 60).clip(0, 10) * (0.055 - 1 / 30)),
    "a pause of 0.2 s": Caller(late=lambda turn: 0.2 * (turn >= 60)),
    "chunks with that pause": Caller(late=lambda turn: 0.2 * (turn == 60), leader=False, rows=15),
    "hold() for three ticks": Caller(fault="hold", fault_s=0.1),
    "one NaN": Caller(fault="nan", fault_s=0.03),
    "readings stale for 0.5 s": Caller(fault="stale", fault_s=0.5),
}


def _swing(time: Floats) -> Floats:
    """All joints swing at 0.6 to 1.2 rad/s."""
    fade = move(np.zeros(1), np.ones(1), 1.0)(time)
    return CENTRE + 0.4 * fade * np.sin(time[:, None] * np.array([3.0, 1.5, 2.0, 2.5, 2.2]))


@scenario(
    CALLERS,
    arms=("ordinary", "loose", "exact"),
    error=Bound("mrad", 0.7, modes=["target"]),
    error_under_20_hz=Bound("mrad", 1, modes=["target"]),
    peak_error=Bound("mrad", 1.2),
    acceleration=Bound("rad/s²", 1.5),
)
def pace(rig: Rig, caller: Caller) -> dict[str, float]:
    rig.start()
    turns = np.arange(round(_SECONDS * caller.rate_hz), dtype=float)
    times = np.maximum.accumulate(turns / caller.rate_hz + caller.late(turns))
    meant = times if caller.leader else turns / caller.rate_hz
    began, read, reading = rig.now, rig.follower.read_ticks, rig.arm.reading
    for time, moment in zip(times, meant, strict=True):
        rig.sleep_until(began + time)
        fault = caller.fault if 0 <= time - _FAULT_AT + 1e-9 < caller.fault_s else ""
        reading = reading if fault == "stale" else rig.arm.reading
        rig.follower.read_ticks = reading.copy if fault == "stale" else read  # type: ignore[method-assign]
        if fault == "nan":
            rig.send(np.full((1, JOINTS), np.nan))
        elif fault != "hold":
            rig.send(_swing(moment + np.arange(caller.rows) / caller.rate_hz))
        elif not rig.plain:
            rig.robot.hold()
    error = errors(tape := rig.since(began), _swing)
    return {
        "error" if caller.rate_hz >= 20 else "error_under_20_hz": rms(error),
        "peak_error": np.abs(error).max(),
        "acceleration": roughness(tape),
    }


@scenario(
    {
        f"{name} at {abs(speed):g} rad/s, {form}": (joint, speed, rows)
        for name, joint, speed in (
            ("pan", 0, 1),
            ("pan", 0, 1.5),
            ("elbow", 2, 1.5),
            ("lift", 1, -1.2),
        )
        for form, rows in (("one action", 1), ("chunks", 15))
    },
    arms=("ordinary", "loose"),
    overshoot=Bound("mrad", 1, 50),
    overshoot_with_chunks=Bound("mrad", 1, 10),
)
def stall(rig: Rig, case: tuple[int, float, int]) -> dict[str, float]:
    """The actions stop in the middle of a move."""
    (joint, speed, rows), time = case, np.arange(20)[:, None] / 30
    path = CENTRE + speed * np.where(time < 0.2, time**2 / 0.4, time - 0.1) * np.eye(JOINTS)[joint]
    rig.start()
    for step in range(len(path)):
        rig.send(path[step : step + rows])
        rig.wait(1 / 30)
    beyond = np.sign(speed) * (rig.wait(0.5)["angle"] - path[-1])[:, joint]
    return {"overshoot" if rows == 1 else "overshoot_with_chunks": 1e3 * beyond.max(initial=0)}


@scenario({f"{mrad} mrad": mrad / 1e3 for mrad in (1, 5, 10)}, acceleration=Bound("rad/s²", 1.5))
def noise(rig: Rig, size: float) -> dict[str, float]:
    """A standing target with noise. A load would keep the plain arm from following the noise."""
    rig.start(payload=0.0)
    rng = np.random.default_rng(rig.setup.seed)
    tape = rig.play(lambda time: CENTRE + rng.normal(0, size, (len(time), JOINTS)), 4)
    return {"acceleration": roughness(tape)}


@scenario({"small": 0.15, "large": 0.5}, ("ordinary", "loose"), acceleration=Bound("rad/s²", 1.5))
def late_chunks(rig: Rig, size: float) -> dict[str, float]:
    """Five times a second, a new chunk starts three steps behind the last."""
    rig.start()
    began = rig.now
    for step in range(180):
        rows = np.arange(step, step + 20)
        time = np.maximum(rows - 3 * np.exp((step // 6 * 6 - rows) / 6), 0)[:, None] / 30
        rig.send(CENTRE + size * np.sin(time * np.linspace(1, 2.5, 5)) * np.minimum(time, 1) ** 2)
        rig.wait(1 / 30)
    return {"acceleration": rms(accelerations(rig.since(began + 1.3)))}

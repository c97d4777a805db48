"""What happened in each step of some episodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from subtick.arm.dynamics import tip_position
from subtick.arm.units import JOINTS
from subtick.arrays import Floats


@dataclass(frozen=True)
class Trace:
    """What happened at the start of each step, in rad.

    Arrays are (episodes, steps, 5). `trace[n]` is episode n alone, with arrays (steps, 5). What a
    policy without an observer cannot give is NaN, and so are the steps after a recorded path's end.

    Attributes:
        time: (steps,) s from the start of the path, which is negative in the lead-in.
        target: the path.
        angle: the true angle.
        reading: the encoder's.
        goal: as the servo got it.
        estimate: the observer's angle.
        w: the observer's missing torque for the coming step, over the stiffness.
        true_w: what the model did miss in that step.
        extras: what else the observer shows, by name: a filter's `angle_sigma` and `speed_sigma`,
            or a network's extra outputs.
    """

    time: Floats
    target: Floats
    angle: Floats
    reading: Floats
    goal: Floats
    estimate: Floats
    w: Floats
    true_w: Floats
    extras: dict[str, Floats]

    @property
    def tip(self) -> Floats:
        """The tip's true position in m, (…, 3): forward, to the left, and up from the table."""
        return tip_of(self.angle)

    @property
    def target_tip(self) -> Floats:
        """Where the target puts the tip."""
        return tip_of(self.target)

    def __getitem__(self, episode: int) -> "Trace":
        steps = int(np.isfinite(self.angle[episode, :, 0]).sum())
        return _merge([self], self.time[:steps], lambda parts: parts[0][episode, :steps].copy())

    @staticmethod
    def join(traces: Sequence["Trace"], episodes: int) -> "Trace":
        """The first `episodes` of all `traces` together."""
        time = max((trace.time for trace in traces), key=len)

        def padded(part: Floats) -> Floats:
            ends = (0, 0), (0, len(time) - part.shape[1]), (0, 0)
            return np.pad(part[:episodes], ends, constant_values=np.nan)

        return _merge(traces, time, lambda parts: np.vstack(list(map(padded, parts)))[:episodes])


def _merge(traces: Sequence[Trace], time: Floats, merge: Callable[[list[Floats]], Floats]) -> Trace:
    arrays = {f.name: merge([getattr(t, f.name) for t in traces]) for f in fields(Trace)[1:-1]}
    extras = {name: merge([t.extras[name] for t in traces]) for name in traces[0].extras}
    return Trace(time, **arrays, extras=extras)


def tip_of(angle: Floats) -> Floats:
    """Positions (…, 3) in m, for angles (…, 5) in rad."""
    return tip_position(angle.reshape(-1, JOINTS)).reshape(*angle.shape[:-1], 3)

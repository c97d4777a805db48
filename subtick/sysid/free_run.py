"""Free run: send a log's goals to the simulated arm, from the first reading on and uncorrected."""

from collections.abc import Iterable

import numpy as np

from subtick.arm.constants import Constants, as_records
from subtick.arm.plant import Plant
from subtick.arm.units import TICK
from subtick.arrays import Floats, Records
from subtick.logs import Segment
from subtick.rms import joint_rms


def free_run(constants: Constants, segment: Segment) -> Floats:
    """The readings (n, 5) in rad that an arm with these constants would have given."""
    return np.rint(simulate(as_records(constants)[None], segment)[..., 0] / TICK) * TICK


def free_run_errors(constants: Constants, segment: Segment) -> Floats:
    """The free run minus the readings, (n, 5) in rad, at the rows that were measured."""
    return (free_run(constants, segment) - segment.reading)[segment.measured]


def command_rms(segments: Iterable[Segment]) -> Floats:
    """Each joint's RMS (5,) in rad of goal minus reading: the error of having no model."""
    return joint_rms([(each.goal - each.reading)[each.measured] for each in segments])


def simulate(servos: Records, segment: Segment) -> Floats:
    """The unrounded readings (n, 5, arms) of arms with `SERVO` records (arms, 5), from rest."""
    arms = len(servos)
    plant, goal = Plant(arms, segment.dt), segment.goal
    angle = segment.reading[0] + servos["hysteresis"] * TICK / 2
    plant.place(np.arange(arms), servos, angle, np.zeros(arms), np.tile(goal[0], (arms, 1)))
    return plant.play(goal, "encoder")

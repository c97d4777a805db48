"""Free run: send a log's goals to the simulated arm, from the first reading on and uncorrected."""

from collections.abc import Iterable, Sequence

import numpy as np

from subtick.arm.constants import Constants, as_records
from subtick.arm.plant import Plant, advance_block, send
from subtick.arm.servo import LANES, beyond, clip, friction_limit, plain_servos
from subtick.arm.ticks import JOINTS, TICK, Floats, Records
from subtick.jit import kernel
from subtick.logs import Segment


def free_run(constants: Constants, segment: Segment) -> Floats:
    """The readings (n, 5) in rad that an arm with these constants would have given."""
    angle = simulate(servos_of(constants)[None], stops_of(constants), segment)[..., 0]
    return np.rint(angle / TICK) * TICK


def free_run_rms(constants: Constants, segments: Iterable[Segment]) -> Floats:
    """Each joint's RMS (5,) in rad of the free run minus the readings."""
    return rms([(free_run(constants, each) - each.reading)[each.measured] for each in segments])


def command_rms(segments: Iterable[Segment]) -> Floats:
    """Each joint's RMS (5,) in rad of goal minus reading: the error of having no model."""
    return rms([(each.goal - each.reading)[each.measured] for each in segments])


def rms(errors: Sequence[Floats]) -> Floats:
    """Each joint's RMS (5,) over all rows of these errors (n, 5)."""
    return np.sqrt(np.mean(np.concatenate(errors) ** 2, axis=0))


def over_joints(each_rms: Floats) -> float:
    return float(np.sqrt(np.mean(each_rms**2)))


def servos_of(constants: Constants) -> Records:
    return plain_servos(as_records(constants))


def stops_of(constants: Constants) -> Floats:
    """Each joint's lowest and highest angle (2, 5) in rad."""
    low = [-np.inf if joint.low_stop is None else joint.low_stop for joint in constants]
    high = [np.inf if joint.high_stop is None else joint.high_stop for joint in constants]
    return np.array([low, high])


def simulate(servos: Records, stops: Floats, segment: Segment) -> Floats:
    """The angles (n, 5, arms) of arms with `SERVO` records (arms, 5), starting at rest.

    No joint passes `stops` (2, 5), its lowest and highest angle in rad.
    """
    arms = len(servos)
    plant = Plant(arms, segment.dt)
    plant.place(np.arange(arms), servos, np.tile(segment.reading[0], (arms, 1)), np.zeros(arms))
    _hold_first_goal(plant.blocks, np.array(segment.goal[0]))
    angle = np.empty((len(segment.goal), JOINTS, len(plant.blocks) * LANES))
    goal, stops = np.ascontiguousarray(segment.goal), np.ascontiguousarray(stops)
    _play(plant.blocks, goal, stops, segment.dt, plant.substeps, angle)
    return angle[..., :arms]


@kernel
def _hold_first_goal(blocks: Records, goal: Floats) -> None:
    """Take it that the first goal was sent long before, and that friction holds what it can."""
    for b in blocks:
        for j in range(JOINTS):
            for i in range(LANES):
                weight = b.motor[j, i] - b.friction[j, i]
                motor = b.kp[j, i] * beyond(goal[j] - b.angle[j, i], b.band[j, i])
                dry, load_share, stiction = b.dry[j, i], b.load_share[j, i], b.stiction[j, i]
                limit = friction_limit(dry, load_share, stiction, motor, weight, 0.0)
                b.motor[j, i], b.friction[j, i] = motor, clip(motor - weight, limit)
                b.setpoint[j, i] = goal[j]
                b.sent[j, i, :, 0] = goal[j]


@kernel
def _play(
    blocks: Records, goal: Floats, stops: Floats, dt: float, substeps: int, angle: Floats
) -> None:
    for number, block in enumerate(blocks):
        for row in range(len(goal)):
            for j in range(JOINTS):
                for i in range(LANES):
                    within = min(max(block.angle[j, i], stops[0, j]), stops[1, j])
                    if within != block.angle[j, i]:
                        block.angle[j, i], block.speed[j, i] = within, 0.0
                        block.encoder[j, i] = within
                    angle[row, j, number * LANES + i] = within
                    send(block, j, i, goal[row, j], 0.0, dt)
            advance_block(block, dt, substeps)

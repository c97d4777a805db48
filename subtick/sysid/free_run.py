"""Free run: send a log's goals to the simulated arm, from the first reading on and uncorrected."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from subtick.arm.constants import BUILT_IN, Constants, JointConstants
from subtick.arm.plant import Plant, advance_block, send
from subtick.arm.servo import EFFECTS, LANES, SERVO, beyond, clip, friction_limit
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Records
from subtick.jit import inline, kernel
from subtick.logs import Segment
from subtick.rms import joint_rms

_NEUTRAL = BUILT_IN["study"][0].model_dump(include=set(SERVO.names or ())) | EFFECTS | {"zero": 0.0}
FITTED = np.dtype([*SERVO.descr, ("zero", float)])


def free_run(constants: Constants, segment: Segment) -> Floats:
    """The readings (n, 5) in rad that an arm with these constants would have given."""
    angle = simulate(servos_of(constants)[None], stops_of(constants), segment)[..., 0]
    return np.rint(angle / TICK) * TICK


def free_run_errors(constants: Constants, segment: Segment) -> Floats:
    """The free run minus the readings, (n, 5) in rad, at the rows that were measured."""
    return (free_run(constants, segment) - segment.reading)[segment.measured]


def free_run_rms(constants: Constants, segments: Iterable[Segment]) -> Floats:
    """Each joint's RMS (5,) in rad of the free run minus the readings."""
    return joint_rms([free_run_errors(constants, each) for each in segments])


def command_rms(segments: Iterable[Segment]) -> Floats:
    """Each joint's RMS (5,) in rad of goal minus reading: the error of having no model."""
    return joint_rms([(each.goal - each.reading)[each.measured] for each in segments])


def fitted_servos(values: Mapping[str, Floats]) -> Records:
    """`FITTED` records from arrays of one shape, by name. What is absent or NaN is neutral."""
    servos = np.zeros(values["kp"].shape, FITTED)
    for name, neutral in _NEUTRAL.items():
        value = values.get(name, np.nan)
        servos[name] = np.where(np.isnan(value), neutral, value)
    return servos


def servos_of(constants: Constants) -> Records:
    """`FITTED` records (5,): the constants with all that a fit added to them."""
    fields = JointConstants.model_fields
    return fitted_servos(
        {name: np.array([getattr(joint, name) for joint in constants], float) for name in fields}
    )


def stops_of(constants: Constants) -> Floats:
    """Each joint's lowest and highest angle (2, 5) in rad."""
    low = [-np.inf if joint.low_stop is None else joint.low_stop for joint in constants]
    high = [np.inf if joint.high_stop is None else joint.high_stop for joint in constants]
    return np.array([low, high])


def simulate(servos: Records, stops: Floats, segment: Segment) -> Floats:
    """The unrounded readings (n, 5, arms) of arms with `FITTED` records (arms, 5), from rest.

    No joint passes `stops` (2, 5), its lowest and highest angle in rad.
    """
    plant = Plant(len(servos), segment.dt)
    lanes = np.arange(len(plant.blocks) * LANES)
    padded = servos[np.minimum(lanes, len(servos) - 1)]
    zero = np.rint(padded["zero"] / TICK) * TICK  # whole ticks, so that the firmware rounds alike
    plant.place(lanes, padded, segment.reading[0] + zero, np.zeros(len(lanes)))
    angle = np.empty((len(segment.goal), JOINTS, len(lanes)))
    goal = np.ascontiguousarray(segment.goal)
    _play(plant.blocks, zero, stops, goal, segment.dt, plant.substeps, angle)
    return angle[..., : len(servos)]


@inline
def _hold(b: Any, j: int, i: int, goal: float) -> None:
    """Take it that `goal` was sent long before, and that friction holds what it can."""
    weight = b.motor[j, i] - b.friction[j, i]
    motor = b.kp[j, i] * beyond(goal - b.angle[j, i], b.band[j, i])
    limit = friction_limit(b.dry[j, i], b.load_share[j, i], b.stiction[j, i], motor, weight, 0.0)
    b.motor[j, i], b.friction[j, i] = motor, clip(motor - weight, limit)
    b.setpoint[j, i] = goal
    b.sent[j, i, :, 0] = goal


@kernel
def _play(
    blocks: Records,
    zeros: Floats,
    stops: Floats,
    goal: Floats,
    dt: float,
    substeps: int,
    angle: Floats,
) -> None:
    for number, b in enumerate(blocks):
        for row in range(len(goal)):
            for j in range(JOINTS):
                for i in range(LANES):
                    zero = zeros[number * LANES + i, j]
                    if row == 0:
                        _hold(b, j, i, goal[0, j] + zero)
                    free = b.angle[j, i] - zero
                    stopped = min(max(free, stops[0, j]), stops[1, j])
                    if stopped != free:
                        b.angle[j, i], b.speed[j, i] = stopped + zero, 0.0
                    angle[row, j, number * LANES + i] = stopped
                    send(b, j, i, goal[row, j] + zero, 0.0, dt)
            advance_block(b, dt, substeps)

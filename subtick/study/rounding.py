"""What one tick is worth: in a reading, in a difference, in a goal, and to `fitted`."""

import numpy as np

from subtick.arm.constants import BUILT_IN, as_records
from subtick.arm.plant import Plant
from subtick.arm.units import JOINTS, MRAD, READING_VARIANCE, TICK, to_ticks
from subtick.arrays import Floats
from subtick.baselines.observers.kalman import ANGLE, FILTER, update_filter
from subtick.baselines.observers.raw import Raw
from subtick.control.controller import Controller
from subtick.rms import rms
from subtick.study.rows import FITTED, RATE_HZ, Row

_SPEED = 0.3  # rad/s
_RUN_UP = 20  # steps, for the arm to reach that speed
_POSES = 64
_NOMINAL = as_records(BUILT_IN["study"])
# Of six copies of a pose, copy j gets one more tick on joint j, and the last gets none.
_NUDGE = np.tile(np.eye(JOINTS + 1, JOINTS, dtype=int), (_POSES, 1))


def rounding_rows() -> list[Row]:
    rng = np.random.default_rng(0)
    angle = rng.uniform(-1, 1, 100_000)
    reading = to_ticks(angle) * TICK
    prediction = angle + rng.normal(0, np.sqrt(READING_VARIANCE), angle.shape)
    gain = _gain_at_equal_trust()
    blend = prediction + gain * (reading - prediction)
    slow, fast = _second_difference(30), _second_difference(60)
    move, answer = _one_tick_responses(rng.uniform(-0.7, 0.7, (_POSES, JOINTS)))
    return [
        Row.near("reading", "one rounded reading, mrad", 0.443, rms(reading - angle) / MRAD, 0.02),
        Row.near("blend_gain", "blend at P = R: gain", 0.5, gain, 0.02),
        Row.near("blend", "blend at P = R: error, mrad", 0.31, rms(blend - angle) / MRAD, 0.02),
        Row.near("accel_30hz", "a tick differenced twice, rad/s²", 1.4, slow, 0.02),
        Row.near("accel_60hz", "the same at 60 Hz, times", 4, fast / slow, 0.02),
        Row("move_least", "move for a goal tick: least, ticks", "0.14", move.min(), 0.1, 0.2),
        Row("move_most", "move for a goal tick: most, ticks", "0.17", move.max(), 0.1, 0.2),
        Row("answer", "goal for a reading tick, ticks", "5.6", -answer.mean(), 4, 8),
    ]


def _gain_at_equal_trust() -> float:
    """What `kalman`'s own update does with a prediction that is as good as a reading."""
    one = np.zeros(1, FILTER)[0]
    one["P"][ANGLE, ANGLE] = READING_VARIANCE
    variance = one["P"][ANGLE, ANGLE] + READING_VARIANCE
    update_filter(one, 1, 0.0, variance, 1.0)
    return float(one["gain"][ANGLE])


def _second_difference(rate_hz: float) -> float:
    """The largest acceleration, in rad/s², in the readings of a joint that has none."""
    reading = to_ticks(0.01 * np.arange(2 * rate_hz) / rate_hz) * TICK
    return float(np.abs(np.diff(reading, 2)).max() * rate_hz**2)


def _one_tick_responses(poses: Floats) -> tuple[Floats, Floats]:
    """On a ramp, each joint's (5,) move for a tick of goal, and its goal for a tick of reading."""
    dt, start = 1 / RATE_HZ, np.repeat(poses, JOINTS + 1, axis=0)
    arms = len(start)
    plant, controller = Plant(arms, dt), Controller(FITTED, Raw, _NOMINAL, dt)
    plant.place(np.arange(arms), np.tile(_NOMINAL, (arms, 1)), start, np.zeros(arms))
    ramp = start[:, None] + _SPEED * dt * np.arange(_RUN_UP + 5)[:, None]
    for k in range(_RUN_UP):
        plant.step(controller.step(to_ticks(plant.get("angle")), ramp[:, k:]) * TICK)
    goal = controller.step(to_ticks(plant.get("angle")) + _NUDGE, ramp[:, _RUN_UP:])
    unnudged = np.repeat(goal[JOINTS :: JOINTS + 1], JOINTS + 1, axis=0)
    plant.step((unnudged + _NUDGE) * TICK)
    return _effect_of_nudge(plant.get("angle") / TICK), _effect_of_nudge(goal.astype(float))


def _effect_of_nudge(values: Floats) -> Floats:
    copies = values.reshape(_POSES, JOINTS + 1, JOINTS).mean(axis=0)
    return np.diagonal(copies) - copies[-1]

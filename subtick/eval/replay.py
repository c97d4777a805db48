"""Scoring a model and observers on logs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from subtick.arm.constants import ConstantsSource, load_constants
from subtick.arm.ticks import JOINT_NAMES, MAX_RATE_HZ, MIN_RATE_HZ, MRAD, TICK, Floats
from subtick.baselines.forecast import Forecaster
from subtick.baselines.settings import REPLAY
from subtick.controllers import check_settings, make_replayer, split_name
from subtick.errors import InputError, UntrainedRateError
from subtick.eval.free_run import command_rms, free_run_errors
from subtick.eval.reel import Reel, forecast_errors, make_reels
from subtick.eval.rms import joint_rms, rms
from subtick.logs import Segment

FORMAT_VERSION = 1
_ALWAYS = ("kalman", "ekf", "learned")
_NO_OBSERVER = "shifted_free_run"


def score_logs(
    segments: Sequence[Segment],
    constants: ConstantsSource,
    observers: Sequence[str] = (),
    settings: Sequence[str] = (),
) -> dict[str, Any]:
    """The figures of `subtick replay`, in mrad."""
    told, notes = load_constants(constants), []
    check_settings([f"{REPLAY}+{name}" for name in (*_ALWAYS, *observers)], settings)
    reels = make_reels(told, segments)
    forecasts = {_NO_OBSERVER: joint_rms([_shifted_free_run_errors(reel) for reel in reels])}
    for name in dict.fromkeys([*_ALWAYS, *observers]):
        observer = split_name("learned")[1] if name == "learned" else name
        rates = [float(np.clip(1 / reel.dt, MIN_RATE_HZ, MAX_RATE_HZ)) for reel in reels]
        try:
            controllers = [make_replayer(observer, told, r, settings) for r in rates]
        except UntrainedRateError as error:
            if name in observers:
                raise
            notes.append(f"{name} is left out: {error}")
            continue
        errors = list(map(forecast_errors, controllers, reels))
        if not sum(map(len, errors)):
            raise InputError("the logs are too short for a forecast of 100 ms")
        forecasts[name] = joint_rms(errors)

    misses = [free_run_errors(told, each) for each in segments]
    by_joint = {"command": command_rms(segments), "free_run": joint_rms(misses)}
    return {
        "version": FORMAT_VERSION,
        "kind": "replayed from logs",
        "seconds": sum(each.duration for each in segments),
        **{f"{name}_rms_mrad": rms(each) / MRAD for name, each in by_joint.items()},
        "forecast_rms_mrad": {name: rms(each) / MRAD for name, each in forecasts.items()},
        "joint_rms_mrad": {
            name: dict(zip(JOINT_NAMES, (each / MRAD).tolist(), strict=True))
            for name, each in (by_joint | forecasts).items()
        },
        "segments": [
            {
                "name": each.name,
                "command_rms_mrad": rms(command_rms([each])) / MRAD,
                "free_run_rms_mrad": rms(miss) / MRAD,
            }
            for each, miss in zip(segments, misses, strict=True)
        ],
        "notes": notes,
    }


def _shifted_free_run_errors(reel: Reel) -> Floats:
    """Of a yardstick without an observer: the last reading, plus the free run's move since."""
    lead, residual = Forecaster(reel.dt).lead, reel.free_run - reel.reading * TICK
    counts = reel.measured[lead:] & (reel.last_row[lead:] == reel.last_row[:-lead])
    return (residual[lead:] - residual[:-lead])[counts]


def describe(figures: dict[str, Any]) -> str:
    rows = {
        "goal minus reading": figures["command_rms_mrad"],
        "free run of the model": figures["free_run_rms_mrad"],
        **{f"100 ms ahead, {name}": rms for name, rms in figures["forecast_rms_mrad"].items()},
    }
    width = max(map(len, rows))
    heading = f"RMS error against the readings, replayed from {figures['seconds']:.0f} s of logs:"
    return "\n".join([heading, *(f"  {name:{width}} {rows[name]:8.2f} mrad" for name in rows)])

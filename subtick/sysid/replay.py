"""Scoring a model and observers on logs."""

from collections.abc import Sequence
from typing import Any

from subtick.arm.constants import ConstantsSource, as_records, load_constants
from subtick.arm.units import JOINT_NAMES, JOINTS, MRAD, TICK
from subtick.arrays import Floats
from subtick.baselines.tuning import REPLAY
from subtick.control.forecast import lead_steps
from subtick.controllers import Recipe, check_settings, split_name
from subtick.errors import InputError, UntrainedRateError
from subtick.logs import Segment
from subtick.rms import joint_rms, rms
from subtick.sysid.free_run import command_rms, free_run_errors
from subtick.sysid.joints import as_they_were, describe_idle, idle_joints
from subtick.sysid.replay_batch import ReplayBatch, forecast_errors, make_replay_batches

FORMAT_VERSION = 1
_ALWAYS = ("kalman", "ekf", "learned")
_NO_OBSERVER = "shifted_free_run"


def score_logs(
    segments: Sequence[Segment],
    constants: ConstantsSource,
    observers: Sequence[str] = (),
    settings: Sequence[str] = (),
) -> dict[str, Any]:
    """The figures of `subtick replay`, in mrad, without joints that ignore their goal."""
    nominal = load_constants(constants)
    names = {
        name: split_name(name)[1] if name == "learned" else name for name in (*_ALWAYS, *observers)
    }
    check_settings([f"{REPLAY}+{name}" for name in names.values()], settings)
    astray = {j: why for j, why in idle_joints(segments).items() if why != "never moves"}
    if len(astray) == JOINTS:
        raise InputError(f"there is nothing to score: {describe_idle(astray)}")
    notes = [f"{describe_idle(astray)}, and is left out of every figure"] * bool(astray)
    scored, segments = [j for j in range(JOINTS) if j not in astray], as_they_were(segments, astray)

    batches = make_replay_batches(nominal, segments)
    forecasts = {_NO_OBSERVER: joint_rms([_shifted_free_run_errors(batch) for batch in batches])}
    for name, observer in names.items():
        recipe = Recipe.of(f"{REPLAY}+{observer}", settings)
        try:
            errors = [
                forecast_errors(recipe.controller(as_records(nominal), b.dt), b) for b in batches
            ]
        except UntrainedRateError as error:
            if name in observers:
                raise
            notes.append(f"{name} is left out: {error}")
            continue
        if not sum(map(len, errors)):
            raise InputError("the logs are too short for a forecast of 100 ms")
        forecasts[name] = joint_rms(errors)

    misses = [free_run_errors(nominal, each) for each in segments]
    by_joint = {"command": command_rms(segments), "free_run": joint_rms(misses)}
    return {
        "version": FORMAT_VERSION,
        "kind": "replayed from logs",
        "seconds": sum(each.duration for each in segments),
        **{f"{name}_rms_mrad": rms(each[scored]) / MRAD for name, each in by_joint.items()},
        "forecast_rms_mrad": {name: rms(each[scored]) / MRAD for name, each in forecasts.items()},
        "joint_rms_mrad": {
            name: {JOINT_NAMES[j]: float(each[j] / MRAD) for j in scored}
            for name, each in (by_joint | forecasts).items()
        },
        "segments": [
            {
                "name": each.name,
                "command_rms_mrad": rms(command_rms([each])[scored]) / MRAD,
                "free_run_rms_mrad": rms(miss[:, scored]) / MRAD,
            }
            for each, miss in zip(segments, misses, strict=True)
        ],
        "notes": notes,
    }


def _shifted_free_run_errors(batch: ReplayBatch) -> Floats:
    """Of a yardstick without an observer: the last reading, plus the free run's move since."""
    lead, residual = lead_steps(batch.dt), batch.free_run - batch.reading * TICK
    counts = batch.measured[lead:] & (batch.last_row[lead:] == batch.last_row[:-lead])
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

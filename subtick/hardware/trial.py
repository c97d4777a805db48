"""A trial of a real arm against our prediction: record, fit, compare, and simulate the same."""

import json
import platform
from collections.abc import Callable, Sequence
from importlib.metadata import version
from math import inf
from pathlib import Path
from typing import Any

from rich.table import Table

from subtick.arm.constants import DEFAULT, ConstantsSource
from subtick.files import write_whole
from subtick.hardware import comparison
from subtick.hardware.limits import Limits
from subtick.hardware.motions import built_in_path
from subtick.hardware.session import Session
from subtick.hardware.simulated import SimulatedFollower
from subtick.logs import read_logs
from subtick.sysid import saving
from subtick.sysid.excitation import excitation
from subtick.sysid.fitting import fit_arm
from subtick.sysid.report import summary
from subtick.sysid.verdict import judge

FORMAT_VERSION = 1
CONTROLLERS = ("direct", "pi", "mpca", "learned")
_COLUMNS = {
    "measured_default": "measured,\ndefault constants",
    "measured_fitted": "measured,\nfitted constants",
    "predicted_fitted": "predicted,\nfitted constants",
}


def run_trial(
    robot: Any,
    out: Path,
    rate_hz: float,
    record_s: float,
    say: Callable[[str], None],
    servos: str = "stock",
) -> dict[str, Any]:
    """Write every log, the fit and `trial.json` into the new folder `out`; returns that JSON."""
    motion, path = (
        excitation(rate_hz, record_s),
        built_in_path("multisine", rate_hz, record_s / 12, 0),
    )

    def play(arm: Any, name: str, constants: ConstantsSource, order: Sequence[str]) -> Any:
        session = Session(arm, [path], order, constants, rate_hz, servos=servos)
        session.run(out / f"{name}.csv")
        return comparison.summarise(session.legs) | {"shook": comparison.shakers(session.legs)}

    say(f"Recording {record_s:g} s of motion. Ctrl-C stops the arm and holds it.")
    recorder = Session(robot, [motion], ["direct"], DEFAULT, rate_hz, Limits(max_speed=inf))
    recorder.run(out / "excitation.csv")
    say("Fitting. The arm holds for a minute or two, and then MOVES AGAIN: keep clear.")
    log = read_logs(out / "excitation.csv")
    fit = fit_arm(log.segments, 0, log.p_gain, log.goal_profile)
    saving.save(fit, out / "arm.toml", (verdict := judge(fit)).usable)
    say(f"{verdict}\nComparing the controllers.")
    order, fitted = comparison.mirrored(CONTROLLERS), fit.constants
    scores = {"measured_default": play(robot, "default", DEFAULT, order)}
    if verdict.usable:
        scores["measured_fitted"] = play(robot, "fitted", fitted, order)
        twin = SimulatedFollower(fitted, rate_hz, suite="nominal")
        scores["predicted_fitted"] = play(twin, "predicted", fitted, order)
    loop = recorder.loop
    report = {
        "version": FORMAT_VERSION,
        "kind": "simulated" if isinstance(robot, SimulatedFollower) else "measured on hardware",
        "subtick": version("subtick"),
        "system": platform.system(),
        "rate_hz": rate_hz,
        "servos": servos,
        "read_ms": loop.read_s * 1e3,
        "registers": {name: each.tolist() for name, each in loop.follower.registers.items()},
        "fit": [*summary(fit), str(verdict)],
        "constants": [joint.model_dump(exclude_defaults=True) for joint in fitted],
        "scores": scores,
    }
    write_whole(out / "trial.json", json.dumps(report, indent=2))
    return report


def as_table(report: dict[str, Any]) -> Table:
    table = Table(
        "controller", title=f"RMS reading minus target in mrad, {report['kind']}", box=None
    )
    for name in report["scores"]:
        table.add_column(_COLUMNS[name], justify="right")
    errors = [
        {row["controller"]: f"{row['reading_rms_mrad']:.2f}" for row in each["results"]}
        for each in report["scores"].values()
    ]
    for name in CONTROLLERS:
        table.add_row(name, *(column.get(name, "shook") for column in errors))
    return table

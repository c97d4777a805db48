"""The desk's checks as a table, as JSON, and as pictures of what failed."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np
from rich.table import Table
from rich.text import Text

from subtick.arm.units import JOINT_NAMES, MRAD
from subtick.charts import GREY, Chart, extremes, figure_text, shorten, style
from subtick.desk.rig import PLAIN, TAPE_DT, Driver, Setup
from subtick.desk.verdicts import ANY, Check, Trial, perform

FORMAT_VERSION = 1


def worst(checks: Iterable[Check]) -> list[Check]:
    """For each controller, mode and figure of a scenario, the check that is nearest its bound."""
    groups: dict[tuple[str, ...], list[Check]] = {}
    for check in checks:
        key = check.scenario, check.figure, check.controller, check.follow
        groups.setdefault(key, []).append(check)
    return [max(group, key=lambda check: check.share) for group in groups.values()]


def as_table(checks: Sequence[Check]) -> Table:
    """A row for each figure, and a column for each controller and mode."""
    checks = worst(checks)
    columns = list(dict.fromkeys((check.controller, check.follow) for check in checks))
    title = "The worst case of each figure, simulated, with plain LeRobot's in brackets"
    table = Table("scenario", "figure", title=title, box=None, pad_edge=False)
    for name, follow in columns:
        table.add_column(Text(f"{name}\n{follow}"), justify="right")
    rows: dict[tuple[str, str], dict[tuple[str, str], Text]] = {}
    for check in checks:
        figure = f"{check.figure.replace('_', ' ')}, {check.unit}"
        cell = f"{figure_text(check.ours)} ({figure_text(check.plain)})"
        text = Text(cell) if check.passed else Text(f"FAIL {cell}", "bold red")
        rows.setdefault((check.scenario, figure), {})[check.controller, check.follow] = text
    for names, cells in rows.items():
        table.add_row(*names, *(cells.get(column, "") for column in columns))
    failed = {(check.controller, check.follow) for check in checks if not check.passed}
    table.add_row("verdict", "", *("FAIL" if each in failed else "pass" for each in columns))
    return table


def describe(check: Check) -> str:
    return (
        f"{check.controller}, {check.follow}: {check.scenario} ({check.case}) on the {check.arm} "
        f"arm has {check.figure.replace('_', ' ')} of {figure_text(check.ours)} {check.unit}; "
        f"plain has {figure_text(check.plain)}, and the bound is {figure_text(check.bound)}"
    )


def as_json(checks: Sequence[Check], setup: Setup) -> dict[str, Any]:
    return {
        "version": FORMAT_VERSION,
        "kind": "desk, simulated",
        "subtick": version("subtick"),
        "setup": asdict(setup),
        "passed": all(check.passed for check in checks),
        "checks": [check._asdict() | {"passed": check.passed} for check in checks],
    }


def picture_name(check: Check, number: int) -> str:
    words = f"{number:02d} {check.scenario} {check.figure} {shorten(check.controller, 30)}"
    return re.sub(r"[^\w+]+", "-", words, flags=re.ASCII) + ".png"


@style()
def draw(check: Check, trial: Trial, setup: Setup) -> Chart:
    """Play the trial again, and draw each joint beside plain LeRobot's."""
    driver = Driver("direct" if check.controller == ANY else check.controller, check.follow)
    plain, ours = (perform(trial, each, setup)[0] for each in (PLAIN, driver))
    chart = Chart(15, 7)
    axes = chart.subplots(3, len(JOINT_NAMES), sharex=True)
    chart.suptitle(describe(check), x=0.01, ha="left", wrap=True)
    times, actions = map(np.array, zip(*ours.sent, strict=True))
    for rig, label, colour in (plain, "plain LeRobot", GREY), (ours, check.controller, "#d9480f"):
        tape = rig.since(0)
        time = np.arange(len(tape)) * TAPE_DT
        for j, name in enumerate(JOINT_NAMES):
            known = np.isfinite(actions[:, j])
            action = np.interp(time, times[known], actions[known, j])
            lines = [(tape[part][:, j] - action) / MRAD for part in ("angle", "goal")]
            for axis, line in zip(axes[:, j], [*lines, tape["torque"][:, j]], strict=True):
                rows = extremes(line)
                axis.plot(time[rows], line[rows], color=colour, linewidth=0.9, label=label)
            axes[0, j].set_title(name)
            axes[-1, j].set_xlabel("s")
    labels = "angle − action, mrad", "goal − action, mrad", "motor's torque, N·m"
    for axis, label in zip(axes[:, 0], labels, strict=True):
        axis.set_ylabel(label)
    axes[0, -1].legend()
    return chart

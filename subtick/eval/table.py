"""The benchmark's results and the budget, as tables for the terminal."""

import pandas as pd
from rich import box
from rich.table import Table
from rich.text import Text

from subtick.eval.outcome import Conditions, Outcome


def as_table(results: Outcome) -> Table:
    bench, rows = results.conditions, results.rows
    table = Table(
        title="RMS error of the true angle, in mrad (one tick is 1.534)",
        caption=f"Simulated: {bench}. Intervals are 95 %, paired over episodes. "
        "accel is in rad/s².",
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
        pad_edge=False,
    )
    figures = {
        "worst_episode_mrad": "worst",
        "estimate_rms_mrad": "estimate",
        "jitter_mrad": "jitter",
        "accel_rms": "accel",
    }
    if bench.paths:
        figures = {
            "trackable_rms_mrad": "< 2.5 rad/s",
            "goal_step_mrad": "goal step",
            "accel_rms": "accel",
        }
    elif results.drawn_suite:
        figures = {"tip_rms_mm": "tip, mm", "jitter_mrad": "jitter", "accel_rms": "accel"}
    table.add_column("suite", overflow="fold")
    table.add_column("controller", overflow="fold")
    for heading in ("RMS", f"× below {bench.against}", *figures.values()):
        table.add_column(Text(heading), justify="right")

    labels = list(map(results.label, results.entries))
    for suite in dict.fromkeys(labels):
        own = [row for row, label in zip(rows, labels, strict=True) if label == suite]
        best = min(row["rms_mrad"] for row in own)
        for row in own:
            ratio = "{:.2f} ({:.2f}-{:.2f})".format(row["ratio"], *row["ratio_interval"])
            table.add_row(
                Text(suite if row is own[0] else ""),
                Text(row["controller"]),
                f"{row['rms_mrad']:.3f}",
                "" if row["controller"] == bench.against else ratio,
                *("-" if row[figure] is None else f"{row[figure]:.2f}" for figure in figures),
                style="bold" if row["rms_mrad"] == best else None,
            )
        table.add_section()
    return table


def budget_table(budget: pd.DataFrame, how: Conditions) -> Table:
    table = Table(
        "controller",
        "change",
        title=Text(f"What limits the error on {how.suites[0]}"),
        caption=f"Simulated: {how}. A change is worth the share of the error that it takes away. "
        "Changes overlap, so the shares do not add up.",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
    )
    for heading in ("RMS, mrad", "worth, %", "95 % interval"):
        table.add_column(heading, justify="right")
    for name in how.controllers:
        first, *rows = budget[budget["controller"] == name].itertuples()
        table.add_row(Text(name), first.change, f"{first.rms_mrad:.2f}", style="bold")
        for row in rows:
            interval = f"{100 * row.worth_low:z.0f} to {100 * row.worth_high:z.0f}"
            table.add_row(
                "", row.change, f"{row.rms_mrad:.2f}", f"{100 * row.worth:z.0f}", interval
            )
        table.add_section()
    return table

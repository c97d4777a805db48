"""The benchmark's results as a table for the terminal."""

from rich import box
from rich.table import Table
from rich.text import Text

from subtick.eval.results import Results


def as_table(results: Results) -> Table:
    bench, rows = results.conditions, results.rows
    seeds = (
        f"seeds {bench.seed}-{bench.seed + bench.seeds - 1}"
        if bench.seeds > 1
        else f"seed {bench.seed}"
    )
    table = Table(
        title="RMS error of the true angle, in mrad (one tick is 1.534)",
        caption=f"Simulated: {bench.engine} engine, {bench.rate_hz:g} Hz, {rows[0]['episodes']} "
        f"{bench.split} episodes a suite, {seeds}. Intervals are 95 %, paired over episodes. "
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

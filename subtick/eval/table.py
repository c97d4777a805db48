"""The benchmark's results as a table for the terminal."""

from rich import box
from rich.table import Table
from rich.text import Text

from subtick.eval.bench import Results


def as_table(results: Results) -> Table:
    bench, rows = results.bench, results.rows()
    seeds = (
        f"seeds {bench.seed}-{bench.seed + bench.seeds - 1}"
        if bench.seeds > 1
        else f"seed {bench.seed}"
    )
    table = Table(
        title="RMS error of the true angle, in mrad (one tick is 1.534)",
        caption=f"Simulated: {bench.engine} engine, {bench.rate_hz:g} Hz, {rows[0]['episodes']} "
        f"{bench.split} episodes a suite, {seeds}. Intervals are 95 %, paired over episodes.",
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
        pad_edge=False,
    )
    figures = {
        "worst_episode_mrad": "worst",
        "estimate_rms_mrad": "estimate",
        "jitter_mrad": "jitter",
    }
    if results.paths:
        figures = {"trackable_rms_mrad": "< 2.5 rad/s", "goal_step_mrad": "goal step"}
    table.add_column("suite")
    table.add_column("controller", overflow="fold")
    for heading in ("RMS", f"× below {bench.reference}", *figures.values()):
        table.add_column(Text(heading), justify="right")

    for suite in bench.suites:
        own = [row for row in rows if row["suite"] == suite]
        best = min(row["rms_mrad"] for row in own)
        for row in own:
            ratio = "{:.2f} ({:.2f}-{:.2f})".format(row["ratio"], *row["ratio_interval"])
            table.add_row(
                suite,
                Text(row["controller"]),
                f"{row['rms_mrad']:.3f}",
                "" if row["controller"] == bench.reference else ratio,
                *("-" if row[figure] is None else f"{row[figure]:.2f}" for figure in figures),
                style="bold" if row["rms_mrad"] == best else None,
            )
        table.add_section()
    return table

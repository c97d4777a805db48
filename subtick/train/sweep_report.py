"""A sweep's scores across seeds."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text
from scipy import stats


def across_seeds(values: Sequence[float]) -> tuple[float, tuple[float, float] | None]:
    """The geometric mean, and its 95 % interval if there are two values or more.

    The interval is Student's, on the logarithms: a bootstrap of a few seeds is far too narrow.
    """
    logs = np.log(values)
    mean = float(np.exp(logs.mean()))
    if len(logs) < 2:
        return mean, None
    factor = float(np.exp(stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs)))
    return mean, (mean / factor, mean * factor)


def summarise(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """From a row of `bench` for each config, suite and seed, to one for each config and suite."""
    groups = defaultdict(list)
    for row in rows:
        groups[row["config"], row["suite"]].append(row)
    summary = []
    for (config, suite), runs in groups.items():
        each = [run["rms_mrad"] for run in runs]
        entry = {"config": config, "suite": suite, "seeds": [run["seed"] for run in runs]}
        entry["rms_mrad"], entry["rms_interval"] = across_seeds(each)
        entry["ratio"], entry["ratio_interval"] = across_seeds([run["ratio"] for run in runs])
        entry["jitter_mrad"] = float(np.mean([run["jitter_mrad"] for run in runs]))
        summary.append(entry | {"seed_rms_mrad": each})
    return summary


def as_table(report: dict[str, Any]) -> Table:
    table = Table(
        title="RMS error of the true angle under mpc, in mrad",
        caption=f"Simulated: {report['episodes']} {report['split']} episodes a suite. "
        "Geometric means, with 95 % intervals over training seeds.",
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
        pad_edge=False,
    )
    table.add_column("suite")
    table.add_column("config", overflow="fold")
    for heading in ("seeds", "RMS", "× below mpca", "jitter"):
        table.add_column(heading, justify="right")
    for row in sorted(report["results"], key=lambda row: (row["suite"], row["rms_mrad"])):
        table.add_row(
            row["suite"],
            Text(row["config"]),
            str(len(row["seeds"])),
            _with_interval(row["rms_mrad"], row["rms_interval"], 3),
            _with_interval(row["ratio"], row["ratio_interval"], 2),
            f"{row['jitter_mrad']:.2f}",
        )
    return table


def _with_interval(mean: float, interval: tuple[float, float] | None, digits: int) -> str:
    bounds = "-".join(f"{bound:.{digits}f}" for bound in interval or ())
    return f"{mean:.{digits}f}" + (f" ({bounds})" if bounds else "")

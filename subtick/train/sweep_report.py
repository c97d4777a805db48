"""A sweep's scores across seeds."""

from collections import defaultdict
from collections.abc import Sequence
from math import exp
from typing import Any

import numpy as np
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text
from scipy import stats

from subtick.arrays import Floats

Interval = tuple[float, float] | None


def mean_across_seeds(values: Floats) -> tuple[float, Interval]:
    """The mean, and its 95 % interval if there are two values or more.

    The interval is Student's: a bootstrap of a few seeds is far too narrow.
    """
    mean, count = float(np.mean(values)), np.size(values)
    if count < 2:
        return mean, None
    reach = float(stats.t.ppf(0.975, count - 1) * stats.sem(values))
    return mean, (mean - reach, mean + reach)


def across_seeds(values: Sequence[float] | Floats) -> tuple[float, Interval]:
    """The geometric mean, with the interval of the logarithms."""
    mean, interval = mean_across_seeds(np.log(values))
    return exp(mean), interval and (exp(interval[0]), exp(interval[1]))


def summarise(rows: Sequence[dict[str, Any]], against: str | None) -> list[dict[str, Any]]:
    """From a row of `bench` for each config, suite and seed, to one for each config and suite.

    A run is compared with the run of the config `against` that has the same `pair`.
    """
    groups = defaultdict(list)
    for row in rows:
        groups[row["config"], row["suite"]].append(row)
    summary = []
    for (config, suite), runs in groups.items():
        each = [run["rms_mrad"] for run in runs]
        entry = {"config": config, "suite": suite, "seeds": [run["seed"] for run in runs]}
        entry["rms_mrad"], entry["rms_interval"] = across_seeds(each)
        for name in ("filter_ratio", "ratio"):
            entry[name], entry[f"{name}_interval"] = across_seeds([run[name] for run in runs])
        entry["jitter_mrad"] = float(np.mean([run["jitter_mrad"] for run in runs]))
        entry["seed_rms_mrad"] = each
        if config != against:
            entry |= _paired(runs, groups.get((against, suite), []))
        summary.append(entry)
    return summary


def _paired(runs: list[dict[str, Any]], others: list[dict[str, Any]]) -> dict[str, Any]:
    partner = {other["pair"]: other["rms_mrad"] for other in others}
    pairs = [(run["rms_mrad"], partner[run["pair"]]) for run in runs if run["pair"] in partner]
    if not pairs:
        return {}
    ours, theirs = np.transpose(pairs)
    paired: dict[str, Any] = {"pairs": len(pairs)}
    paired["difference_mrad"], paired["difference_interval"] = mean_across_seeds(ours - theirs)
    paired["against_ratio"], paired["against_ratio_interval"] = across_seeds(theirs / ours)
    return paired


def as_tables(report: dict[str, Any]) -> Group:
    rows = sorted(report["results"], key=lambda row: (row["suite"], row["rms_mrad"]))
    scores = _table(
        "RMS error of the true angle, in mrad",
        f"Simulated: {report['episodes']} {report['split']} episodes a suite. "
        "Geometric means, with 95 % intervals over training seeds.",
        *("seeds", "RMS", "× below its\nown filter", "× below\nmpca", "jitter"),
    )
    differences = _table(
        f"Against {report['against']}, seed by seed",
        "A difference is clear only if its 95 % interval leaves out zero.",
        *("pairs", "RMS minus its, mrad", "× below it"),
    )
    for row in rows:
        which = Text(row["suite"]), Text(row["config"])
        scores.add_row(
            *which,
            str(len(row["seeds"])),
            _with_interval(row["rms_mrad"], row["rms_interval"], ".3f"),
            _with_interval(row["filter_ratio"], row["filter_ratio_interval"], ".2f"),
            f"{row['ratio']:.2f}",
            f"{row['jitter_mrad']:.2f}",
        )
        if "pairs" in row:
            differences.add_row(
                *which,
                str(row["pairs"]),
                _with_interval(row["difference_mrad"], row["difference_interval"], "+.3f", " to "),
                _with_interval(row["against_ratio"], row["against_ratio_interval"], ".2f"),
            )
    return Group(scores, "", differences) if differences.rows else Group(scores)


def _table(title: str, caption: str, *figures: str) -> Table:
    table = Table(
        title=Text(title),
        caption=caption,
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
        pad_edge=False,
    )
    for heading in ("suite", "config"):
        table.add_column(heading, overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def _with_interval(mean: float, interval: Interval, form: str, dash: str = "-") -> str:
    bounds = dash.join(f"{bound:{form}}" for bound in interval or ())
    return f"{mean:{form}}" + (f" ({bounds})" if bounds else "")

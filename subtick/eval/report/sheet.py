"""The results as CSV: one row for each controller and suite."""

import csv
import io
from typing import Any

from subtick.arm.units import JOINT_NAMES
from subtick.envs.paths import FAMILIES

_SETTINGS = ("against", "engine", "split", "rate_hz", "preview_s", "constants", "seed", "seeds")
_FORMULA_STARTS = ("=", "+", "-", "@")


def as_csv(document: dict[str, Any]) -> str:
    """`document` is `Results.as_json()`. The columns are the same in every report."""
    rows = [_flatten(row, document) for row in document["results"]]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({column: _inert(cell) for column, cell in row.items()} for row in rows)
    return text.getvalue()


def _flatten(row: dict[str, Any], document: dict[str, Any]) -> dict[str, Any]:
    flat = {name: row[name] for name in ("controller", "suite")}
    flat |= {name: document[name] for name in ("kind", "version")}
    for name, interval in (("rms_mrad", "rms_interval"), ("ratio", "ratio_interval")):
        low, high = row[interval] if row["episodes"] > 1 else (None, None)
        flat |= {name: row[name], f"{name}_low": low, f"{name}_high": high}
    flat |= {name: value for name, value in row.items() if isinstance(value, int | float)}
    flat |= {f"{joint}_rms_mrad": row["joint_rms_mrad"][joint] for joint in JOINT_NAMES}
    flat |= {f"{family}_rms_mrad": row["family_rms_mrad"].get(family) for family in FAMILIES}
    flat |= {name: document["bench"][name] for name in _SETTINGS}
    return flat | {"recorded_paths": len(document["bench"]["paths"])}


def _inert(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if formula else cell

"""Writing a report into a folder."""

import csv
import json
from contextlib import AbstractContextManager
from pathlib import Path

import pandas as pd

from subtick.claims import claim, write_keeping
from subtick.eval.results import Results
from subtick.files import inert

_FILES = ("results.json", "results.csv", "errors.png", "report.html")
_MARK = rb'^\{\s*"version": \d+,\s*"kind": "simulated",\s*"bench":'


def claim_report(out: Path) -> AbstractContextManager[None]:
    return claim(*(out / name for name in _FILES), mark=_MARK)


def write_report(results: Results, out: Path) -> list[Path]:
    """Write results.json, results.csv, errors.png and report.html; returns their paths."""
    from subtick.eval.report.page import as_html  # so that a claim needs no plotting

    with claim_report(out):
        picture = results.plot().as_bytes(dpi=150)
        contents = (
            json.dumps(results.as_json(), indent=2),
            _as_csv(results.table),
            picture,
            as_html(results, picture).encode(errors="backslashreplace"),
        )
        return write_keeping(dict(zip((out / name for name in _FILES), contents, strict=True)))


def _as_csv(table: pd.DataFrame) -> str:
    return str(table.map(inert).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC))

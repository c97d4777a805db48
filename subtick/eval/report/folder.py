"""Writing a report into a folder."""

import csv
import json
from contextlib import AbstractContextManager
from pathlib import Path

import pandas as pd

from subtick.claims import claim, write_keeping
from subtick.eval.outcome import Outcome
from subtick.files import inert

_FILES = ("results.json", "results.csv", "errors.png", "report.html", "drawing.png")
_MARK = rb'^\{\s*"version": \d+,\s*"kind": "simulated",\s*"bench":'


def claim_report(out: Path) -> AbstractContextManager[None]:
    return claim(*(out / name for name in _FILES), mark=_MARK)


def write_report(results: Outcome, out: Path) -> list[Path]:
    """Write the files, of which drawing.png needs paths at the tip; returns their paths."""
    from subtick.eval.plots import drawing_chart, headline_chart  # a claim needs no plotting
    from subtick.eval.report.page import as_html

    with claim_report(out):
        picture, drawn = headline_chart(results).as_bytes(dpi=150), results.drawn_suite
        drawing = drawing_chart(results.case(drawn, None)).as_bytes() if drawn else None
        contents = (
            json.dumps(results.as_json(), indent=2),
            as_csv(results.table),
            picture,
            as_html(results, picture, drawing).encode(errors="backslashreplace"),
            drawing,
        )
        files = zip(_FILES, contents, strict=True)
        return write_keeping({out / name: content for name, content in files})


def as_csv(table: pd.DataFrame) -> str:
    return str(table.map(inert).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC))

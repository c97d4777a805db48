"""Writing a report into a folder, where it replaces an earlier report and nothing else."""

import csv
import json
import re
from pathlib import Path

import pandas as pd

from subtick.errors import InputError
from subtick.eval.results import FORMAT_VERSION, Results
from subtick.files import check_version, inert, write_whole

# What a file of ours has in its first bytes.
_MARKS = {
    "results.json": rb'^\{\s*"version": (?P<version>\d+),\s*"kind": "simulated",\s*"bench":',
    "results.csv": rb'^"controller","suite","kind","version",',
    "errors.png": rb"Software\0subtick bench",
    "report.html": rb'<meta name="generator" content="subtick bench">',
}
_HEAD_BYTES = 256


def check_folder(out: Path) -> None:
    """Refuse a folder in which a report would overwrite anything but an earlier report."""
    for name, mark in _MARKS.items():
        path = out / name
        if not path.exists():
            continue
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        found = re.search(mark, head)
        if head and not found:
            raise InputError(
                f"{path} is not as `subtick bench` wrote it, and a report would overwrite it; "
                "move it, or choose another --out"
            )
        if found and found.groupdict():
            check_version(path, int(found["version"]), FORMAT_VERSION)


def write_report(results: Results, out: Path) -> list[Path]:
    """Write results.json, results.csv, errors.png and report.html; returns their paths."""
    from subtick.eval.report.page import as_html  # so that `check_folder` needs no plotting

    check_folder(out)
    picture = results.plot().as_bytes(dpi=150, metadata={"Software": "subtick bench"})
    contents = (
        json.dumps(results.as_json(), indent=2).encode(),
        _as_csv(results.table).encode(),
        picture,
        as_html(results, picture).encode(errors="backslashreplace"),
    )
    for name, content in zip(_MARKS, contents, strict=True):
        write_whole(out / name, content)
    return [out / name for name in _MARKS]


def _as_csv(table: pd.DataFrame) -> str:
    return str(table.map(inert).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC))

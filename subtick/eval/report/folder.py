"""Writing a report into a folder, where it replaces an earlier report and nothing else."""

import json
import re
from pathlib import Path

from subtick.errors import InputError
from subtick.eval.bench import FORMAT_VERSION, Results
from subtick.files import check_version, write_whole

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
    from subtick.eval.report.headline import as_png  # so that `check_folder` needs no plotting
    from subtick.eval.report.page import as_html
    from subtick.eval.report.sheet import as_csv
    from subtick.eval.report.standings import Standings

    check_folder(out)
    document = results.as_json()
    standings = Standings(results, document["results"])
    contents = (
        json.dumps(document, indent=2).encode(),
        as_csv(document).encode(errors="backslashreplace"),
        as_png(standings),
        as_html(standings).encode(errors="backslashreplace"),
    )
    for name, content in zip(_MARKS, contents, strict=True):
        write_whole(out / name, content)
    return [out / name for name in _MARKS]

"""The files that `subtick bench --out` writes."""

import json
from pathlib import Path

from subtick.eval.bench import Results
from subtick.files import write_whole


def write_report(results: Results, out: Path) -> list[Path]:
    write_whole(out / "results.json", json.dumps(results.as_json()))
    return [out / "results.json"]

"""Tables in the manual are written by the code that knows their figures.

A page marks the place of a table as `<!-- table: NAME -->`, and its end as `<!-- end -->`.
"""

import re
from pathlib import Path

from subtick.eval.statistics import ratio_interval

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CLASSICAL = ["pi", "mpca", "mpc+eso", "mpc+ekf", "fitted+ekf", "mpc+particle"]
NETWORKS = ["learned", "neural"]


def best_classical(scores):
    return min(CLASSICAL, key=lambda name: scores[name].rms_mrad)


def ratio(above, below):
    """Of two controllers' RMS errors, with its paired interval."""
    low, high = ratio_interval(above, below)
    return f"{above.rms_mrad / below.rms_mrad:.2f} ({low:.2f}–{high:.2f})"


def as_markdown(rows):
    """`rows` are dicts from a heading to a cell. Columns of figures are set right."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    cells = [[str(row.get(heading, "")) for heading in headings] for row in rows]
    figures = (
        all(re.match(r"$|[-−\d]", cell) for cell in column) for column in zip(*cells, strict=True)
    )
    rule = "|".join("--:" if right else "---" for right in figures)
    lines = [f"| {' | '.join(line)} |" for line in (headings, *cells)]
    return "\n".join([lines[0], f"|{rule}|", *lines[1:]])


def with_table(text, name, rows):
    place = rf"(<!-- table: {re.escape(name)} -->\n).*?(<!-- end -->)"
    table = as_markdown(rows)
    return re.sub(place, lambda found: f"{found[1]}\n{table}\n\n{found[2]}", text, flags=re.DOTALL)


def publish(name, rows):
    """Print a table, and put it in each page that has a place for it."""
    print(f"\n{as_markdown(rows)}", flush=True)
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        if (changed := with_table(text, name, rows)) != text:
            page.write_text(changed, encoding="utf-8")

"""Write the tables and the pictures of docs/budget.md, and the README's drawing.

python benchmarks/budget.py
"""

from tables import ROOT, publish, ratio

import subtick
from subtick.eval.budget import AS_IT_IS

FILTER = "mpc+ekf"
NETWORKS = ["learned"]
IMAGES = ROOT / "docs" / "img"


def rows(found):
    figures = found.table.set_index(["change", "controller"])
    for change, scores in found.scores.items():
        row = {"change": change}
        for name in scores:
            each = figures.loc[change, name]
            ends = (round(100 * end) for end in (each.worth_low, each.worth_high))
            worth = " ({} to {} %)".format(*ends).replace("-", "−")
            row[f"`{name}`"] = f"{each.rms_mrad:.2f}" + worth * (change != AS_IT_IS)
        yield row | {"lead of `learned`": ratio(scores[FILTER], scores["learned"])}


if __name__ == "__main__":
    for suite, names in ("lerobot", NETWORKS), ("load", ["learned"]):
        found = subtick.budget([FILTER, *names], suite)
        publish(f"budget_{suite}", list(rows(found)))
        if suite == "lerobot":
            (IMAGES / "budget.png").write_bytes(found.plot().as_bytes(dpi=90))
    drawn = subtick.evaluate(["direct", FILTER, NETWORKS[-1]], "drawing", episodes=4)
    (IMAGES / "drawing.png").write_bytes(drawn.plot_drawing().as_bytes(dpi=90))

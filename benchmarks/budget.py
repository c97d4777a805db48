"""Write the tables and the pictures of docs/budget.md, and the README's drawing.

python benchmarks/budget.py
"""

from tables import ROOT, publish, ratio

import subtick
from subtick.eval.budget import AS_IT_IS

FILTER = "mpc+ekf"
NETWORKS = ["learned", "neural"]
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


def bound(suite, found):
    oracle = subtick.evaluate("mpc+oracle", suite, engine="fast").entries[0].scores
    ratios = {
        f"below `{name}`": ratio(each, oracle) for name, each in found.scores[AS_IT_IS].items()
    }
    return {"suite": f"`{suite}`", "`mpc+oracle`, mrad": f"{oracle.rms_mrad:.2f}"} | ratios


if __name__ == "__main__":
    budgets = {
        "lerobot": subtick.budget([FILTER, *NETWORKS], "lerobot"),
        "load": subtick.budget([FILTER, "learned"], "load"),
    }
    for suite, found in budgets.items():
        publish(f"budget_{suite}", list(rows(found)))
    publish("oracle", [bound(*each) for each in budgets.items()])
    (IMAGES / "budget.png").write_bytes(budgets["lerobot"].plot().as_bytes(dpi=90))
    drawn = subtick.evaluate(["direct", FILTER, NETWORKS[-1]], "drawing", episodes=4)
    (IMAGES / "drawing.png").write_bytes(drawn.plot_drawing().as_bytes(dpi=90))

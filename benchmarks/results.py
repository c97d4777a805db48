"""Print the tables of docs/results.md: test seeds 0 to 4, on MuJoCo. It takes a few minutes."""

import numpy as np

from subtick.arm.units import MRAD, TICK
from subtick.envs.suites import SUITES
from subtick.eval.bench import Bench, run_bench
from subtick.eval.statistics import ratio_interval

SIMPLE = ["direct", "inv", "solve", "mpc", "fitted+alphabeta"]
STRONG = ["mpca", "mpc+ekf", "fitted+ekf"]
COLUMNS = [*SIMPLE, *STRONG, "mpc+oracle", "mpc+gru", "learned"]
CASES = [("drift", rate) for rate in (100, 60, 50)] + [(suite, 30) for suite in SUITES]


def score(suite, rate_hz):
    names = COLUMNS if rate_hz == 30 else [*STRONG, "mpc+gru", "learned"]
    results = run_bench(Bench(names, [suite], seeds=5, rate_hz=rate_hz))
    return {entry.controller: entry.scores for entry in results.entries}


def best_classical(scores):
    return min(set(scores) & {*SIMPLE, *STRONG}, key=lambda name: scores[name].rms_mrad)


def ratio(above, below):
    low, high = ratio_interval(above, below)
    return f"{above.rms_mrad / below.rms_mrad:.2f} ({low:.2f}–{high:.2f})"


def errors(scores):
    return {
        f"`{name}`": f"{scores[name].rms_mrad:#.3g}" if name in scores else "" for name in COLUMNS
    }


def ratios(scores):
    best = best_classical(scores)
    return {
        "`learned` below `mpca`": ratio(scores["mpca"], scores["learned"]),
        "best classical": f"`{best}`",
        "`learned` below it": ratio(scores[best], scores["learned"]),
        "`mpc+gru` below `mpca`": ratio(scores["mpca"], scores["mpc+gru"]),
    }


def details(scores):
    figures = {
        "estimate, mrad": "{estimate_rms_mrad:.3f}",
        "100 ms ahead, mrad": "{forecast_rms_mrad:.2f}",
        "jitter, mrad": "{jitter_mrad:.1f}",
        "hold reversals, 1/s": "{hold_reversals_per_s:.2f}",
    }
    pair = [scores[name].summary() for name in ("mpca", "learned")]
    return {
        name: " → ".join(form.format(**each) for each in pair) for name, form in figures.items()
    }


def losses(scores):
    ours, mpca, best = (
        np.sqrt(scores[name].squares) for name in ("learned", "mpca", best_classical(scores))
    )
    holds = scores["learned"].family == 0
    return {
        "holds lost to the best classical": f"{np.mean((ours > best)[holds]):.0%}",
        "moving episodes lost to it": f"{np.mean((ours > best)[~holds]):.0%}",
        "worst episode over `mpca`'s": f"{np.max(ours / mpca):.1f} ×",
        "episodes over 2 × `mpca` + ½ tick": str(np.sum(ours > 2 * mpca + TICK / MRAD / 2)),
    }


def main():
    scored = [score(*case) for case in CASES]
    cases = sorted(zip(CASES, scored, strict=True), key=lambda pair: pair[0][1])
    for cells in (errors, ratios, details, losses):
        headings = list(cells(scored[0]))
        print(f"\n| suite | {' | '.join(headings)} |\n|---|{'--:|' * len(headings)}")
        for (suite, rate_hz), scores in cases:
            label = f"`{suite}`" + (f", {rate_hz} Hz" if rate_hz != 30 else "")
            print(f"| {label} | {' | '.join(cells(scores).values())} |")


if __name__ == "__main__":
    main()

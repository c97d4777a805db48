"""Write the manual's tables of parameters from their declarations. A test keeps them current.

python benchmarks/declared.py
"""

from tables import publish

from subtick.arm.constants import BUILT_IN
from subtick.arm.parameters import PARAMETERS, allowed_range
from subtick.envs.effects import EFFECTS
from subtick.envs.factors import OTHER_FACTORS
from subtick.learned import features, outputs, planner, planner_features


def parameters():
    for name, field in PARAMETERS.items():
        yield {
            "parameter": f"`{name}`",
            "is": ", in ".join(filter(None, [field.description, field.title])),
            "range": "{:g} to {:g}".format(*allowed_range(name)),
            "default": "" if field.is_required() else f"{field.default:.4g}",
            "`lerobot`": f"{getattr(BUILT_IN['lerobot'][0], name):.4g}",
        }


def ideal_constants():
    for name in ("study", "so101", "sticky"):
        shown = "kp", "damping", "dead_time", "band", "dry", "load_share"
        joint = BUILT_IN[name][0]
        yield {"constants": f"`{name}`"} | {f"`{key}`": f"{getattr(joint, key):g}" for key in shown}


def other_factors():
    for name, (low, high, unit, meaning) in OTHER_FACTORS.items():
        yield {"factor": f"`{name}`", "is": meaning, "range": f"{low:g} to {high:g} {unit}".strip()}


def effects():
    for name, effect in EFFECTS.items():
        yield {"effect": name, "is": effect.meaning}


def _named(heading, meanings):
    return [{heading: f"`{name}`", "is": meaning} for name, meaning in meanings.items()]


TABLES = {
    each.__name__: list(each()) for each in (parameters, ideal_constants, other_factors, effects)
} | {
    "observer_features": _named("feature", features.MEANINGS),
    "observer_outputs": [
        {"output": f"`{name}`", "corrects": meaning, "unit": f"{size:g} {unit}".strip()}
        for name, (size, unit, meaning) in outputs.DECLARED.items()
    ],
    "neural_features": _named(
        "feature", {name: each.meaning for name, each in planner_features.FEATURES.items()}
    ),
    "neural_outputs": _named("output", planner.OUTPUTS | planner.SIDE_OUTPUTS),
}

if __name__ == "__main__":
    for name, rows in TABLES.items():
        publish(name, rows)

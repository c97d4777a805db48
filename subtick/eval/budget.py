"""The error budget: what each effect costs a controller, and what each truth would be worth."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from subtick.arm.constants import ConstantsSource, as_records
from subtick.arm.timing import period
from subtick.claims import claim, write_keeping
from subtick.control.controller import Controller
from subtick.controllers import TRUTHS, SettingsFiles
from subtick.envs.draws import Draws
from subtick.envs.effects import EFFECTS
from subtick.envs.suites import SuiteSource, get_suite
from subtick.eval.evaluate import EPISODES, evaluate, labelled, stepper_maker
from subtick.eval.metrics import Scores
from subtick.eval.oracle import Oracle
from subtick.eval.outcome import Conditions
from subtick.eval.report.folder import as_csv
from subtick.eval.statistics import ratio_interval, rms_interval

if TYPE_CHECKING:
    from subtick.charts import Chart

FORMAT_VERSION = 1
AS_IT_IS = "as it is"
_GIVEN = {f"true {truth}": (truth,) for truth in TRUTHS} | {"all three truths": TRUTHS}
_FILES = ("budget.json", "budget.csv", "budget.png")


@dataclass(frozen=True)
class Budget:
    """The outcome of `budget`. Every figure in it is simulated.

    Attributes:
        scores: by the change and then by the controller, all on the same episodes.
    """

    conditions: Conditions
    scores: dict[str, dict[str, Scores]] = field(repr=False)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each controller and change. `worth` is the share of the error that goes."""
        return pd.DataFrame(
            {"controller": name, "change": change} | _figures(self.scores[AS_IT_IS][name], scores)
            for change, each in self.scores.items()
            for name, scores in each.items()
        )

    def plot(self) -> "Chart":
        """What each change is worth, with a panel for each controller."""
        from subtick.eval.plots import budget_chart  # matplotlib is slow to import

        return budget_chart(self.table, self.conditions)

    def as_json(self) -> dict[str, Any]:
        head = {"version": FORMAT_VERSION, "kind": "simulated", "budget": asdict(self.conditions)}
        return head | {"results": self.table.to_dict("records")}

    def save(self, folder: str | Path) -> list[Path]:
        """Write budget.json, budget.csv and budget.png into `folder`; returns their paths."""
        with claim_budget(Path(folder)):
            table = self.table.assign(kind="simulated", version=FORMAT_VERSION)
            contents = json.dumps(self.as_json(), indent=2), as_csv(table), self.plot().as_bytes()
            paths = (Path(folder, name) for name in _FILES)
            return write_keeping(dict(zip(paths, contents, strict=True)))

    def _repr_html_(self) -> str:
        return str(self.table.to_html(index=False, float_format="{:.3g}".format))


def claim_budget(out: Path) -> AbstractContextManager[None]:
    return claim(*(out / name for name in _FILES), mark=rb'"kind": "simulated",\s*"budget":')


def budget(
    controllers: Sequence[str] | Mapping[str, Any] | str = "mpc+ekf",
    suite: SuiteSource = "lerobot",
    episodes: int = EPISODES,
    *,
    seed: int = 0,
    split: str = "test",
    rate_hz: float = 30,
    constants: ConstantsSource | None = None,
    settings: SettingsFiles | str | Path = (),
    on_progress: Callable[[float], None] = lambda share: None,
) -> Budget:
    """Take one effect at a time out of a suite, and hand over one truth at a time.

    The arguments are those of `evaluate`. Effects that the suite does not have are left out, and
    a policy is handed no truths.
    """
    named, whole = labelled(controllers), get_suite(suite)
    files = [settings] if isinstance(settings, str | Path) else settings
    how: dict[str, Any] = {"seed": seed, "split": split, "rate_hz": rate_hz, "engine": "fast"}
    how |= {"episodes": episodes, "constants": constants}
    first = evaluate(named, whole, settings=files, **how)

    drawn = whole.draw(
        Draws.of(split, seed, np.arange(min(episodes, EPISODES))), rate_hz, constants
    )
    cases = {
        f"without {name}": (named, whole.without(name), files)
        for name, effect in EFFECTS.items()
        if effect.is_in(drawn)
    }
    told = as_records(whole.nominal(constants)), period(rate_hz)
    made = {label: stepper_maker(label, each, files)(*told) for label, each in named.items()}
    able = {label: each for label, each in made.items() if type(each) is Controller}
    for change, truths in _GIVEN.items() if able else ():
        cases[change] = {label: Oracle(each, truths) for label, each in able.items()}, whole, ()

    scores = {AS_IT_IS: {entry.controller: entry.scores for entry in first.entries}}
    for change, (steppers, varied, own_files) in cases.items():
        on_progress(len(scores) / (1 + len(cases)))
        entries = evaluate(steppers, varied, settings=own_files, **how).entries
        scores[change] = {entry.controller: entry.scores for entry in entries}
    return Budget(first.conditions, scores)


def _figures(before: Scores, after: Scores) -> dict[str, float]:
    (low, high), (least, most) = rms_interval(after), ratio_interval(after, before)
    errors = {"rms_mrad": after.rms_mrad, "rms_mrad_low": low, "rms_mrad_high": high}
    worth = 1 - after.rms_mrad / before.rms_mrad
    return errors | {"worth": worth, "worth_low": 1 - most, "worth_high": 1 - least}

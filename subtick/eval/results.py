"""What `evaluate` returns: an outcome, with the ways to draw and to save it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from subtick.errors import require_within
from subtick.eval.outcome import Outcome

if TYPE_CHECKING:  # matplotlib is slow to import, so each method does that for itself
    from subtick.charts import Chart

Value = float | Sequence[float] | None  # of the varied factor, or of each of two


class Results(Outcome):
    """The outcome of `evaluate`. Every figure in it is simulated."""

    def plot(self) -> "Chart":
        """Error against the varied factors; without any, each controller's error on each suite."""
        from subtick.eval import plots

        return plots.headline_chart(self)

    def plot_episode(
        self, episode: int | None = None, suite: str | None = None, value: Value = None
    ) -> "Chart":
        """Each joint's error under every controller, on one episode; by default a moving one."""
        from subtick.eval import plots

        entries = self.case(suite, value)
        episode = entries[0].sample if episode is None else episode
        require_within("the episode", episode, 0, len(entries[0].traces.angle) - 1)
        return plots.episode_chart({e.controller: e.traces[episode] for e in entries})

    def plot_drawing(self, suite: str | None = None, value: Value = None) -> "Chart":
        """What each controller's tip traced in the first four episodes, over the target's line."""
        from subtick.eval import plots

        return plots.drawing_chart(self.case(suite or self.drawn_suite, value))

    def save(self, folder: str | Path) -> list[Path]:
        """Write the report into `folder`, as `subtick bench --out` does; returns its files."""
        from subtick.eval.report.folder import write_report

        return write_report(self, Path(folder))

"""Listing runs, and setting them side by side."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from data_prep.errors import UserError
from zoo.api.messages import Messages, tell
from zoo.api.opening import AnyRun, open_results
from zoo.comparison import ablation, summaries
from zoo.comparison.advice import advice, verdict
from zoo.comparison.leaderboard import differing_settings, leaderboard
from zoo.comparison.ranking import Ranking
from zoo.comparison.table import Table
from zoo.reports import plots
from zoo.reports.comparison_page import check_page_path, comparison_page
from zoo.reports.curves import curves
from zoo.store.files import write_output
from zoo.store.results import Results
from zoo.store.run import Run, all_runs
from zoo.tracking.tracker import Tracker

if TYPE_CHECKING:
    import pandas as pd


def runs(experiment: str | None = None) -> "pd.DataFrame":
    """Returns this folder's runs, as `zoo runs --csv` does. Only those of one `group` compare."""
    return Leaderboard.of_folder(experiment).frame()


def compare(*runs: AnyRun | Iterable[AnyRun]) -> "pd.DataFrame":
    """Returns a row for each run: the settings that differ, and its `difference` from the first."""
    given: list[AnyRun] = []
    for one in runs:
        if isinstance(one, str) or not isinstance(one, Iterable):
            given.append(one)
        else:
            given.extend(one)
    return Comparison(given).frame()


class Leaderboard:
    """Runs, best first, in each form that they can be shown in."""

    def __init__(self, results: Sequence[Results], by_experiment: bool = False) -> None:
        self.ranking = Ranking.of_runs(results, by_experiment)

    @staticmethod
    def of_folder(experiment: str | None) -> "Leaderboard":
        found = all_runs(tell)
        chosen = Tracker(Messages()).runs_in(experiment, found) if experiment else found
        return Leaderboard([run.results() for run in chosen], by_experiment=True)

    def table(self) -> Table:
        """Returns the table for people to read, with a row for all the seeds of a recipe."""
        return leaderboard(self.ranking, self.ranking.best_first)

    def tables(self) -> list[Table]:
        """Returns an ablation's steps, if there is one, and the ranking unless they show it all."""
        steps = ablation.steps_of(self.ranking)
        tables = []
        if steps:
            tables.append(ablation.steps_table(self.ranking, steps))
        if len(steps) != len(self.ranking.as_given):
            tables.append(self.table())
        return tables

    def summaries(self) -> list[summaries.Summary]:
        return [*summaries.ranked_summaries(self.ranking).values()]

    def spreadsheet(self) -> Table:
        """Returns the table for programs to read, with a row for each run."""
        return summaries.spreadsheet(self.summaries())

    def frame(self) -> "pd.DataFrame":
        for caution in self.ranking.cautions():
            tell(caution)
        return self.spreadsheet().frame()

    def advice(self) -> list[str]:
        return advice(self.ranking)

    def save(
        self,
        plot: Path | None = None,
        page: Path | None = None,
        against: str = "tokens",
        remarks: Sequence[str] = (),
    ) -> None:
        """Writes the plot, the page or both. Neither is written if the other's path is refused."""
        if page:
            check_page_path(page)
        if plot:
            plots.check_picture_path(plot)
            panels = curves(self.ranking, tell, against)
            write_output(plot, plots.draw(panels, plot.suffix[1:].lower()))
        if page:
            write_output(page, comparison_page(self.ranking, remarks).encode())


class Comparison(Leaderboard):
    """Runs in the order given, each tested against the first."""

    def __init__(self, given: Sequence[AnyRun]) -> None:
        if not given:
            raise UserError("there is nothing to compare: name some runs")
        opened = [*map(open_results, given)]
        self._results = [results for results, _ in opened]
        self._runs: list[Run] = [run for _, run in opened if run]
        super().__init__(self._results)

    def table(self) -> Table:
        """Returns the leaderboard turned sideways, with the settings that differ below it."""
        columns = self.ranking.as_given
        table = leaderboard(self.ranking, columns).sideways()
        rows = list(table.rows)
        if any(one.spread is not None for one in columns):
            each = (", ".join(f"{score:.4f}" for score in one.scores) for one in columns)
            rows.append(["valid bpb of each", *each])
        settings = differing_settings([one.results for one in columns])
        return Table(table.header, [*rows, *([key, *cells] for key, cells in settings.items())])

    def summaries(self) -> list[summaries.Summary]:
        return summaries.compared_summaries(self.ranking, self._results)

    def spreadsheet(self) -> Table:
        return summaries.compared_spreadsheet(self.ranking, self._results)

    def verdicts(self) -> list[str]:
        first, *others = self.ranking.as_given
        lines = (verdict(first, other) for other in others)
        return [line for line in lines if line]

    def links(self) -> tuple[dict[str, str], bool]:
        """Returns the addresses of MLflow's pages for these runs, and whether its UI is running."""
        tracker = Tracker(Messages())
        are_all_runs = len(self._runs) == len(self._results)
        links = tracker.comparison_links(self._runs) if are_all_runs else {}
        return links, tracker.is_ui_running

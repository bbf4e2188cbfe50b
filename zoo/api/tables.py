"""Runs, comparisons and sweeps as data frames."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from data_prep.errors import UserError
from zoo.api.model import TrainedModel, run_of, tell
from zoo.api.texts import AnyPath, AnyText, text_keys
from zoo.api.training import script_of, shown_progress
from zoo.comparison import ranking
from zoo.reports import curves
from zoo.settings import Recipe
from zoo.store.run import Run, all_runs
from zoo.training.job import Options
from zoo.training.start import Request

if TYPE_CHECKING:
    import pandas as pd

AnyRun = TrainedModel | AnyPath


def runs(experiment: str | None = None) -> "pd.DataFrame":
    """This folder's runs, as `zoo runs --csv` gives them. Only those of one `group` compare."""
    found = [run for run in all_runs(tell) if experiment in (None, run.record.experiment)]
    summaries = ranking.summaries(ranking.contenders(found, by_experiment=True))
    return _frame(found, sorted(summaries.values(), key=curves.place))


def compare(*runs: AnyRun | Iterable[AnyRun]) -> "pd.DataFrame":
    """A row for each run, with the settings that differ and its `difference` from the first."""
    listed = (
        [one] if not isinstance(one, Iterable) or isinstance(one, str) else one for one in runs
    )
    chosen = [run_of(run) for some in listed for run in some]
    if not chosen:
        raise UserError("there is nothing to compare: name some runs")
    curves.require_results(chosen)
    summaries = ranking.summaries(ranking.contenders(chosen))
    frame = _frame(chosen, [summaries[run] for run in chosen])
    first, *others = (ranking.Contender([run], run.name) for run in chosen)
    gaps = [{}, *(ranking.difference(first, other) or {} for other in others)]
    columns = {"difference": "bpb", "difference_low": "low", "difference_high": "high"}
    more = {name: [gap.get(key, float("nan")) for gap in gaps] for name, key in columns.items()}
    for key, values in curves.differing_settings([[run] for run in chosen]).items():
        more[key] = [None if value == "" else value for value in values]
    return frame.assign(**more)


def sweep(
    recipe: Recipe | AnyPath,
    settings: Mapping[str, Any] | None = None,
    *,
    seeds: int | None = None,
    trials: int | None = None,
    text: AnyText | None = None,
    valid: AnyText | None = None,
    test: AnyText | None = None,
    name: str | None = None,
    experiment: str | None = None,
    backend: str | None = None,
    device: str = "auto",
    offline: bool = False,
    quiet: bool = False,
) -> "pd.DataFrame":
    """As `zoo sweep`, with a row for each setting. A list varies a key, as does "LOW..HIGH"."""
    import pandas as pd

    from zoo.experiments.sweep.plan import SweepPlan
    from zoo.experiments.sweep.summary import ranked
    from zoo.experiments.sweep.whole import run_sweep

    keys = {key: _as_typed(value) for key, value in (settings or {}).items()}
    shared = Request(
        script_of(recipe), text_keys(text=text, valid=valid, test=test), None, experiment
    )
    plan = SweepPlan.parse(shared, keys, seeds, trials)
    with shown_progress(quiet) as progress:
        _, summary, _ = run_sweep(plan, name, None, Options(backend, device, offline), progress)
    for caution in summary["cautions"]:
        tell(caution)
    rows = []
    for result in ranked(summary["results"]):
        used = plan.first_recipe(result["settings"]).flat()  # as numbers, where they were text
        row = {key: used.get(key, value) for key, value in result["settings"].items()}
        row |= {key: result[key] for key in ("mean", "spread", "group", "lossy")}
        row |= {"left_out_bytes": result["left_out_bytes"], "doubts": " ".join(result["doubts"])}
        rows.append(row | {"runs": [*result["runs"]], "outcomes": [*result["runs"].values()]})
    return pd.DataFrame(rows)


def _as_typed(value: object) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(str, value))
    return str(value)


def _frame(found: Sequence[Run], summaries: Sequence[dict[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    for caution in curves.cautions(found):
        tell(caution)
    header, *rows = curves.spreadsheet(summaries)
    return pd.DataFrame(rows, columns=header)

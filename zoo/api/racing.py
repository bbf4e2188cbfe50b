"""Training one recipe or several. Several recipes, or several seeds, make a race."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

from data_prep.errors import UserError
from zoo.api.comparing import Leaderboard
from zoo.api.opening import AnyRun, open_model
from zoo.api.requests import AnyRecipe, Machine, Overrides, scripts_with_overrides
from zoo.api.texts import AnyText, text_overrides
from zoo.api.training import is_chief, train
from zoo.comparison.ranking import Ranking
from zoo.experiments.race import Race, entrants
from zoo.settings import Recipe
from zoo.settings.scripts import MOST_SEEDS
from zoo.store.run import RACE_PAGE, REPORTS, Run, as_name
from zoo.tracking.tracker import Tracker
from zoo.training.start import Request

if TYPE_CHECKING:
    import pandas as pd


def race(
    recipes: Iterable[AnyRecipe] | AnyRecipe,
    overrides: Overrides | None = None,
    *,
    seeds: int | None = None,
    text: AnyText | None = None,
    valid: AnyText | None = None,
    test: AnyText | None = None,
    name: str | None = None,
    experiment: str | None = None,
    start_from: AnyRun | None = None,
    register: str | None = None,
    backend: str | None = None,
    device: str = "auto",
    devices: int = 1,
    workers: int | None = None,
    offline: bool = False,
    send_text: bool = False,
    quiet: bool = False,
) -> "pd.DataFrame":
    """Trains as `zoo run A B --seeds N` does. Returns the rows of `zoo.runs` for these runs.

    The best comes first.
    """
    several = [recipes] if isinstance(recipes, str | os.PathLike | Recipe) else [*recipes]
    changes = {**(overrides or {}), **text_overrides(text=text, valid=valid, test=test)}
    requests = requests_for(several, changes, seeds, name, experiment, start_from)
    machine = Machine(
        backend=backend,
        device=device,
        devices=devices,
        offline=offline,
        quiet=quiet,
        workers=workers,
        send_text=send_text,
    )
    return train_all(requests, machine, register).leaderboard.frame()


def requests_for(
    recipes: Sequence[AnyRecipe],
    overrides: Overrides,
    seeds: int | None,
    name: str | None,
    experiment: str | None,
    start_from: AnyRun | None,
) -> list[Request]:
    """Returns a request for each run. If `seeds` is None, the scripts say how many seeds."""
    scripts = scripts_with_overrides(recipes, overrides)
    if seeds is None:
        seeds = max(script.seeds for script, _ in scripts)
    if not isinstance(seeds, Integral) or not 1 <= seeds <= MOST_SEEDS:
        raise UserError(f"--seeds cannot be {seeds!r}: give a whole number from 1 to {MOST_SEEDS}")
    parent = None if start_from is None else open_model(start_from)
    requests = []
    for script, changes in scripts:
        ending = as_name(script.step) if script.step else script.name
        own_name = f"{name}-{ending}" if name and len(scripts) > 1 else name
        requests.append(Request(script, changes, own_name, experiment, parent))
    return entrants(requests, seeds)


@dataclass(frozen=True)
class TrainingResult:
    runs: list[Run]
    leaderboard: Leaderboard
    page: Path | None = None  # of a race
    page_link: str | None = None


def train_all(
    requests: Sequence[Request],
    machine: Machine,
    register: str | None = None,
    on_end: Callable[[Run], None] = lambda _: None,
) -> TrainingResult:
    """Trains every request, and calls `on_end` as each run ends.

    `register` is the name under which the winner goes into MLflow's registry.
    """
    with machine.training_context() as context:
        tracker = context.tracker
        if register is not None:
            if all(one.script.recipe.model.fitted_by == "nothing" for one in requests):
                raise UserError(
                    "a model that was trained elsewhere cannot be registered: drop --register"
                )
            tracker.check_registry(register)
        is_race = len(requests) > 1
        runs = []
        if is_race:
            for run in Race(requests, context.options, context.progress):
                runs.append(run)
                tracker.await_link(run)
                on_end(run)
        else:
            run = train(requests[0], context)
            runs.append(run)
            tracker.wait_until_sent()
            on_end(run)
        runs.sort(key=lambda run: run.record.trial or 0)
        leaderboard = Leaderboard([run.results() for run in runs])
        page = None
        link = None
        if is_race and is_chief():
            # The page goes among the best run's reports, where MLflow and `zoo rm` both find it.
            best = next(run for run in runs if run.name == leaderboard.summaries()[0]["name"])
            page = best.folder / REPORTS / RACE_PAGE
            leaderboard.save(page=page)
            if best.mlflow_link:
                link = tracker.send(best, page.name)
        if register is not None and is_chief() and len(runs) == len(requests):
            _register_winner(runs, register, tracker, context.progress.tell)
    return TrainingResult(runs, leaderboard, page, link)


def _register_winner(
    runs: Sequence[Run], name: str, tracker: Tracker, tell: Callable[[str], None]
) -> None:
    """Registers the best seed of the best recipe, leaving out any model trained elsewhere."""
    own = {run.name: run for run in runs if not run.record.is_yardstick}
    if winner := Ranking.of_runs([run.results() for run in own.values()]).winner:
        best_seed = min(winner.runs, key=lambda run: run.score or 0)
        tracker.register(own[best_seed.name], name)
    else:
        tell(f"No run is the winner, so none is registered: use `zoo sync RUN --register {name}`.")

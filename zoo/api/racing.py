"""Training recipes, which is a race if there are several of them or of their seeds."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

from data_prep.errors import UserError
from zoo.api.comparing import Leaderboard
from zoo.api.endings import is_chief
from zoo.api.references import AnyRun, open_model
from zoo.api.requests import AnyRecipe, Machine, Overrides, with_their_keys
from zoo.api.texts import AnyText, text_keys
from zoo.api.training import train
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
    """As `zoo run A B --seeds N`, with a row for each run, best first, as `zoo.runs` gives them."""
    several = [recipes] if isinstance(recipes, str | os.PathLike | Recipe) else [*recipes]
    changes = {**(overrides or {}), **text_keys(text=text, valid=valid, test=test)}
    requests = entries(several, changes, seeds, name, experiment, start_from)
    machine = Machine(backend, device, devices, offline, quiet, workers, send_text)
    return train_all(requests, machine, register).leaderboard.frame()


def entries(
    recipes: Sequence[AnyRecipe],
    overrides: Overrides,
    seeds: int | None,
    name: str | None,
    experiment: str | None,
    start_from: AnyRun | None,
) -> list[Request]:
    """A request for each run. With no number of `seeds`, a script's own counts."""
    scripts = with_their_keys(recipes, overrides)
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
    """`register` is the name under which the winner goes into MLflow's registry."""
    with machine.at_work() as here:
        if register is not None:
            if all(one.script.recipe.model.fitted_by == "nothing" for one in requests):
                raise UserError(
                    "a model that was trained elsewhere cannot be registered: drop --register"
                )
            here.tracker.check_registry(register)
        is_race, runs = len(requests) > 1, []
        for run in (
            Race(requests, here.options, here.progress) if is_race else [train(requests[0], here)]
        ):
            runs.append(run)
            if is_race:
                here.tracker.await_link(run)
            else:
                here.tracker.settle()
            on_end(run)
        runs.sort(key=lambda run: run.record.trial or 0)
        leaderboard, page, link = Leaderboard([run.results() for run in runs]), None, None
        if is_race and is_chief():
            # Among the best run's reports, where MLflow and `zoo rm` both find it.
            best = next(run for run in runs if run.name == leaderboard.summaries()[0]["name"])
            leaderboard.save(page=(page := best.folder / REPORTS / RACE_PAGE))
            link = here.tracker.send(best, page.name) if best.link else None
        if register is not None and is_chief() and len(runs) == len(requests):
            _register_winner(runs, register, here.tracker, here.progress.tell)
    return TrainingResult(runs, leaderboard, page, link)


def _register_winner(
    runs: Sequence[Run], name: str, tracker: Tracker, tell: Callable[[str], None]
) -> None:
    """The best seed of the best recipe, yardsticks apart."""
    own = {run.name: run for run in runs if not run.record.is_yardstick}
    if winner := Ranking.of_runs([run.results() for run in own.values()]).winner:
        tracker.register(own[min(winner.runs, key=lambda run: run.score or 0).name], name)
    else:
        tell(f"No run is the winner, so none is registered: use `zoo sync RUN --register {name}`.")

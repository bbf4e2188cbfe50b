"""The runs of one `auto`, with its name, text and budget: all that it needs to carry on."""

import re
import uuid
from collections.abc import Mapping
from dataclasses import replace

from data_prep import cache
from data_prep.errors import UserError
from data_prep.progress import Progress
from data_prep.reading import Reading
from data_prep.tokens import Prepared
from zoo.experiments.auto.budget import Budget
from zoo.experiments.auto.plan import AutoPlan
from zoo.settings.scripts import AUTO
from zoo.store.auto_status import runs_of_same_auto
from zoo.store.record import AutoInfo
from zoo.store.run import RUNS, Run, all_runs, check_name
from zoo.store.run_text import TextLoader, tokenize
from zoo.training.neural.checkpoints import Checkpoints
from zoo.training.start import Request

_LONGEST_NAME = 70  # which leaves room for each run's own label


class AutoRuns:
    """The runs of one `auto`.

    It takes over the runs of the latest such command, if that was stopped or was named. Otherwise
    it begins with none.
    """

    def __init__(self, plan: AutoPlan, budget: Budget, progress: Progress) -> None:
        self.plan = plan
        self.texts = TextLoader()
        runs = all_runs()
        earlier = self._find_earlier(runs, progress)
        self.text = self.texts.of(plan.recipe.data, progress)
        if earlier and earlier[0].record.auto:
            self.name = earlier[0].record.auto.name
            self.id = str(earlier[0].record.race)
        else:
            self.name = _free_name(plan.name, runs)
            self.id = f"{self._digest(self.text.digests)}-{uuid.uuid4().hex}"
        spent = max(map(_seconds_spent_by_end_of, earlier), default=0)
        self.budget = replace(budget, began=budget.began - spent)
        self._first_number = max((run.record.trial or 0 for run in earlier), default=-1) + 1
        self._requested: list[str] = []  # the labels of the runs that this command has asked for

    def by_label(self) -> dict[str, Run]:
        """Read the runs from disk, in the order in which they were asked for.

        A run's label is its name without that of the auto, such as "lstm" for "auto-1-lstm".
        """
        own = [run for run in all_runs() if run.record.race == self.id]
        own.sort(key=lambda run: run.record.trial or 0)
        return {run.name.removeprefix(f"{self.name}-"): run for run in own}

    def labels(self) -> set[str]:
        """The labels that are taken, including those of runs that a worker has yet to make."""
        return {*self.by_label(), *self._requested}

    def request(self, label: str, recipe: str, overrides: Mapping[str, object]) -> Request:
        began = round(self.budget.spent, 1)
        number = self._first_number + len(self._requested)
        place = AutoInfo(name=self.name, megabytes=self.plan.megabytes, began=began)
        self._requested.append(label)
        request = self.plan.request(recipe, overrides)
        name = f"{self.name}-{label}"
        return replace(request, name=name, race=self.id, trial=number, auto=place)

    def prepared(self, tokenizer_keys: Mapping[str, object], progress: Progress) -> Prepared:
        """Tokenize the text as a run with these overrides of `tokenizer.` would."""
        recipe = self.plan.request("kneser-ney", tokenizer_keys).recipe()
        return tokenize(recipe, self.text, self.plan.parent, progress)

    def _find_earlier(self, runs: list[Run], progress: Progress) -> list[Run]:
        """Find the runs of an earlier command that this one carries on.

        If there are any, `self.texts` then reads by the rules of the release that made them.
        """
        loaders = {Reading.version: self.texts}
        is_piped = "-" in self.plan.recipe.data.text  # and so can be read by one set of rules only
        for run in reversed(runs):
            record = run.record
            if not (record.race or "").startswith(self._digest(record.digests)):
                continue
            earlier = runs_of_same_auto(run, runs)
            if not self.plan.name and any(map(has_won, earlier)):
                return []
            version = record.reading.version
            texts = loaders.setdefault(version, TextLoader(version))
            is_same = texts.of(self.plan.recipe.data, progress).digests == record.digests
            if is_same or is_piped:
                self.texts = texts
                return earlier if is_same else []
        return []

    def _digest(self, text_digests: Mapping[str, str]) -> str:
        plan = self.plan
        return cache.key_of(AUTO, plan.flat(), text_digests, plan.name, plan.experiment)


def _seconds_spent_by_end_of(run: Run) -> float:
    """How much of the budget was spent when this run ended, or was last saved.

    Work that was lost when it stopped does not count.
    """
    record = run.record
    seconds = record.seconds
    if record.is_neural:
        seconds = max(seconds, Checkpoints(run.folder).newest_position().seconds)
    return seconds + (record.auto.began if record.auto else 0)


def has_won(run: Run) -> bool:
    return bool(run.record.auto and run.record.auto.has_won)


def _free_name(given: str | None, runs: list[Run]) -> str:
    """The given name if nothing clashes with it, or the next "auto-N" if none is given."""
    taken = {run.record.auto.name for run in runs if run.record.auto}
    folders = [path.name for path in RUNS.glob("*")]
    if given is None:
        matches = (re.match(rf"{AUTO}-(\d+)(-|$)", name) for name in [*taken, *folders])
        highest = max((int(match[1]) for match in matches if match), default=0)
        return f"{AUTO}-{highest + 1}"
    if len(check_name(given)) > _LONGEST_NAME:
        raise UserError(f"auto adds to its name for each run: keep it to {_LONGEST_NAME} letters")
    if given in taken:
        raise UserError(
            f"an auto named {given} exists, with other settings or text: choose another"
        )
    for name in folders:
        if name.startswith(f"{given}-"):
            raise UserError(
                f"auto names its runs {given}-…, and {name} exists: choose another name"
            )
    return given

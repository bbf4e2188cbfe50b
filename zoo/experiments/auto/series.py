"""The runs of one `auto`, its name and its clock. They are all that it needs to carry on."""

import itertools
import re
import time
import uuid
from collections.abc import Mapping
from dataclasses import replace

from data_prep import cache
from data_prep.errors import UserError
from zoo.experiments.auto.plan import AutoPlan
from zoo.settings.scripts import AUTO
from zoo.store.record import AutoPlace
from zoo.store.run import RUNS, Run, all_runs, check_name
from zoo.store.standing import runs_beside
from zoo.training.start import Request

_LONGEST_NAME = 70  # which leaves room for each run's own label


class Series:
    """That of the latest such command if it was stopped, or was named. Otherwise a new one."""

    def __init__(self, plan: AutoPlan, text_digests: Mapping[str, str], began: float) -> None:
        self.plan, self._began, runs = plan, began, all_runs()
        digest = cache.key_of(AUTO, plan.flat(), text_digests, plan.name, plan.experiment)
        alike = [run for run in runs if (run.record.race or "").startswith(digest)]
        earlier = runs_beside(alike[-1], runs) if alike else []
        if not plan.name and any(map(has_won, earlier)):
            earlier = []
        if earlier and (place := earlier[0].record.auto):
            self.name, self._id = place.name, earlier[0].record.race
        else:
            self.name, self._id = _free_name(plan.name, runs), f"{digest}-{uuid.uuid4().hex}"
        self._asked = max((run.record.trial or 0 for run in earlier), default=-1) + 1

    @property
    def seconds_spent(self) -> float:
        return time.time() - self._began

    @property
    def seconds_left(self) -> float:
        return 60 * self.plan.minutes - self.seconds_spent

    def go_on_from(self, seconds: float) -> None:
        self._began = time.time() - seconds

    def runs(self) -> dict[str, Run]:
        """As they now stand, by label and in the order in which they were asked for."""
        own = [run for run in all_runs() if run.record.race == self._id]
        own.sort(key=lambda run: run.record.trial or 0)
        return {run.name.removeprefix(f"{self.name}-"): run for run in own}

    def request(self, label: str, recipe: str, overrides: Mapping[str, object]) -> Request:
        began = round(self.seconds_spent, 1)
        place = AutoPlace(name=self.name, megabytes=self.plan.megabytes, began=began)
        self._asked += 1
        request, name = self.plan.request(recipe, overrides), f"{self.name}-{label}"
        return replace(request, name=name, race=self._id, trial=self._asked - 1, auto=place)


def has_won(run: Run) -> bool:
    return bool(run.record.auto and run.record.auto.has_won)


def _free_name(given: str | None, runs: list[Run]) -> str:
    taken = {run.record.auto.name for run in runs if run.record.auto}
    folders = [path.name for path in RUNS.glob("*")]
    if given is None:
        numbers = (
            re.match(rf"{AUTO}-(\d+)(-|$)", name) for name in itertools.chain(taken, folders)
        )
        return f"{AUTO}-{max((int(match[1]) for match in numbers if match), default=0) + 1}"
    if len(check_name(given)) > _LONGEST_NAME:
        raise UserError(f"auto adds to its name for each run: keep it to {_LONGEST_NAME} letters")
    if given in taken:
        raise UserError(
            f"an auto named {given} exists, with other settings or text: choose another"
        )
    if clash := next((name for name in folders if name.startswith(f"{given}-")), None):
        raise UserError(f"auto names its runs {given}-…, and {clash} exists: choose another name")
    return given

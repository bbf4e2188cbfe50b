"""A sweep as it is stored: its folder, its Optuna study, and which run is which trial."""

import contextlib
import re
import time
import uuid
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from filelock import FileLock

from data_prep import cache
from data_prep.errors import UserError
from data_prep.manifest import MANIFEST, Manifest
from data_prep.prepared_text import Text
from data_prep.progress import Progress
from data_prep.reading import Reading
from zoo.comparison.comparability import Group, group_of
from zoo.experiments.sweep.plan import SweepPlan
from zoo.settings import text_rule
from zoo.store.files import replacing
from zoo.store.manifest import is_our_folder
from zoo.store.migrations import is_sweep_without_id
from zoo.store.run import SWEEPS, Run, all_runs
from zoo.store.run_text import PATH_KEYS, TextLoader

SKIPPED = "repeat"  # a trial's attribute: it was drawn, but is no part of the sweep
_TRIES_TO_CONNECT = 5


@dataclass(frozen=True)
class Trial:
    number: int
    settings: dict[str, Any]
    state: str  # Optuna's
    score: float | None
    checks: dict[int, float]  # validation bits per byte, by the percentage of training done
    run_name: str
    group: Group | None  # known once its run has ended
    is_removed: bool


class Sweep:
    """Constructing this opens the sweep's folder and Optuna study, and makes them if need be."""

    def __init__(
        self, plan: SweepPlan, name: str | None, storage: str | None, progress: Progress
    ) -> None:
        if name is not None and not re.fullmatch(r"\w[\w-]{0,79}", name):
            raise UserError(f"a sweep cannot be named {name!r}: use letters, digits, '-' and '_'")
        plan, self.texts = _as_it_began(plan, name) or (plan, TextLoader())
        self.plan = plan
        identity = _identity(plan, self.texts, progress)
        self.name = name or _default_name(plan, identity[:6])
        self.folder = SWEEPS / self.name
        self.folder.mkdir(parents=True, exist_ok=True)
        # Another worker may be writing the manifest just now.
        if all(path.name == MANIFEST for path in self.folder.iterdir()):
            Manifest("sweep").write(self.folder)
        elif not is_our_folder("sweep", self.folder):
            raise UserError(f"{self.folder} holds files of your own: choose another --name")
        lock = self.folder / ".lock"
        lock.touch()
        # SQLite alone lets two workers take one trial, also from different folders.
        database = re.fullmatch(r"sqlite[\w+]*:///([^?]+).*", storage or "")
        if database and Path(database[1]).parent.is_dir():
            lock = Path(database[1]).parent / f".{Path(database[1]).name}.sweep-lock"
        self.lock = FileLock(lock)
        with self.lock:
            self.study = self._open(storage, identity)
        self.id: str | None = self.study.user_attrs.get("id")  # the first sweeps had none

    def __getstate__(self) -> dict[str, Any]:
        """Pickle without the lock, which a process that trains one trial does not need."""
        return {key: value for key, value in vars(self).items() if key != "lock"}

    def trials(self) -> list[Trial]:
        stored = self.study.get_trials(deepcopy=False)
        attributes = self.study.user_attrs
        trials = []
        for trial in stored:
            notes = attributes.get(f"trial.{trial.number}", {})
            if SKIPPED in trial.user_attrs or notes.get("is_replaced"):
                continue
            trials.append(
                Trial(
                    number=trial.number,
                    settings=trial.system_attrs.get("fixed_params", {}) | trial.params,
                    state=trial.state.name,
                    score=trial.value,
                    checks=trial.intermediate_values,
                    run_name=notes.get("run", f"{self.name}-{trial.number}"),
                    group=Group(*notes["group"]) if "group" in notes else None,
                    is_removed=notes.get("is_removed", False),
                )
            )
        return trials

    def note(self, number: int, **notes: object) -> None:
        """Store notes on a trial in the study, since Optuna lets no ended trial change."""
        self.study.set_user_attr(f"trial.{number}", notes)

    def note_run(self, number: int, run: Run) -> None:
        self.note(number, run=run.name, group=group_of(run.record))

    def runs(self) -> list[Run]:
        return runs_of(self.name, self.id)

    def run_of(self, trial: Trial, runs: list[Run]) -> Run | None:
        """The one of `runs` that was started as this trial, and still has its settings."""
        started = [run for run in runs if run.record.trial == trial.number]
        if not started:  # a run with no number is known by its name
            started = [
                run for run in runs if run.record.trial is None and run.name == trial.run_name
            ]
        for run in sorted(started, key=lambda run: run.name != trial.run_name):
            with contextlib.suppress(UserError):  # settings that are refused have no run
                recipe = self.plan.recipe_for(trial.settings)
                stored = run.record.settings
                ignored = [*PATH_KEYS, *text_rule.open_keys(recipe)]
                if run.record.left_out is None:  # it is from before copies were looked for
                    ignored.append("data.repeats")
                if all(stored.get(k, v) == v for k, v in recipe.flat().items() if k not in ignored):
                    return run
        return None

    def mark_as_begun_here(self, number: int) -> None:
        with replacing(self.folder / f".{number}") as mark:
            mark.write((self.id or "").encode())

    def began_here(self, number: int) -> bool:
        """Whether a trial began in this folder, and not in another that shares only the study."""
        mark = self.folder / f".{number}"
        return mark.exists() and mark.read_text() == (self.id or "")

    def _connect(self, storage: str | None) -> Any:
        import optuna
        from sqlalchemy.exc import SQLAlchemyError

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        own = self.folder / "study.db"
        url = storage or f"sqlite:///{own}"
        for _ in range(_TRIES_TO_CONNECT):
            try:
                return optuna.create_study(study_name=self.name, storage=url, load_if_exists=True)
            except (ImportError, RuntimeError, SQLAlchemyError, ValueError) as error:
                cause = str(error.__cause__ or error).partition("\n")[0]
                if not re.search("already exists|duplicate", cause, re.IGNORECASE):
                    break
                time.sleep(1)  # a worker on another machine is making the same tables
        if storage:
            raise UserError(f"--storage does not open ({cause}): give a database URL")
        raise UserError(f"{own} does not open ({cause}): restore it, or choose another --name")

    def _open(self, storage: str | None, identity: str) -> Any:
        study = self._connect(storage)
        known = study.user_attrs
        is_foreign = not known.keys() & {"id", "identity"} and study.get_trials(deepcopy=False)
        if known.get("identity", identity) != identity or is_foreign:
            raise UserError(
                f"the sweep {self.name} has other settings or text: choose another name"
            )
        if "identity" not in known:
            if "id" not in known:
                study.set_user_attr("id", uuid.uuid4().hex)
            for point in self.plan.grid():
                study.enqueue_trial(point, skip_if_exists=True)
            study.set_user_attr("identity", identity)
        return study


def runs_of(name: str, sweep_id: str | None) -> list[Run]:
    """The runs in the working folder that this very sweep started."""
    return [
        run for run in all_runs() if (run.record.sweep, run.record.sweep_id) == (name, sweep_id)
    ]


def _identity(plan: SweepPlan, texts: TextLoader, progress: Progress) -> str:
    return cache.key_of(plan.digest, [*text_of(plan, texts, progress).digests.values()])


def text_of(plan: SweepPlan, texts: TextLoader, progress: Progress) -> Text:
    """Read the text that the sweep's trials share, or else that of its first trial."""
    try:
        return texts.of(plan.shared_recipe().data, progress)
    except UserError:  # the text may need a key that varies, such as data.column
        if not any(key.startswith("data.") for key in plan.choices):
            raise
        return texts.of(plan.first_recipe({}).data, progress)


def _default_name(plan: SweepPlan, ending: str) -> str:
    return re.sub(r"[^\w-]+", "-", plan.request.script.name)[:40] + f"-sweep-{ending}"


def _as_it_began(plan: SweepPlan, name: str | None) -> tuple[SweepPlan, TextLoader] | None:
    """If an earlier release began this sweep, return its plan and its way of reading text.

    Such a sweep goes on with the recipe and the rules for reading of its day.
    """
    pattern = name or _default_name(plan, "*")
    versions = {  # of the rules for reading, by the sweep's name
        str(run.record.sweep): run.record.reading.version
        for run in all_runs()
        if fnmatch(run.record.sweep or "", pattern) and (SWEEPS / str(run.record.sweep)).is_dir()
    }
    versions |= {folder.name: 1 for folder in SWEEPS.glob(pattern) if is_sweep_without_id(folder)}
    if plan.is_piped:  # and so can be read by one set of rules only
        return None
    for version in sorted(set(versions.values()) - {Reading.version}):
        with contextlib.suppress(UserError):
            earlier = plan.as_in_format_1() if version == 1 else plan
            if version <= 2:
                earlier = earlier.with_seeds_from_zero()
            texts = TextLoader(version)
            identity = _identity(earlier, texts, Progress())
            if versions.get(name or _default_name(earlier, identity[:6])) == version:
                return earlier, texts
    return None

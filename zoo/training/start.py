"""Starting a new run: fit its recipe to the text, refuse what would fail, and make its folder."""

import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from data_prep.progress import Progress
from data_prep.tokens import tokenizer_digest
from data_prep.word_list import words_of, write_words
from zoo.comparison.comparability import experiment_names, group_of
from zoo.machine.timing import NO_DEADLINE, Deadline
from zoo.settings import Recipe, sizing, text_rule, time_rule
from zoo.settings.code_digest import code_digest
from zoo.settings.scripts import Script, is_as_stated
from zoo.store import run_text
from zoo.store.custom_code import trust
from zoo.store.files import write_arrays
from zoo.store.model_source import Arrays, ModelSource, joined_weights
from zoo.store.record import AutoInfo, Record
from zoo.store.run import Run, all_runs, check_name
from zoo.training import leakage, members, starting_from, timed_sizes
from zoo.training.costs import Speed, guessed_rate_under_load, timed_speed
from zoo.training.devices import Cluster
from zoo.training.fitters.base import Pruner
from zoo.training.job import Job, Options, runs_folder

_MOST_SLOWNESS = 20  # times slower than the guess that steps may turn out to be
_ANY_RATE = 1e20  # operations a second: more than any device has
_LONGEST_CHARACTER = 4  # bytes; a text is cut only between characters
_WORDS_A_MEGABYTE = 10_000  # of a model whose size is limited; they then take a twentieth of it


@dataclass(frozen=True)
class SweepInfo:
    """Which sweep a run is a trial of, and with what settings."""

    name: str
    id: str | None  # None in a sweep from before there were ids
    settings: dict[str, Any]


@dataclass(frozen=True)
class Request:
    """What a new run is asked to be: a recipe's script, changes to it, and where it belongs."""

    script: Script
    overrides: Mapping[str, object] = field(default_factory=dict)
    name: str | None = None
    experiment: str | None = None
    parent: ModelSource | None = None
    sweep: SweepInfo | None = None
    race: str | None = None
    trial: int | None = None  # its number in the sweep or the race
    auto: AutoInfo | None = None
    rate: float | None = None  # by which a timed run is sized, if its steps were timed already
    arrays: Arrays = field(default_factory=dict)  # that its fitter need not make again

    def recipe(self) -> Recipe:
        if self.parent:
            return starting_from.recipe_from(self.parent, self.script.recipe, self.overrides)
        return members.recipe_for_members(self.script.recipe, self.overrides)

    def source_models(self, recipe: Recipe) -> list[ModelSource]:
        """The models whose weights it takes: to train them further, or as its members."""
        if not self.parent:
            return members.open_members(recipe)
        if "model.members" not in self.overrides:
            return starting_from.source_models(self.parent, recipe)
        named = members.open_members(recipe)
        for member in named:
            self.parent.check_same_tokens(member)
        return named


class NewRun:
    """Constructing this checks the request and prepares its text; nothing is created yet."""

    def __init__(
        self,
        request: Request,
        options: Options,
        texts: run_text.TextLoader,
        progress: Progress,
        pruner: Pruner | None = None,
        deadline: Deadline = NO_DEADLINE,
    ) -> None:
        self.request = request
        recipe = request.recipe()
        check_free(request.name)
        self._source_models = request.source_models(recipe)
        self._members = self._source_models if recipe.model.member_names() else []
        self._is_fine_tuned = bool(self._source_models) and not self._members
        text = texts.of(recipe.data, progress)
        # Settings that the run must store more exactly than its recipe gave them.
        self._pinned = {f"model.{k}": value for k, value in recipe.model.pinned().items()}
        tokenizer_source = request.parent or next(iter(self._members), None)
        if not tokenizer_source:
            self._pinned |= run_text.tokenizer_changes(recipe, text, progress)
        recipe = recipe.with_overrides(self._pinned)
        self.prepared = run_text.tokenize(recipe, text, tokenizer_source, progress)
        members.check_boundary(self._members, self.prepared.boundary_id)
        self._asked_recipe = recipe  # before the rules fit it to the text and the time
        self._is_timed = time_rule.is_timed(recipe)
        self._job_for = partial(
            Job, prepared=self.prepared, options=options, pruner=pruner, deadline=deadline
        )
        # Steps are timed only when it trains. Until then, a guess serves for the checks.
        self._rate = request.rate or (guessed_rate_under_load() if self._is_timed else 0)
        self._fitted = self._fitted_settings(self._rate)
        self.recipe = recipe.with_overrides(self._fitted)
        self.job = self._job_for(self.recipe)
        self._is_sized = request.rate is not None

    def notices(self) -> list[str]:
        """What the user should be told before this run begins."""
        notices = self.job.fitter.notices()
        parent = self.request.parent
        if parent and not self._source_models:
            notices.append(f"It takes the tokens of {parent.name}, and no weights.")
        if "tokenizer.kind" in self._pinned:
            notices.append(
                "Too many of this text's words would be unknown, so the tokens are pieces of "
                "words: tokenizer.kind=word keeps whole ones."
            )
        if self._is_cut_by_its_recipe():
            notices.append(
                f"It trains on only the first {self.recipe.data.max_bytes:,} bytes of the text: "
                "data.max_bytes=none takes it all."
            )
        return notices

    def size_by_timing(self, progress: Progress) -> Speed:
        """Time a few steps on the device that will train it, and fit its settings to them."""

        def operations_at(rate: float) -> float:
            model = self._asked_recipe.with_overrides(self._fitted_settings(rate)).model
            return time_rule.operations_a_token(model, self.prepared.tokenizer.vocab_size)

        def time_steps_at(rate: float) -> Speed:
            progress.advance("timing steps", 0, 1)
            self._size_for(rate, self._fitted_settings(rate))
            return self.job.fitter.time_steps()

        speed = timed_speed(self._rate or guessed_rate_under_load(), operations_at, time_steps_at)
        self._size_for(speed.rate, self._fitted_settings(speed.rate))
        return speed

    def train(self, progress: Progress) -> Run:
        """Make the run's folder and train it to its end."""
        if not self._is_sized and self._depends_on_speed():
            self._size_consistently(progress)
        if self._is_sized and self._rate:
            self.job.fitter.system[timed_sizes.RATE] = f"{self._rate:.3g}"
        weights = self._first_weights() | self.request.arrays
        parameters = self.job.fitter.build(weights or None)
        record = self._record(parameters)
        run = Run.create(record, self.request.name, self._write_first_files, runs_folder())
        with run.claimed():
            progress.note(self.job.heading(record.recipe))
            for line in run_text.describe(record.corpus, self.prepared):
                progress.note(line)
            for line in run_text.choices(self.prepared.text):
                progress.tell(line)
            if self._fitted:
                pairs = " ".join(f"{key}={value}".lower() for key, value in self._fitted.items())
                progress.note(f"Fitted to the text: {pairs}")
            self.job.execute(run, progress)
        return run

    def difference_from(self, run: Run) -> str | None:
        """Name the first thing in which an earlier run differs from this one, if there is any."""
        ours, theirs = self._record(0), run.record
        if ours.family != theirs.family:
            return "model"
        recipe = self._as_timed_for(theirs) if self._is_timed else self.recipe
        settings = recipe.flat()
        stored = Recipe.from_flat(type(self.recipe.model), theirs.settings).flat()
        del settings["data.repeats"]  # the text's digests show whether it made a difference
        for key in (f"model.{name}" for name in self.recipe.model.unset_added_fields()):
            # Where neither was told a value, an earlier release's stands.
            if settings[key] is None and key not in theirs.overrides:
                del settings[key]
        alike = {key: stored.get(key) == value for key, value in settings.items()}
        alike |= {"text": ours.splits == theirs.splits, "parent": ours.parent == theirs.parent}
        alike["member"] = [one.id for one in ours.members] == [one.id for one in theirs.members]
        if theirs.code_digest or not ours.is_custom:
            alike["model's code"] = ours.code_digest == theirs.code_digest
        else:  # a run from before code had digests is known only by its script, if it has one
            path, source = run.script_path, self.request.script.source
            alike["model's code, perhaps"] = path.exists() and path.read_bytes() == source
        return next((key for key, is_alike in alike.items() if not is_alike), None)

    def _is_cut_by_its_recipe(self) -> bool:
        """Whether a data.max_bytes that the user did not give leaves out part of the text."""
        limit = self.recipe.data.max_bytes
        if limit is None or "data.max_bytes" in self.request.overrides:
            return False
        return self.prepared.text.splits["train"].bytes > limit - _LONGEST_CHARACTER

    def _fitted_settings(self, rate: float) -> dict[str, object]:
        """The settings that the rules choose for this text, at `rate` operations a second."""
        tokens = self.prepared.streams["train"].tokens
        vocab_size = self.prepared.tokenizer.vocab_size
        choices = text_rule.choices(self._asked_recipe, tokens, vocab_size, rate)
        if self._is_fine_tuned:  # decay would undo what the parent has learnt, and its sizes stand
            choices.pop("train.weight_decay", None)
            for name in sizing.sized_fields(self._asked_recipe.model):
                del choices[f"model.{name}"]
        return choices

    def _size_for(self, rate: float, choices: dict[str, object]) -> None:
        self._rate = rate
        self._is_sized = True
        if choices != self._fitted:
            self._fitted = choices
            self.recipe = self._asked_recipe.with_overrides(choices)
            self.job = self._job_for(self.recipe)

    def _depends_on_speed(self) -> bool:
        """Whether the speed of its steps could change its settings.

        It cannot if the run is untimed, or if its time is ample even at a far lower speed.
        """
        if not self._is_timed:
            return False
        if_slow = self._fitted_settings(self._rate / _MOST_SLOWNESS)
        if_fast = self._fitted_settings(_ANY_RATE)
        return if_slow != if_fast

    def _size_consistently(self, progress: Progress) -> None:
        """Take the sizes of another seed of this recipe, or else size it as runs like it were."""
        new = self._record(0)
        earlier = [run.record for run in all_runs()]
        for other in earlier:
            if self._is_another_seed(new, other):
                self._size_for(float(other.system.get(timed_sizes.RATE, 0)), other.fitted)
                return
        rate = timed_sizes.rate_for(new, earlier, lambda: self.size_by_timing(progress).rate)
        self._size_for(rate, self._fitted_settings(rate))

    def _is_another_seed(self, new: Record, other: Record) -> bool:
        """Whether `other` is of the same recipe on the same text, in the same race or sweep."""
        group = timed_sizes.group_of(new)
        if not group or timed_sizes.group_of(other) != group or other.family != new.family:
            return False
        ours = self._as_timed_for(other).flat() | {"seed": other.settings["seed"]}
        is_alike = all(other.settings.get(key, value) == value for key, value in ours.items())
        is_as_open = other.fitted.keys() <= {*text_rule.open_keys(self._asked_recipe)}
        return is_alike and is_as_open and other.splits == new.splits

    def _as_timed_for(self, other: Record) -> Recipe:
        """The recipe, with what the rule chose at the speed that another run was timed at."""
        keys = text_rule.open_keys(self._asked_recipe)
        fitted = {key: value for key, value in other.fitted.items() if key in keys}
        return self._asked_recipe.with_overrides(fitted)

    def _record(self, parameters: int) -> Record:
        request, recipe, prepared = self.request, self.recipe, self.prepared
        settings, stated = recipe.flat(), request.script.recipe.flat()
        left_open = [*text_rule.open_keys(request.script.recipe), *self._fitted, *self._pinned]
        overrides = {}
        for key, value in settings.items():
            # Where the recipe leaves a key open, any value that the user gives is a change.
            is_changed = key in request.overrides if key in left_open else stated.get(key) != value
            if is_changed:
                overrides[key] = value
        corpus = run_text.corpus_name(recipe.data)
        splits = run_text.split_records(prepared)
        as_stated = not request.parent and is_as_stated(request.script, request.recipe())
        is_checked = prepared.text.reading.rules.keeps_copies_apart
        record = Record(
            id=uuid.uuid4().hex,
            created=time.time(),
            recipe=request.script.name,
            step=request.script.step,
            description=request.script.description,
            family=recipe.model.family(),
            code_digest=code_digest(type(recipe.model)) if recipe.model.is_custom() else None,
            settings=settings,
            overrides=overrides,
            fitted=self._fitted,
            target=recipe.target.model_dump() if recipe.target and as_stated else None,
            parent=request.parent.record.id if request.parent else None,
            race=request.race,
            trial=request.trial,
            auto=request.auto,
            corpus=corpus,
            experiment=request.experiment or corpus,
            reading=prepared.text.reading,
            text_choices=prepared.text.choices,
            text_key=prepared.text.folder.name,
            splits=splits,
            left_out=run_text.left_out(prepared.text) if is_checked else None,
            doubts=leakage.text_doubts(prepared.text),
            tokenizer_kind=prepared.tokenizer.kind,
            tokenizer_digest=tokenizer_digest(prepared.folder),
            vocab_size=prepared.tokenizer.vocab_size,
            boundary_id=prepared.boundary_id,
            parameters=parameters,
            members=[*map(members.stored_form, self._members)],
            parameters_by_layer=recipe.model.parameters_by_layer(prepared.tokenizer.vocab_size),
            system=self.job.fitter.system,
        )
        if earlier := leakage.earlier_texts([one.record for one in self._source_models]):
            record.earlier_texts = earlier
            record.doubts += leakage.inherited_doubts(earlier, prepared.text)
        if not request.experiment:
            record.experiment = _default_experiment(record)
        if sweep := request.sweep:
            record.sweep, record.sweep_id = sweep.name, sweep.id
            record.trial_settings = sweep.settings
        return record

    def _write_first_files(self, folder: Path) -> None:
        self.prepared.tokenizer.save(folder)
        streams = self.prepared.streams
        held_out = {split: stream.ids for split, stream in streams.items() if split != "train"}
        write_arrays(folder / "held_out.npz", held_out, {})
        if self.recipe.model.fitted_by != "nothing":
            write_words(folder, self._words())
        if source := self.request.script.source:
            (folder / "recipe.py").write_bytes(source)
        if self.recipe.model.is_custom() and source:
            trust(source)
        if weights := self._first_weights():  # so that it can start over without those runs
            write_arrays(folder / "initial_weights.npz", weights, {})

    def _words(self) -> list[str]:
        """The word list that the run stores. A run with a parent keeps the parent's words too."""
        parent, auto = self.request.parent, self.request.auto
        words = list(words_of(self.prepared.text))
        if parent:
            words += parent.words or []
        words = list(dict.fromkeys(words))
        if auto and auto.megabytes:
            return words[: int(_WORDS_A_MEGABYTE * auto.megabytes)]
        return words

    def _first_weights(self) -> Arrays:
        if self._is_fine_tuned:
            return self._source_models[0].weights
        return joined_weights(self._members)


def check_free(name: str | None) -> None:
    """Refuse a name that a new run cannot have. In a cluster, only the chief checks."""
    if name is not None and Cluster.from_environment().is_chief:
        check_name(name)


def _default_experiment(record: Record) -> str:
    """Name the experiment, so that runs share one only if they are scored on the same text."""
    plain, apart = experiment_names(record.corpus, record)
    texts = {run.record.experiment: group_of(run.record).text for run in reversed(all_runs())}
    has_another_text = plain in texts and texts[plain] != group_of(record).text
    return apart if apart in texts or has_another_text else plain

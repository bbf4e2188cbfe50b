"""`zoo score`: scoring each line or record of some files, and filtering them by their scores."""

import contextlib
import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from data_prep.errors import UserError
from data_prep.files.pipes import STANDARD_INPUT
from data_prep.progress import Progress
from zoo.api.messages import tell
from zoo.api.opening import open_on_backend, quickest_model
from zoo.evaluation.classifying import best_runs, check_comparable
from zoo.evaluation.entries import (
    Batch,
    ScoredEntry,
    ScoreOptions,
    Scores,
    score_batch,
    score_entries,
)
from zoo.evaluation.filtering import Filter, Limits, parse_share
from zoo.evaluation.input_files import InputFiles
from zoo.evaluation.long_form import joined_rows, long_rows
from zoo.evaluation.pairs import pair_accuracies
from zoo.evaluation.rarity import Rarity, validation_texts
from zoo.store.lookup import NoSuchRun, is_run_folder, may_name_a_model
from zoo.store.model_source import ModelSource
from zoo.text_model import TextModel

__all__ = ["Filter", "Limits", "parse_share", "ScoreOptions", "long_rows", "pair_accuracies"]
__all__ += ["models_and_paths", "score_files", "best_runs", "check_comparable", "joined_rows"]
_SECONDS_BEFORE_NOTICE = 1.0  # how long a pipe may take before a user is told why nothing comes


def models_and_paths(
    arguments: Sequence[str], backend: str | None
) -> tuple[list[ModelSource], list[str]]:
    """Opens the models, which come first among the arguments, and returns them and the paths."""
    first, *rest = arguments
    if not rest:
        raise UserError("name a run and then the text to score, or - for standard input")
    sources = [open_on_backend(first, backend)]
    while len(rest) > 1 and may_name_a_model(rest[0]):
        try:
            sources.append(open_on_backend(rest[0], backend))
        except NoSuchRun:  # a glob, then, or standard input
            break
        del rest[0]
    if misplaced := next(filter(is_run_folder, rest), None):
        raise UserError(f"{misplaced} is a model, not text: name the runs first, and then the text")
    distinct = {source.handle: source for source in sources}
    return list(distinct.values()), rest


def _by_name(sources: Sequence[ModelSource]) -> dict[str, ModelSource]:
    """Returns the models by their names in the output. Those that share a name go by handle."""
    names = Counter(source.name for source in sources)
    return {one.name if names[one.name] == 1 else one.handle: one for one in sources}


def quickest_models(sources: Sequence[ModelSource], backend: str | None) -> dict[str, TextModel]:
    return {name: quickest_model(source, backend) for name, source in _by_name(sources).items()}


def rarity_test(
    sources: Sequence[ModelSource],
    models: dict[str, TextModel],
    files: InputFiles,
    share: float,
    end: bool,
) -> Callable[[ScoredEntry], bool]:
    """Returns a test of whether an entry costs more than all but `share` of the validation text."""
    if len(sources) > 1:
        raise UserError("--rarer-than goes by one run's validation text: name one run")
    (source,) = sources
    (name,) = models

    @cache
    def rarity(of_records: bool) -> Rarity:
        texts = validation_texts(source, of_records, Progress())
        return Rarity.measured(models[name], name, texts, share, end)

    def is_rare(one: ScoredEntry) -> bool:
        (line,) = one.by_run[name]
        return rarity(one.entry.is_record).is_rare(line)

    rarity(files.names_a_table)  # now, so that a pipe's first line need not wait for it
    return is_rare


@contextlib.contextmanager
def notice_if_waiting(files: InputFiles, option: str | None) -> Iterator[None]:
    """If `option` or the format needs all of a pipe, says so unless the work ends soon."""
    cause = option if files.can_follow_pipes else "This format"
    notice = f"{cause} needs the whole input, so nothing is printed until that ends."
    timer = threading.Timer(_SECONDS_BEFORE_NOTICE, tell, [notice])
    if cause and files.pipes:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def score_files(
    sources: Sequence[ModelSource],
    models: dict[str, TextModel],
    files: InputFiles,
    options: ScoreOptions,
    may_be_empty: bool,
    workers: int | None = None,
) -> Iterator[ScoredEntry]:
    """Returns an iterator over the scored entries.

    It reads the first at once, so whatever is wrong with the files' start is refused here.
    """
    named = _by_name(sources)
    # A framework takes every core by itself, and each worker would have to load it.
    is_light = not any(model.predictor.needs_a_framework for model in models.values())
    on_workers = partial(_on_workers, named, models, options, workers) if is_light else None
    scored = score_entries(models, files, options, tell, on_workers)
    first = list(itertools.islice(scored, 1))
    if not (first or may_be_empty):
        name = "standard input" if files.names[0] == STANDARD_INPUT else files.names[0]
        raise UserError(f"{name} is empty: give a file with text in it")
    return itertools.chain(first, scored)


def _on_workers(
    sources: dict[str, ModelSource],
    models: dict[str, TextModel],
    options: ScoreOptions,
    workers: int | None,
    batches: Iterator[Batch],
) -> Iterator[Scores]:
    from zoo.experiments.workers import scoring  # which a short text need not wait for

    if count := scoring.workers_for(sources.values(), workers):
        return scoring.scored_by(count, sources, options, batches)
    return (score_batch(models, options, batch) for batch in batches)

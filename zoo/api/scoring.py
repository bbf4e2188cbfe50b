"""Scoring each line or record of some files, and filtering them by it."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from data_prep.errors import UserError
from zoo.api.messages import tell
from zoo.api.model import TrainedModel, load
from zoo.evaluation import pairs
from zoo.evaluation.entries import Scored, Scoring, score_entries
from zoo.evaluation.filtering import Filter
from zoo.evaluation.input_files import Files
from zoo.evaluation.long_form import long_rows
from zoo.store.lookup import NoSuchRun, is_run_folder, may_name_a_model

__all__ = ["Filter", "Scoring", "long_rows", "models_and_paths", "pair_accuracies", "score_files"]


def models_and_paths(
    arguments: Sequence[str], backend: str | None
) -> tuple[list[TrainedModel], list[str]]:
    """The models come first, and the text last."""
    first, *rest = arguments
    if not rest:
        raise UserError("name a run and then the text to score, or - for standard input")
    models = [load(first, backend=backend)]
    while len(rest) > 1 and may_name_a_model(rest[0]):
        try:
            models.append(load(rest[0], backend=backend))
        except NoSuchRun:  # a glob, then, or standard input
            break
        del rest[0]
    if misplaced := next(filter(is_run_folder, rest), None):
        raise UserError(f"{misplaced} is a model, not text: name the runs first, and then the text")
    return list({model.source.handle: model for model in models}.values()), rest


def score_files(
    models: Sequence[TrainedModel], files: Files, scoring: Scoring, may_be_empty: bool
) -> Iterator[Scored]:
    """Whatever is wrong with the files' start is refused before this returns."""
    names = Counter(model.name for model in models)
    by_name = {m.name if names[m.name] == 1 else m.source.handle: m.text_model for m in models}
    scored = score_entries(by_name, files, scoring, tell)
    first = list(itertools.islice(scored, 1))
    if not (first or may_be_empty):
        raise UserError(f"{files.names[0]} is empty: give a file with text in it")
    return itertools.chain(first, scored)


def pair_accuracies(scored: Iterable[Scored]) -> list[dict[str, Any]]:
    """Each model's on each of several files, and then on all."""
    tallies: dict[str, dict[str | None, Counter[pairs.Outcome]]] = {}
    for one in scored:
        for name, (good, bad) in one.by_run.items():
            outcome = pairs.outcome(good.log_probability, bad.log_probability)
            tallies.setdefault(name, defaultdict(Counter))[one.entry.file][outcome] += 1
    rows = [(name, f, tally) for name in tallies for f, tally in tallies[name].items() if f]
    rows += [(name, "", sum(by_file.values(), Counter())) for name, by_file in tallies.items()]
    return [
        {"run": name, "file": file or None, **pairs.figures(tally)} for name, file, tally in rows
    ]

"""Scoring a large file's batches on every core."""

from collections.abc import Iterable, Iterator
from functools import partial

from data_prep.machine import thread_limits
from data_prep.progress import Progress
from zoo.evaluation.entries import Batch, ScoreOptions, Scores, score_batch
from zoo.experiments.workers.in_order import Work, in_order
from zoo.experiments.workers.pool_plan import workers_asked
from zoo.inference.quick import quick_text_model
from zoo.machine import system
from zoo.store.model_source import ModelSource
from zoo.text_model import TextModel
from zoo.training.devices import Hardware

_MOST_WORKERS = 16  # past these, the one process that reads and prints holds them back
_PROCESS_BYTES = 200 << 20
_COPIES_OF_A_MODEL = 4
_USABLE_MEMORY = 0.5
_models: dict[str, TextModel] = {}  # in a worker


def workers_for(sources: Iterable[ModelSource], asked: int | None) -> int:
    """How many workers should score with these models: 0 if this process alone is as good."""
    asked = workers_asked(Hardware(workers=asked))
    if asked is not None:
        return asked
    size = 0
    for source in sources:
        stored_bytes = sum(array.nbytes for array in source.weights.values())
        size += max(stored_bytes, 8 * source.card.parameters)
    room = _USABLE_MEMORY * system.memory_limit() / (_PROCESS_BYTES + _COPIES_OF_A_MODEL * size)
    count = min(system.physical_cores(), int(room), _MOST_WORKERS)
    return count if count > 1 else 0


def scored_by(
    workers: int, sources: dict[str, ModelSource], options: ScoreOptions, batches: Iterator[Batch]
) -> Iterator[Scores]:
    """Yield the scores of each batch in order, from so many worker processes."""

    def works() -> Iterator[Work | None]:
        for batch in batches:
            yield partial(_score, options, batch)
            if batch.ends_at_a_pause:
                yield None

    return in_order(works(), partial(_open, sources), [thread_limits(1)] * workers)


def _open(sources: dict[str, ModelSource], _: Progress) -> None:
    _models.update({name: quick_text_model(source) for name, source in sources.items()})


def _score(options: ScoreOptions, batch: Batch, _: Progress) -> Scores:
    return score_batch(_models, options, batch)

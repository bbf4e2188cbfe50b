"""Which of several runs finds a record likeliest: a classifier with one run for each class."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from data_prep.errors import UserError
from zoo.evaluation.entries import ScoredEntry
from zoo.evaluation.input_files import Entry
from zoo.store.model_source import ModelSource


class BestRun(NamedTuple):
    """The run that finds a record likeliest. For a record with no text, `run` is None."""

    scored: ScoredEntry
    run: str | None
    probability: float | None  # by Bayes's rule, if the runs are equally likely beforehand

    @property
    def entry(self) -> Entry:
        return self.scored.entry

    @property
    def text(self) -> str:
        (line,) = next(iter(self.scored.by_run.values()))
        return line.text

    @property
    def cells(self) -> dict[str, object]:
        return self.scored.position | {"best": self.run, "probability": self.probability}


def check_comparable(sources: Sequence[ModelSource]) -> None:
    if len(sources) < 2:
        raise UserError("--best chooses among runs: name two or more")
    word_models = [source for source in sources if source.tokenizer.kind == "word"]
    if word_models and len({source.card.tokenizer_digest for source in sources}) > 1:
        raise UserError(
            f"{word_models[0].name} has a vocabulary of words, and would win by those that it does "
            "not know: for --best, train the runs with tokenizer.kind=bpe or char"
        )


def best_runs(scored: Iterable[ScoredEntry], tell: Callable[[str], None]) -> Iterator[BestRun]:
    """Yields the best run for each record. A tie goes to the run that was named first."""
    unfair = 0  # records of which one run's tokens lose more than another's
    for one in scored:
        if not one.entry.row.text.strip():
            yield BestRun(one, None, None)
            continue
        log_p = {run: line.log_probability for run, (line,) in one.by_run.items()}
        best = max(log_p, key=log_p.__getitem__)
        if len({line.lost for (line,) in one.by_run.values()}) > 1:
            unfair += 1
        probability = 1 / sum(math.exp(own - log_p[best]) for own in log_p.values())
        yield BestRun(one, best, probability)
    if unfair:
        tell(f"In {unfair:,} record(s) a run's tokens lose text, which flatters that run.")

"""Which of several runs finds a record likeliest: a classifier with one run for each class."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from data_prep.errors import UserError
from zoo.evaluation.entries import ScoredEntry
from zoo.evaluation.input_files import Entry
from zoo.store.model_source import ModelSource


class BestRun(NamedTuple):
    """A record with no text has none."""

    scored: ScoredEntry
    run: str | None
    probability: float | None  # by Bayes's rule, if the runs are equally likely beforehand

    @property
    def entry(self) -> Entry:
        return self.scored.entry

    @property
    def text(self) -> str:
        return next(iter(self.scored.by_run.values()))[0].text

    @property
    def cells(self) -> dict[str, object]:
        return self.scored.place | {"best": self.run, "probability": self.probability}


def check_comparable(sources: Sequence[ModelSource]) -> None:
    if len(sources) < 2:
        raise UserError("--best chooses among runs: name two or more")
    of_words = [source for source in sources if source.tokenizer.kind == "word"]
    if of_words and len({source.card.tokenizer_digest for source in sources}) > 1:
        raise UserError(
            f"{of_words[0].name} has a vocabulary of words, and would win by those that it does "
            "not know: for --best, train the runs with tokenizer.kind=bpe or char"
        )


def best_runs(scored: Iterable[ScoredEntry], tell: Callable[[str], None]) -> Iterator[BestRun]:
    """Of runs that tie, the first that was named."""
    unequal = 0
    for one in scored:
        if not one.entry.row.text.strip():
            yield BestRun(one, None, None)
            continue
        log_p = {run: line.log_probability for run, (line,) in one.by_run.items()}
        best = max(log_p, key=log_p.__getitem__)
        unequal += len({line.lost for (line,) in one.by_run.values()}) > 1
        yield BestRun(one, best, 1 / sum(math.exp(own - log_p[best]) for own in log_p.values()))
    if unequal:
        tell(f"In {unequal:,} record(s) a run's tokens lose text, which flatters that run.")

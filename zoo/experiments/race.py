"""Several recipes and seeds, one after another on equal terms."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.formatting import duration
from zoo.store.run import check_name
from zoo.store.run_text import TextLoader
from zoo.training.devices import Cluster
from zoo.training.job import Options
from zoo.training.start import NewRun, Request

# Roughly what a run spends outside its training time.
_SCORING_SECONDS, _LOGGING_SECONDS = 3, 10


class Race:
    """Constructing this checks every run and prepares its text; nothing is created yet."""

    def __init__(
        self, entries: Sequence[Request], seeds: int, options: Options, progress: Progress
    ) -> None:
        self._options, self._progress, self._texts = options, progress, TextLoader()
        # Round by round, so that a machine which slows down, or Ctrl-C, costs every recipe alike.
        self._rounds = [
            [_seeded(entry, number, seeds) for entry in entries if not number or _has_luck(entry)]
            for number in range(seeds)
        ]
        requests = [request for requests in self._rounds for request in requests]
        self._count = len([request.recipe() for request in requests])  # before any text is read
        for name, count in Counter(request.name for request in requests if request.name).items():
            if count > 1:
                raise UserError(f"two of these runs would be named {name}: drop --name")
            if Cluster.from_environment().is_chief:
                check_name(name)
        self._first_round = [self._new(request) for request in self._rounds[0]]

    def __iter__(self) -> Iterator[NewRun]:
        """Each run, to be trained before the next is asked for."""
        if self._count > 1 or len(self._rounds) > 1:
            for line in self._plan():
                self._progress.tell(line)
        for waiting in self._first_round:
            waiting.announce()
        round_seconds = 0.0
        while self._first_round:  # which lets go of each model once it is trained
            new, began = self._first_round.pop(0), time.monotonic()
            yield new
            round_seconds += (time.monotonic() - began) * _has_luck(new.request)
        for number, requests in enumerate(filter(None, self._rounds[1:]), 1):
            left = duration(round_seconds * (len(self._rounds) - number))
            self._progress.tell(f"Round {number + 1} of {len(self._rounds)}: about {left} to go.")
            began = time.monotonic()
            yield from map(self._new, requests)
            round_seconds = time.monotonic() - began

    def _new(self, request: Request) -> NewRun:
        return NewRun(request, self._options, self._texts, self._progress)

    def _plan(self) -> Iterator[str]:
        runs = f"This race has {self._count} run" + "s" * (self._count > 1)
        expected = [new.job.fitter.expected_seconds() for new in self._first_round]
        if None in expected:
            yield f"{runs}. How long they take will be known after the first round."
        else:
            counts = (
                len(self._rounds) if _has_luck(new.request) else 1 for new in self._first_round
            )
            fitting = sum(n * (seconds or 0) for n, seconds in zip(counts, expected, strict=True))
            each = _SCORING_SECONDS + _LOGGING_SECONDS * (not self._options.offline)
            yield f"{runs}, and will take about {duration(fitting + each * self._count)}."
        trained = [request.recipe() for request in self._rounds[0] if _has_luck(request)]
        if len(trained) > 1 and not all(recipe.train.minutes for recipe in trained):
            yield "Each trains as long as its recipe says: train.minutes=N gives all the same time."
        for request in self._rounds[0]:
            name, train = request.script.name, request.recipe().train
            if not _has_luck(request):
                if len(self._rounds) > 1:
                    yield f"{name} has no luck of the seed, so it has one run."
            elif train.minutes and (train.max_steps or train.epochs):
                key = "train.max_steps" if train.max_steps else "train.epochs"
                yield f"{name} may end before its time is up, since it also has {key}."


def _has_luck(request: Request) -> bool:
    return request.script.recipe.model.fitted_by == "gradients"


def _seeded(request: Request, number: int, seeds: int) -> Request:
    if seeds == 1 or not _has_luck(request):
        return request
    seed = request.recipe().seed + number
    name = request.name and f"{request.name}-seed{seed}"
    return replace(request, overrides={**request.overrides, "seed": seed}, name=name)

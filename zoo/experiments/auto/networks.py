"""Which networks an `auto` trains, for how long, and which of them it gives up on."""

import itertools
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from data_prep.progress import Progress
from zoo import backend, system
from zoo.experiments.auto.costs import Costs
from zoo.experiments.auto.counted import tokens_of
from zoo.experiments.auto.series import Series
from zoo.experiments.scheduler import Task, named_outcome
from zoo.experiments.workers.crew import Crew
from zoo.inference.quick import quick_predictor
from zoo.settings import Recipe, sizing, time_rule
from zoo.settings.scripts import load_script
from zoo.store.model_source import ModelSource
from zoo.store.run import Run
from zoo.store.run_text import TextLoader
from zoo.store.sizes import export_bytes, tokenizer_bytes
from zoo.store.standing import score_of
from zoo.training.job import Options
from zoo.training.pace import cpu_rate
from zoo.training.start import NewRun, Request

# Best first, at equal time on a CPU. Once they are used up, the best so far gets further seeds.
_FAMILIES = ("lstm", "gru", "mogrifier", "mingru", "mamba2", "deltanet", "xlstm", "transformer")
_SMALL_FAMILIES = _FAMILIES[:2]  # the others' graphs take more room in an export
_MOST_AT_ONCE, _MOST_MEMBERS, _MOST_NETWORKS = 4, 4, 40
_FEWEST_TOKENS, _FEWEST_WEIGHTS_A_TOKEN = 2000, 16  # of the text; and of the vocabulary
_LEAST_SECONDS = 8  # of training; with fewer, a network adds nothing to the counts
_LEAST_SHARE = 0.6  # of the first ones' time, for a later one to be worth beginning
_FEWEST_PASSES_FOR_MORE = 2  # below this, the cores do more for one network than for two
_PRUNED_FROM, _PRUNED_BEHIND = 0.45, 1.04
_MEMBERS_WITHIN = 1.06  # of the best network's score
_PACKED_BYTES_A_WEIGHT = 1.04  # vectors stay in 32 bits


@dataclass(frozen=True)
class Curve:
    """Validation bits per byte, by the share of training done."""

    shares: list[float]
    scores: list[float]

    @classmethod
    def of(cls, run: Run) -> "Curve":
        results = run.results()
        tokens, scores = results.curve("valid/latest_bpb")
        if not tokens:
            tokens, scores = results.curve("valid/latest_bpb_lossy")
        return cls([count / run.record.tokens_seen for count in tokens], scores)

    def is_far_ahead_of(self, share: float, score: float) -> bool:
        is_known = self.shares and max(self.shares[0], _PRUNED_FROM) <= share
        return bool(
            is_known and score > _PRUNED_BEHIND * np.interp(share, self.shares, self.scores)
        )


class Networks:
    """`chosen` is the trial whose tokens they take."""

    def __init__(
        self, series: Series, chosen: Run, costs: Costs, options: Options, is_mixed: bool
    ) -> None:
        self._series, self._chosen, self._costs = series, chosen, costs
        self._options, self._is_mixed = options, is_mixed
        self._tokens, self._size = chosen.record.splits["train"].tokens, chosen.record.vocab_size
        self._families = _SMALL_FAMILIES if series.plan.megabytes else _FAMILIES
        self._at_once = 1
        if self.obstacle():
            return
        read = self._plan(_FAMILIES[0], series.seconds_left / 2, 1)[0].read
        # Without a mixture, only the best one counts.
        is_hungry = read < _FEWEST_PASSES_FOR_MORE * self._tokens or not is_mixed
        self._at_once = min(max(system.whole_cores() // (1 + is_hungry), 1), _MOST_AT_ONCE)
        while self._at_once > 1 and self._seconds(self._at_once, True) < 4 * _LEAST_SECONDS:
            self._at_once -= 1

    def obstacle(self) -> str | None:
        """Why none can be trained, in a sentence."""
        if self._tokens < _FEWEST_TOKENS:
            return "The text is too short for a network."
        if self._most_weights() < _FEWEST_WEIGHTS_A_TOKEN * self._size:
            return "There is no room for a network: raise model.megabytes."
        if self._seconds(self._at_once, is_first=True) < _LEAST_SECONDS:
            return "There is no time for a network."
        return None

    def crew(self) -> Crew:
        seconds = self._seconds(self._at_once, is_first=True)
        recipes = [self._sized(name, seconds, self._cores) for name in self._families[:2]]
        text_bytes = self._chosen.record.splits["train"].bytes
        crew = Crew.for_runs(recipes, self._at_once, text_bytes, self._options.hardware)
        self._at_once = crew.size
        return crew

    def tasks(self, texts: TextLoader) -> Iterator[Task[Run]]:
        """Each is planned when a worker is free for it."""
        begun, first_seconds = len(networks_of(self._series)), 0.0
        for given, number in enumerate(range(begun, _MOST_NETWORKS)):
            members = max(number + 1, self._at_once)
            is_first = given < self._at_once
            seconds = self._seconds(members, is_first)
            family, label, seed = self._next(number)
            first_seconds = first_seconds or self._plan(family, seconds, self._cores)[0].seconds
            if seconds < max(
                _LEAST_SECONDS, _LEAST_SHARE * first_seconds * (number >= self._at_once)
            ):
                return
            overrides = self._overrides(family, seconds, self._cores) | {"seed": seed}
            deadline = time.time() + seconds + self._costs.starting() * is_first
            best = min(finished_networks(self._series), key=score_of, default=None)
            request = self._series.request(label, family, overrides)
            rival = Curve.of(best) if best else Curve([], [])
            work = partial(_train, request, deadline, rival, self._options, texts)
            yield Task(label, work, named_outcome)

    @property
    def _cores(self) -> int:
        return max(system.whole_cores() // self._at_once, 1)

    def _next(self, number: int) -> tuple[str, str, int]:
        """A family, a label that is free, and a seed."""
        seed, finished = self._series.plan.recipe.seed, finished_networks(self._series)
        if number < len(families := self._families) and families[number] not in self._series.runs():
            return families[number], families[number], seed
        ranked = dict.fromkeys(run.record.recipe for run in sorted(finished, key=score_of))
        family = [*ranked, *families][number % 2]
        taken = self._series.runs()
        number = next(n for n in itertools.count(number) if f"{family}-{n}" not in taken)
        return family, f"{family}-{number}", (seed + number) % 2**31

    def _seconds(self, members: int, is_first: bool) -> float:
        """That a network which is begun now can train for."""
        costs = self._costs
        seconds = left = self._series.seconds_left - costs.ending() - costs.starting() * is_first
        for _ in range(3):  # its size follows from its time, and the other costs from its size
            weights = self._plan(_FAMILIES[0], seconds, self._cores)[1]
            mixing = costs.mixing([weights] * min(members, _MOST_MEMBERS)) * self._is_mixed
            seconds = left - costs.around_training(weights) - mixing
        return seconds

    def _plan(self, family: str, seconds: float, cores: int) -> tuple[time_rule.Plan, int]:
        """How the rule would train it on a CPU, and the weights that it would have."""
        return self._plan_of(self._sized(family, seconds, cores), cores)

    def _plan_of(self, recipe: Recipe, cores: int) -> tuple[time_rule.Plan, int]:
        plan = time_rule.plan(recipe, self._tokens, self._size, cpu_rate(cores))
        return plan, _weights(recipe.with_overrides(plan.settings), self._size)

    def _sized(self, family: str, seconds: float, cores: int) -> Recipe:
        request = self._series.plan.request(family, self._overrides(family, seconds, cores))
        recipe = request.recipe()
        return recipe.changed(
            {"model": recipe.model.changed(sizing.sizes_for(recipe.model, self._size))}
        )

    def _overrides(self, family: str, seconds: float, cores: int) -> dict[str, object]:
        checked = 1000 * min(max(math.ceil(seconds / 8), 4), 40)  # so that checks take a twentieth
        overrides = tokens_of(self._chosen)
        overrides |= {"train.minutes": max(seconds, 1) / 60, "train.valid_tokens": checked}
        if self._is_mixed and load_script(family).recipe.has_key("model.token_dropout"):
            # A network that is kept from its rare tokens does worse in a mixture.
            overrides["model.token_dropout"] = 0
        if not self._series.plan.megabytes:
            return overrides
        recipe = self._series.plan.request(family, overrides).recipe()
        # Pinned even where it fits, as a GPU's or a worker's own rule might make it larger.
        wanted = min(self._most_weights(), self._plan_of(recipe, cores)[1])
        return overrides | {"train.quantize": True, "model.parameters": int(wanted)}

    def _most_weights(self) -> float:
        limit, tokenizer = (
            self._series.plan.megabytes or math.inf,
            tokenizer_bytes(self._chosen.folder),
        )
        room = (limit * 1e6 - export_bytes(tokenizer, self._chosen.record)) / 2 - 4 * self._size
        return room / _PACKED_BYTES_A_WEIGHT / (1 + sizing.TOLERANCE)


def networks_of(series: Series) -> list[Run]:
    return [run for run in series.runs().values() if run.record.is_trained]


def finished_networks(series: Series) -> list[Run]:
    return [run for run in networks_of(series) if run.record.status == "finished"]


def best_members(series: Series) -> list[Run]:
    ranked = sorted(finished_networks(series), key=score_of)[:_MOST_MEMBERS]
    return [run for run in ranked if score_of(run) <= _MEMBERS_WITHIN * score_of(ranked[0])]


def _weights(recipe: Recipe, vocab_size: int) -> int:
    return sum(recipe.model.parameters_by_layer(vocab_size).values())


def _train(
    request: Request,
    deadline: float,
    rival: Curve,
    options: Options,
    texts: TextLoader,
    progress: Progress,
) -> Run:
    """Its steps end at about the `deadline`, however long its process took to start."""
    hardware = options.hardware
    backend.start(hardware.backend, hardware.device, hardware.count)
    minutes = round(max(deadline - time.time(), _LEAST_SECONDS / 2) / 60, 3)
    request = replace(request, overrides={**request.overrides, "train.minutes": minutes})
    run = NewRun(request, options, texts, progress, rival.is_far_ahead_of).train(progress)
    if run.record.status == "finished":  # here, where the framework is loaded already
        quick_predictor(ModelSource.of_run(run), progress.note)
    return run

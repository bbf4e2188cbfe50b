"""Scoring a run by a method: as it is, or with a cache, dynamic evaluation or other runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from data_prep.errors import UserError
from data_prep.progress import Progress
from data_prep.tokens import Stream
from zoo.contract import Predictor
from zoo.evaluation.neural_cache import NeuralCache, reader_of
from zoo.evaluation.scorer import Score, summed, token_nats
from zoo.families.base.interpolation import mixed, mixture_weights
from zoo.settings import Data
from zoo.store.journal import Journal, read_journal
from zoo.store.model_source import ModelSource
from zoo.store.run import Run
from zoo.store.run_text import prepare_again

Nats = Callable[[np.ndarray], np.ndarray]  # from ids to -ln p of each of ids[1:]
_FITTING_TOKENS = 40_000
_DYNAMIC_FITTING_TOKENS = 8_000  # each try takes a step of training for every few tokens


@dataclass(frozen=True)
class Method:
    """What `zoo eval` adds to a model. With nothing added, the method is "static"."""

    cache: bool = False
    dynamic: bool = False
    mix: Sequence[ModelSource] = ()
    rows: int | None = None  # into which the text is cut, to score them side by side

    @property
    def name(self) -> str:
        parts = (part for part in ("dynamic", "cache", "mix") if getattr(self, part))
        return "+".join(parts) or "static"


@dataclass
class FittedMethod:
    """A method whose settings have been chosen, on validation text alone."""

    parts: list[Nats]
    weights: np.ndarray
    settings: dict[str, float]

    def nats(self, ids: np.ndarray) -> np.ndarray:
        return mixed(np.stack([part(ids) for part in self.parts]), self.weights)

    def score(self, stream: Stream) -> Score:
        return summed(self.nats(stream.ids), stream)


def fit(
    source: ModelSource, predictor: Predictor, method: Method, progress: Progress
) -> FittedMethod:
    """Chooses the method's settings and its parts' weights, on the start of the validation text."""
    _check(source, method)
    parts: dict[str, Nats] = {
        "model": partial(token_nats, predictor, rows=method.rows, progress=progress)
    }
    weights = np.ones(1)
    settings: dict[str, float] = {}
    if method.name != "static":
        valid = source.held_out("valid").ids[: _FITTING_TOKENS + 1]
    if method.cache or method.dynamic:
        model = source.keras_model(predictor, "--cache and --dynamic need")
    if method.dynamic:
        from zoo.evaluation.dynamic import DynamicEvaluator  # it imports Keras

        train = prepare_again(source, source.recipe.data, progress).streams["train"].ids
        evaluator = DynamicEvaluator(model, train, progress)
        rates = evaluator.fit(valid[: _DYNAMIC_FITTING_TOKENS + 1])
        parts["model"] = partial(evaluator.nats, rates=rates)
        settings |= asdict(rates)
    if method.cache:
        progress.advance("fitting the cache", 0, 1)
        read = reader_of(model)
        cache = NeuralCache.fit(read, valid)
        parts["cache"] = partial(cache.nats, read)
        settings |= asdict(cache)
    for number, other in enumerate(map(ModelSource.predictor, method.mix), 1):
        parts[f"mix_{number}"] = partial(token_nats, other, rows=method.rows)
    if len(parts) > 1:
        weights = mixture_weights(np.stack([part(valid) for part in parts.values()]))
        settings |= {f"{name}_weight": float(w) for name, w in zip(parts, weights, strict=True)}
    return FittedMethod(list(parts.values()), weights, settings)


def held_out(source: ModelSource, split: str, progress: Progress) -> Stream:
    """Returns a split's tokens. An export holds no text, but a named corpus is fetched again."""
    is_of_a_corpus = source.results and source.card.settings.get("data.corpus")
    if not source.has_held_out_text and is_of_a_corpus and split in source.record.splits:
        return prepare_again(source, Data.among(source.record.settings), progress).streams[split]
    return source.held_out(split)


def log_figures(run: Run, figures: Mapping[str, float]) -> None:
    """Logs figures among the run's evaluations, apart from its own results, which stay static."""
    earlier, _ = read_journal(run.evaluations_path)
    number = len(earlier)
    Journal(run.evaluations_path).log(number, run.record.tokens_seen + number, dict(figures))


def _check(source: ModelSource, method: Method) -> None:
    if method.name != "static" and not source.has_held_out_text:
        raise UserError(
            f"{source.name} holds no validation text to fit {method.name} on: use a run"
        )
    for other in method.mix:
        source.check_same_tokens(other)

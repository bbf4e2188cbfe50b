"""Scoring a run by a method: as it is, or with a cache, dynamic evaluation or other runs."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field

import numpy as np

from data_prep.errors import UserError
from data_prep.progress import Progress
from data_prep.tokens import Stream
from zoo.contract import Predictor
from zoo.evaluation.dynamic import Adapter
from zoo.evaluation.mixture import mixed, mixture_weights
from zoo.evaluation.neural_cache import Cache
from zoo.evaluation.scorer import Score, summed, token_nats
from zoo.store.journal import Journal, read_journal
from zoo.store.loading import load_predictor, recipe_of, require_keras_model
from zoo.store.run import Run
from zoo.workflows.recipe_data import prepare_again

_FITTING_TOKENS = 40_000
_DYNAMIC_FITTING_TOKENS = 8_000  # each try takes a step of training for every few tokens


@dataclass(frozen=True)
class Method:
    cache: bool = False
    dynamic: bool = False
    mix: Sequence[Run] = ()
    rows: int | None = None

    @property
    def name(self) -> str:
        return (
            "+".join(part for part in ("dynamic", "cache", "mix") if getattr(self, part))
            or "static"
        )


@dataclass
class Fitted:
    """A method whose settings have been chosen, on validation text alone."""

    parts: list[Callable[[np.ndarray], np.ndarray]] = field(default_factory=list)
    weights: np.ndarray = field(default_factory=lambda: np.ones(1))
    settings: dict[str, float] = field(default_factory=dict)

    def nats(self, ids: np.ndarray) -> np.ndarray:
        return mixed(np.stack([part(ids) for part in self.parts]), self.weights)

    def score(self, stream: Stream) -> Score:
        return summed(self.nats(stream.ids), stream)


def fit(run: Run, predictor: Predictor, method: Method, progress: Progress) -> Fitted:
    _check(run, method)
    fitted, names = Fitted([lambda ids: token_nats(predictor, ids, method.rows)]), ["model"]
    if method.name == "static":
        return fitted
    valid = run.held_out("valid").ids[: _FITTING_TOKENS + 1]
    if method.cache or method.dynamic:
        model = require_keras_model(run, predictor, "--cache and --dynamic need")
    if method.dynamic:
        train = prepare_again(run, recipe_of(run).data, progress).streams["train"].ids
        adapter = Adapter(model, train, progress)
        rates = adapter.fit(valid[: _DYNAMIC_FITTING_TOKENS + 1])
        fitted.parts[0] = lambda ids: adapter.nats(ids, rates)
        fitted.settings |= asdict(rates)
    if method.cache:
        progress.advance("fitting the cache", 0, 1)
        cache = Cache.fit(model, valid)
        fitted.parts.append(lambda ids: cache.nats(model, ids))
        fitted.settings |= asdict(cache)
        names.append("cache")
    for number, other in enumerate(map(load_predictor, method.mix), 1):
        fitted.parts.append(lambda ids, other=other: token_nats(other, ids, method.rows))  # type: ignore[misc]
        names.append(f"mix_{number}")
    if len(names) > 1:
        fitted.weights = mixture_weights(np.stack([part(valid) for part in fitted.parts]))
        fitted.settings |= {
            f"{n}_weight": float(w) for n, w in zip(names, fitted.weights, strict=True)
        }
    return fitted


def record(run: Run, method: Method, split: str, score: Score) -> None:
    """Under the method's own keys, and apart from the run's results, which stay static."""
    figures = score.figures(f"{method.name.replace('+', '_')}/{split}/")
    number = len(read_journal(run.evaluations_path)[0])
    Journal(run.evaluations_path).log(number, run.record.tokens_seen + number, figures)


def _check(run: Run, method: Method) -> None:
    if method.name != "static" and run.is_export:
        raise UserError(f"an export has no validation text to fit {method.name} on: use its run")
    for other in method.mix:
        same = ("tokenizer_digest", "boundary_id")
        if any(getattr(other.record, key) != getattr(run.record, key) for key in same):
            raise UserError(
                f"{other.name} and {run.name} have different tokens, and cannot be mixed: train "
                "both on the same text with the same tokenizer"
            )

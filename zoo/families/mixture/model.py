"""A mixture under the one contract.

p(w) = the sum over the parts of weight × p_part(w), plus w's own weight if it is a candidate
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from zoo.contract import Predictor, State
from zoo.families.mixture import arrays as xp
from zoo.families.mixture.context_mixing.mixer import ContextMixer
from zoo.families.mixture.features import FIRST_FEATURES
from zoo.families.mixture.gate import Gate
from zoo.families.mixture.gate_fitting import LEAST_P
from zoo.families.mixture.reader import MOST_AT_ONCE, Member, Predictions, Reader
from zoo.families.mixture.settings import Mixture
from zoo.families.ngram.model import NGramModel
from zoo.settings.model import under

FOLDS, STRETCHES = 4, 16  # of the text that the gate is fitted on
_OPENING = 64  # tokens by which that text is known again


@dataclass(frozen=True, eq=False)
class MixtureModel(Predictor):
    """A fitted mixture: its `reader` gives the parts' predictions, and its gate weighs them."""

    tokens_per_call = MOST_AT_ONCE
    most_rows = 16
    needs_one_row = True

    reader: Reader
    predictors: Sequence[Predictor]  # its own counts, and then its members
    names: Sequence[str]  # of its members

    @classmethod
    def from_arrays(
        cls,
        settings: Mixture,
        arrays: Mapping[str, np.ndarray],
        members: Sequence[Predictor],
        boundary_id: int,
    ) -> Self:
        predictors = [NGramModel.from_arrays(under("counts/", arrays), boundary_id), *members]
        stored = {key: array for key, array in arrays.items() if not key.startswith("counts/")}
        features = [*stored.pop("gate_features", FIRST_FEATURES)]
        mixer = None
        if "mixer/index" in stored:
            contexts = [*stored.pop("mixer/contexts")]
            mixer_features = [*stored.pop("mixer/features")]
            mixer = ContextMixer(xp, stored, contexts, mixer_features, window=settings.recent)
        as_members = [_as_member(predictor) for predictor in predictors]
        reader = Reader(xp, stored, as_members, mixer, features, window=settings.recent)
        return cls(reader, predictors, settings.members)

    @property
    def needs_a_framework(self) -> bool:
        return any(one.needs_a_framework for one in self.predictors)

    def initial_state(self, batch_size: int) -> State:
        return self.reader.first_state.flat(xp).repeat(batch_size, 0)

    def writing_state(self) -> State:
        return self.reader.first_state._replace(is_writing=np.ones((1, 1))).flat(xp)

    def step(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        p, state = self.probabilities(tokens, state)
        return np.log(p + LEAST_P), state

    def probabilities(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        found = []
        for at in _windows(tokens):
            predictions, weights, state = self._weighed(tokens[:, at], state)
            p = predictions.parts.mixed(xp, predictions.candidates.tokens, weights)
            found.append(p.reshape(len(tokens), -1, p.shape[1]))
        return np.concatenate(found, 1) if len(found) > 1 else found[0], state

    def nats(
        self, tokens: np.ndarray, targets: np.ndarray, state: State
    ) -> tuple[np.ndarray, State]:
        p = np.empty(targets.shape, np.float32)
        for at in _windows(tokens):
            predictions, weights, state = self._weighed(tokens[:, at], state)
            of_each = target_probabilities(predictions, targets[:, at])
            p[:, at] = np.vecdot(weights, of_each).reshape(len(p), -1)
        return -np.log(p + LEAST_P), state

    def for_text(self, ids: np.ndarray) -> "MixtureModel":
        stored = self.reader.stored
        opening = opening_digest(ids[: stored["fitted_tokens"] + 1])
        if bytes(opening) != bytes(stored["fitted_opening"]):
            return self
        return _CrossFitted(self.reader, self.predictors, self.names)

    def without_recent_text(self) -> "MixtureModel | None":
        if not self.reader.window:
            return None
        return replace(self, reader=replace(self.reader, forgets=True))

    def credits(self, ids: np.ndarray) -> dict[str, np.ndarray]:
        model = self.for_text(ids)
        row = np.asarray(ids, np.int32)[None]
        tokens, targets = row[:, :-1], row[:, 1:]
        state = model.initial_state(1)
        found = []
        for at in _windows(tokens):
            predictions, weights, state = model._weighed(tokens[:, at], state)
            given = weights * target_probabilities(predictions, targets[:, at])
            models, parts = len(predictions.parts.models), predictions.parts.totals.shape[1]
            by_model, by_recent_tokens, by_candidate = np.split(given, [models, parts], 1)
            is_recent = predictions.candidates.is_recent
            columns = [
                by_model,
                (by_candidate * ~is_recent).sum(1),
                (by_candidate * is_recent).sum(1),
                by_recent_tokens.sum(1),
            ]
            found.append(np.column_stack(columns) / (given.sum(1, keepdims=True) + LEAST_P))
        names = ["Kneser-Ney", *(f"the run {name}" for name in self.names)]
        if self.reader.mixer:
            names += ["context mixing"]
        names += ["a match in the training text"]
        if self.reader.window:
            names += ["a match in the recent text", "the recent tokens"]
        return dict(zip(names, np.concatenate(found).T, strict=False))

    def as_tensorflow(self) -> tuple[Any, Any, Any]:
        from zoo.families.mixture.graph import MixtureGraph

        graph = MixtureGraph(self)
        return graph, graph.initial_state, graph.step

    def _weighed(self, tokens: np.ndarray, state: State) -> tuple[Predictions, np.ndarray, State]:
        predictions, state = self.reader.read_flat(tokens, state)
        return predictions, stored_gate(self.reader.stored).weights(xp, predictions.evidence), state


class _CrossFitted(MixtureModel):
    """The mixture for the text that its gate was fitted on.

    Each stretch gets a gate that never saw it. The state's last number is the position in the text.
    """

    def initial_state(self, batch_size: int) -> State:
        return np.pad(super().initial_state(batch_size), [(0, 0), (0, 1)])

    def writing_state(self) -> State:
        return np.pad(super().writing_state(), [(0, 0), (0, 1)])

    def _weighed(self, tokens: np.ndarray, state: State) -> tuple[Predictions, np.ndarray, State]:
        stored = self.reader.stored
        first = state[:, -1:]
        predictions, state = self.reader.read_flat(tokens, state[:, :-1])
        positions = first.astype(np.int64) + np.arange(tokens.shape[1])
        folds = fold_of(positions.ravel(), int(stored["fitted_tokens"]))
        weights = np.empty_like(predictions.evidence.is_open)
        for fold in np.unique(folds):
            own = stored_gate(stored, fold).weights(xp, predictions.evidence)
            weights[folds == fold] = own[folds == fold]
        return predictions, weights, np.concatenate([state, first + tokens.shape[1]], 1)


def stored_gate(stored: Mapping[str, Any], fold: int = FOLDS) -> Gate:
    """The gate that was fitted without that fold. The last one was fitted on them all."""
    return Gate(*(stored[f"gate/{name}"][fold] for name in Gate._fields))


def fold_of(positions: np.ndarray, fitted_tokens: int) -> np.ndarray:
    """The fold of each position in the validation text.

    Past the fitted tokens it is FOLDS, which picks the last gate, since no gate saw that text.
    """
    stretches = positions * STRETCHES // fitted_tokens
    return np.where(stretches < STRETCHES, stretches % FOLDS, FOLDS)


def opening_digest(ids: np.ndarray) -> np.ndarray:
    """A digest of a text's first tokens, by which the text is known again."""
    digest = hashlib.sha256(np.asarray(ids[:_OPENING], "<i4").tobytes()).digest()
    return np.frombuffer(digest, np.uint8)


def target_probabilities(predictions: Predictions, targets: np.ndarray) -> np.ndarray:
    """[N, parts + candidates]: the probability that each gives the token that came."""
    targets = targets.reshape(-1, 1)
    candidates = predictions.candidates
    copied = (candidates.tokens == targets) & candidates.is_real
    return np.concatenate([predictions.parts.probabilities(xp, targets)[..., 0], copied], 1)


def _windows(tokens: np.ndarray) -> list[slice]:
    return [slice(at, at + MOST_AT_ONCE) for at in range(0, tokens.shape[1], MOST_AT_ONCE)]


def _as_member(predictor: Predictor) -> Member:
    def read(tokens: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p, after = predictor.probabilities(tokens, np.ascontiguousarray(state))
        return p, np.asarray(after)

    return Member(read, np.asarray(predictor.initial_state(1)))

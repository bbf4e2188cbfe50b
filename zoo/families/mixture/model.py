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
from zoo.families.mixture.gate_fitting import LEAST
from zoo.families.mixture.reader import MOST_AT_ONCE, Member, Predictions, Reader
from zoo.families.mixture.settings import Mixture
from zoo.families.ngram.model import NGramModel
from zoo.settings.model import under

FOLDS, STRETCHES = 4, 16  # of the text that the gate is fitted on
_OPENING = 64  # tokens by which that text is known again


@dataclass(frozen=True, eq=False)
class MixtureModel(Predictor):
    tokens_per_call = MOST_AT_ONCE
    most_rows, needs_one_row = 16, True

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
            contexts, own = ([*stored.pop(f"mixer/{key}")] for key in ("contexts", "features"))
            mixer = ContextMixer(xp, stored, contexts, own, settings.recent)
        as_members = [*map(_as_member, predictors)]
        reader = Reader(xp, stored, as_members, mixer, features, settings.recent)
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
        return np.log(p + LEAST), state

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
            p[:, at] = np.vecdot(weights, offers(predictions, targets[:, at])).reshape(len(p), -1)
        return -np.log(p + LEAST), state

    def for_text(self, ids: np.ndarray) -> "MixtureModel":
        length, known = (self.reader.stored[key] for key in ("fitted_tokens", "fitted_opening"))
        if bytes(known) != bytes(opening_of(ids[: length + 1])):
            return self
        return _CrossFitted(self.reader, self.predictors, self.names)

    def without_recent_text(self) -> "MixtureModel | None":
        forgetful = replace(self, reader=replace(self.reader, forgets=True))
        return forgetful if self.reader.window else None

    def credits(self, ids: np.ndarray) -> dict[str, np.ndarray]:
        model, ids = self.for_text(ids), np.asarray(ids, np.int32)[None]
        state, found = model.initial_state(1), []
        for at in _windows(ids[:, 1:]):
            predictions, weights, state = model._weighed(ids[:, :-1][:, at], state)
            given = weights * offers(predictions, ids[:, 1:][:, at])
            models, parts = len(predictions.parts.models), predictions.parts.totals.shape[1]
            own, lately, copies = np.split(given, [models, parts], 1)
            is_recent = predictions.candidates.is_recent
            sums = [part.sum(1) for part in (copies * ~is_recent, copies * is_recent, lately)]
            found.append(np.column_stack([own, *sums]) / (given.sum(1, keepdims=True) + LEAST))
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
        return predictions, gate_in(self.reader.stored).weights(xp, predictions.evidence), state


class _CrossFitted(MixtureModel):
    """For the text that the gate was fitted on: each stretch gets a gate that never saw it.

    The state's last number is the position in that text.
    """

    def initial_state(self, batch_size: int) -> State:
        return np.pad(super().initial_state(batch_size), [(0, 0), (0, 1)])

    def writing_state(self) -> State:
        return np.pad(super().writing_state(), [(0, 0), (0, 1)])

    def _weighed(self, tokens: np.ndarray, state: State) -> tuple[Predictions, np.ndarray, State]:
        stored, first = self.reader.stored, state[:, -1:]
        predictions, state = self.reader.read_flat(tokens, state[:, :-1])
        positions = first.astype(np.int64) + np.arange(tokens.shape[1])
        folds = fold_of(positions.ravel(), int(stored["fitted_tokens"]))
        weights = np.empty_like(predictions.evidence.is_open)
        for fold in np.unique(folds):
            own = gate_in(stored, fold).weights(xp, predictions.evidence)
            weights[folds == fold] = own[folds == fold]
        return predictions, weights, np.concatenate([state, first + tokens.shape[1]], 1)


def gate_in(stored: Mapping[str, Any], fold: int = FOLDS) -> Gate:
    """The one that was fitted without that fold. The last was fitted on them all."""
    return Gate(*(stored[f"gate/{name}"][fold] for name in Gate._fields))


def fold_of(positions: np.ndarray, fitted_tokens: int) -> np.ndarray:
    """Past the fitted tokens, it is the one that no gate saw."""
    stretches = positions * STRETCHES // fitted_tokens
    return np.where(stretches < STRETCHES, stretches % FOLDS, FOLDS)


def opening_of(ids: np.ndarray) -> np.ndarray:
    digest = hashlib.sha256(np.asarray(ids[:_OPENING], "<i4").tobytes()).digest()
    return np.frombuffer(digest, np.uint8)


def offers(predictions: Predictions, targets: np.ndarray) -> np.ndarray:
    """[N, parts + candidates]: the probability that each gives the token that came."""
    targets, candidates = targets.reshape(-1, 1), predictions.candidates
    copied = (candidates.tokens == targets) & candidates.is_real
    return np.concatenate([predictions.parts.probabilities(xp, targets)[..., 0], copied], 1)


def _windows(tokens: np.ndarray) -> list[slice]:
    return [slice(at, at + MOST_AT_ONCE) for at in range(0, tokens.shape[1], MOST_AT_ONCE)]


def _as_member(predictor: Predictor) -> Member:
    def read(tokens: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p, after = predictor.probabilities(tokens, np.ascontiguousarray(state))
        return p, np.asarray(after)

    return Member(read, np.asarray(predictor.initial_state(1)))

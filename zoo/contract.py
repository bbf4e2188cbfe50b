"""The contract that every model meets: (tokens[B, T], state) -> (logits[B, T, V], state).

It is in NumPy. B is the number of rows, T the tokens in each, and V the vocabulary's size. The
scorer, the sampler and the tests see every model, neural, counted or exported, through it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

State = Any  # one array, batch first, whose meaning is the model's own


class Measure(NamedTuple):
    """A function that scores tokens, and how many it is efficient to give it at once."""

    # tokens, targets, state -> one or more figures for each target, and the state
    of: Callable[[np.ndarray, np.ndarray, State], tuple[np.ndarray, State]]
    tokens_per_call: int


class Predictor(ABC):
    """A model that predicts the next token. A subclass needs only `initial_state` and `step`."""

    tokens_per_call = 1024  # how many tokens it is efficient to score at once
    most_rows = 32  # into which a long text may be cut, to score them side by side
    needs_one_row = False  # whether a later row's warm-up could never make up for the text before
    keras_model: Any = None  # the `LanguageModel` behind it, if there is one

    @property
    def needs_a_framework(self) -> bool:
        """Whether it computes on Keras or PyTorch, as against NumPy or ONNX Runtime."""
        return self.keras_model is not None

    @abstractmethod
    def initial_state(self, batch_size: int) -> State: ...

    @abstractmethod
    def step(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        """The logits of the token after each of `tokens`, and the state after the last."""

    def nats(
        self, tokens: np.ndarray, targets: np.ndarray, state: State
    ) -> tuple[np.ndarray, State]:
        """-ln p of each target, [B, T]. Models override this to avoid handing over V logits."""
        logits, state = self.step(tokens, state)
        return -np.take_along_axis(log_softmax(logits), targets[..., None], -1)[..., 0], state

    def probabilities(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        """Like `step`, but returns probabilities. Models that compute those first override this."""
        logits, state = self.step(tokens, state)
        odds = logits - logits.max(-1, keepdims=True)
        np.exp(odds, out=odds)
        odds *= 1 / odds.sum(-1, keepdims=True)
        return odds, state

    def with_set_probabilities(self, sets: np.ndarray) -> Measure:
        """A measure that also gives the probability of each of S sets of tokens, [V, S].

        Its figures are [B, T, 1 + S]: -ln p of the target, and then -ln p of each set. Models
        override this if they can tell a set's probability without every token's.
        """

        def measure(
            tokens: np.ndarray, targets: np.ndarray, state: State
        ) -> tuple[np.ndarray, State]:
            logits, state = self.step(tokens, state)
            shifted = logits - logits.max(-1, keepdims=True)
            odds = np.exp(shifted)
            of_sets = np.log(np.maximum(odds @ sets, np.finfo(np.float32).tiny))
            of_target = np.take_along_axis(shifted, targets[..., None], -1)
            log_total = np.log(odds.sum(-1, keepdims=True))
            return log_total - np.concatenate([of_target, of_sets], -1), state

        return Measure(measure, Predictor.tokens_per_call)

    def writing_state(self) -> State:
        """The state, of one row, that generating starts from.

        A model that copies learns from it that it must hold back.
        """
        return self.initial_state(1)

    def for_text(self, ids: np.ndarray) -> "Predictor":
        """The predictor that scores this text fairly: itself, unless a part was fitted on it."""
        return self

    def without_recent_text(self) -> "Predictor | None":
        """The same model, kept from copying what it has just read. None if it never copies that."""
        return None

    def credits(self, ids: np.ndarray) -> dict[str, np.ndarray]:
        """Each part's share of the probability of each of ids[1:], if the model has parts."""
        return {}

    def as_backoff(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray | None]] | None:
        """The n-grams for an ARPA file, as three arrays an order. None if it is no n-gram model.

        They hold each n-gram's key (its context's index in the order below * V + its last token),
        its whole probability, and its backoff as a context, which the top order lacks.
        """
        return None

    def as_tensorflow(self) -> tuple[Any, Any, Any]:
        """What a SavedModel needs: the variables' holder, and `initial_state` and `step` in TF."""
        raise NotImplementedError


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))

"""The one contract, in NumPy: (tokens[B, T], state) -> (logits[B, T, V], state).

The scorer, the sampler and the tests see every model, neural, counted or exported, through it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

State = Any  # one array, batch first, whose meaning is the model's own


class Measure(NamedTuple):
    # tokens, targets, state -> one or more figures for each target, and the state
    of: Callable[[np.ndarray, np.ndarray, State], tuple[np.ndarray, State]]
    tokens_per_call: int


class Predictor(ABC):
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
        """As `step`, but p and not logits. Models override this if they come by p first."""
        logits, state = self.step(tokens, state)
        odds = logits - logits.max(-1, keepdims=True)
        np.exp(odds, out=odds)
        odds *= 1 / odds.sum(-1, keepdims=True)
        return odds, state

    def with_shares(self, sets: np.ndarray) -> Measure:
        """A `nats` that gives [B, T, 1 + S]: then also -ln p of each of S sets of tokens, [V, S].

        Models override this if they can tell a set's probability without every token's.
        """

        def measure(
            tokens: np.ndarray, targets: np.ndarray, state: State
        ) -> tuple[np.ndarray, State]:
            logits, state = self.step(tokens, state)
            shifted = logits - logits.max(-1, keepdims=True)
            odds = np.exp(shifted)
            shares = np.log(np.maximum(odds @ sets, np.finfo(np.float32).tiny))
            own = np.take_along_axis(shifted, targets[..., None], -1)
            return np.log(odds.sum(-1, keepdims=True)) - np.concatenate([own, shares], -1), state

        return Measure(measure, Predictor.tokens_per_call)

    def writing_state(self) -> State:
        """The one row from which it generates. A model that copies is told here to hold back."""
        return self.initial_state(1)

    def for_text(self, ids: np.ndarray) -> "Predictor":
        """What scores a whole text fairly: itself, unless a part of it was fitted on that text."""
        return self

    def without_recent_text(self) -> "Predictor | None":
        """If it copies from the text that it has just read: the same model, kept from that."""
        return None

    def credits(self, ids: np.ndarray) -> dict[str, np.ndarray]:
        """If it has parts: each one's share of the probability of each of ids[1:]."""
        return {}

    def as_backoff(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray | None]] | None:
        """For an ARPA file, if it is an n-gram model. Each order has three arrays, by n-gram.

        They are its key (its context's index in the order below * V + its last token), its whole
        probability, and its backoff as a context, which the top order lacks.
        """
        return None

    def as_tensorflow(self) -> tuple[Any, Any, Any]:
        """For a SavedModel: its variables' holder, and `initial_state` and `step` on tensors."""
        raise NotImplementedError


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))

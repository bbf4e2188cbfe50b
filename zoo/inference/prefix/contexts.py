"""The tree of token sequences that a beam has read. A branch that nobody holds is freed.

A small state is kept for each context. A large one, such as a mixture's window, is kept only every
few tokens and well behind the newest, where a beam's texts still agree. The tokens since are read
again at each step, in the same call as the new one.
"""

import functools
import math
import sys
import weakref
from collections.abc import Iterable, Sequence

import numpy as np

from zoo.contract import Predictor

_LARGE_STATE_BYTES = 1 << 16
_STRIDE = 8  # tokens between large states; the latest is one or two strides back
_MOST_ROWS, _MOST_STATE_BYTES = 64, 1 << 22  # of one call
_WINDOW = 32  # tokens of a long run that are read at once


class Checkpoint:
    """A model's state, of one row."""

    __slots__ = ("state", "later", "__weakref__")

    def __init__(self, state: np.ndarray) -> None:
        self.state = state
        self.later: dict[tuple[int, ...], weakref.ref[Checkpoint]] = {}  # by the tokens between


class Context:
    """A sequence of tokens. All but its `digest` is known only once a `Reader` has read it."""

    __slots__ = (
        *("parent", "token", "digest", "_children", "__weakref__"),
        *("is_read", "log_p", "next_p", "checkpoint", "tokens_since"),
    )
    log_p: float  # of the sequence
    next_p: np.ndarray  # of each token after it
    checkpoint: Checkpoint
    tokens_since: tuple[int, ...]  # that the checkpoint has not read

    def __init__(self, parent: "Context | None", token: int, digest: int) -> None:
        self.parent = parent
        self.token = token
        self.digest = digest
        self.is_read = False
        self._children: dict[int, weakref.ref[Context]] = {}

    def after(self, token: int) -> "Context":
        """The context that is one token longer. All who ask get the same, so it is read once."""
        known = self._children.get(token)
        child = known() if known else None
        if child is None:
            child = Context(self, token, _digest_after(self.digest, token))
            self._children[token] = weakref.ref(child)
        return child

    def log_p_with(self, tokens: np.ndarray | int) -> float:
        """The log-probability of the sequence followed by any one of `tokens`."""
        p = float(np.add.reduce(self.next_p.take(tokens), None, np.float64))
        return self.log_p + math.log(min(max(p, sys.float_info.min), 1))


def digest_of(tokens: Iterable[int], before: int = 0) -> int:
    """A number that tells sequences apart, without keeping their tokens."""
    return functools.reduce(_digest_after, tokens, before)


def _digest_after(digest: int, token: int) -> int:
    return hash((digest, token))


class Reader:
    """Runs the model over contexts, in batches."""

    def __init__(self, predictor: Predictor, boundary_id: int) -> None:
        self._predictor = predictor
        state = np.asarray(predictor.initial_state(1))
        self._is_large = state.nbytes > _LARGE_STATE_BYTES
        self._most_rows = min(max(_MOST_STATE_BYTES // max(state.nbytes, 1), 1), _MOST_ROWS)
        self.start = _unread(Checkpoint(state), boundary_id, 0.0, digest_of([boundary_id]))

    def after(self, context: Context, tokens: Sequence[int]) -> Context:
        """The context that `tokens` lead to from `context`.

        Most of a long run is read here and now, which is quicker than a step for each token.
        """
        windows = (len(tokens) - 2 * _STRIDE) // _WINDOW
        if windows > 0:
            count = windows * _WINDOW + 1
            context = self._after_windows(context, tokens[:count])
            tokens = tokens[count:]
        for token in tokens:
            context = context.after(token)
        return context

    def read(self, contexts: Iterable[Context]) -> None:
        """Read these contexts and all that lead to them, side by side."""
        wanted = [context for context in dict.fromkeys(contexts) if not context.is_read]
        if not wanted:
            return
        self.read(context.parent for context in wanted if context.parent)
        wanted = [context for context in wanted if not context.is_read]
        for context in wanted:
            self._inherit(context)
        for first in range(0, len(wanted), self._most_rows):
            self._step(wanted[first : first + self._most_rows])

    def _inherit(self, context: Context) -> None:
        """Give a context what it needs of its parent, and let the parent go."""
        parent = context.parent
        if not parent:
            return
        checkpoint = parent.checkpoint
        tokens = (*parent.tokens_since, context.token)
        if len(tokens) > 2 * _STRIDE:
            checkpoint = self._moved_on(checkpoint, tokens[:_STRIDE])
            tokens = tokens[_STRIDE:]
        context.log_p = parent.log_p_with(context.token)
        context.checkpoint = checkpoint
        context.tokens_since = tokens
        context.parent = None

    def _step(self, contexts: list[Context]) -> None:
        rows = contexts
        width = max(len(context.tokens_since) for context in contexts)
        if self._predictor.needs_a_framework:  # which compiles anew for each shape
            rows = rows + rows[:1] * (_power_of_two(len(rows)) - len(rows))
            width = _power_of_two(width)
        tokens = [one.tokens_since + (0,) * (width - len(one.tokens_since)) for one in rows]
        states = np.concatenate([one.checkpoint.state for one in rows])
        p, states = self._predictor.probabilities(np.array(tokens, np.int32), states)
        states = np.asarray(states)
        # Copies, since a view would keep every row of the call alive.
        for row, context in enumerate(contexts):
            context.next_p = p[row, len(context.tokens_since) - 1].copy()
            if not self._is_large:
                context.checkpoint = Checkpoint(states[row : row + 1].copy())
                context.tokens_since = ()
            context.is_read = True

    def _moved_on(self, checkpoint: Checkpoint, tokens: tuple[int, ...]) -> Checkpoint:
        """The checkpoint that has also read `tokens`."""
        if not tokens:
            return checkpoint
        known = checkpoint.later.get(tokens)
        later = known() if known else None
        if later is None:
            ids = np.array([tokens], np.int32)
            _, state = self._predictor.nats(ids, ids, checkpoint.state)
            later = Checkpoint(np.asarray(state))
            checkpoint.later[tokens] = weakref.ref(later)
        return later

    def _after_windows(self, context: Context, tokens: Sequence[int]) -> Context:
        """The context after `tokens`, which are whole windows and one token more."""
        self.read([context])
        ids = np.array([tokens], np.int32)
        log_p = context.log_p_with(tokens[0])
        state = self._moved_on(context.checkpoint, context.tokens_since).state
        for at in range(0, len(tokens) - 1, _WINDOW):
            window, targets = ids[:, at : at + _WINDOW], ids[:, at + 1 : at + 1 + _WINDOW]
            nats, state = self._predictor.nats(window, targets, state)
            log_p -= float(nats.sum(dtype=np.float64))
        digest = digest_of(tokens, context.digest)
        return _unread(Checkpoint(np.asarray(state)), tokens[-1], log_p, digest)


def _unread(checkpoint: Checkpoint, token: int, log_p: float, digest: int) -> Context:
    """A context with no parent. The checkpoint has read all of it but its last token."""
    context = Context(None, token, digest)
    context.log_p = log_p
    context.checkpoint = checkpoint
    context.tokens_since = (token,)
    return context


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()

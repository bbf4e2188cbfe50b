"""A pretrained network under the one contract, with a window that slides by halves."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from zoo.contract import Predictor, State

_EMPTY = -1
_CHECKED_TOKENS, _CHECKED_CUTS = 12, (4, 7, 8, 9)  # so that calls bring one token, and several
_TOLERANCE = 2e-3  # nats; rounding stays far below it, and a misused cache goes far above


class SlidingWindow(Predictor):
    """A network whose state is the tokens in its window. A full window drops its older half.

    So a token's context depends on the text alone, and not on how that was cut into calls.
    `start_ids` begin every window and every document, and are never scored. The network's cache
    serves only calls that bring at most `cached_up_to` tokens; others read their window anew.
    """

    tokens_per_call = 256
    most_rows = 1  # each would hold the keys and values of a whole window

    def __init__(
        self,
        network: Any,
        context: int,
        cached_up_to: float,
        start_ids: tuple[int, ...] = (),
        end_id: int | None = None,
    ) -> None:
        self._network, self._context, self._cached_up_to = network, context, cached_up_to
        self._start_ids, self._end_id = start_ids, end_id
        # The caches that the last call left, by their number of rows and their tokens.
        self._caches: dict[tuple[int, bytes], Any] = {}

    @property
    def needs_a_framework(self) -> bool:
        return True

    def initial_state(self, batch_size: int) -> State:
        return np.full((batch_size, self._context), _EMPTY, np.int32)

    def step(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        return self._slide(tokens, tokens, state, lambda logits, _: logits)

    def nats(
        self, tokens: np.ndarray, targets: np.ndarray, state: State
    ) -> tuple[np.ndarray, State]:
        def of_targets(logits: Any, ids: Any) -> Any:
            return -logits.log_softmax(-1).gather(-1, ids[..., None])[..., 0]

        return self._slide(tokens, targets, state, of_targets)

    @torch.inference_mode()
    def _slide(
        self, tokens: np.ndarray, targets: np.ndarray, state: State, keep: Callable[..., Any]
    ) -> tuple[np.ndarray, State]:
        """Read `tokens`. Returns what `keep(logits, targets)` gives for each, and the state."""
        earlier_caches = self._caches
        self._caches = {}
        after = self.initial_state(len(tokens))
        results: dict[int, np.ndarray] = {}
        for rows in self._groups_of_rows(tokens, state):
            window = state[rows][:, state[rows[0]] != _EMPTY]
            cache = earlier_caches.pop((len(rows), window.tobytes()), None)
            ids, places = self._with_starts(tokens[rows], is_first=not window.size)
            wanted = np.zeros_like(ids)
            wanted[:, places] = targets[rows]
            parts = []
            done = 0
            while done < ids.shape[1]:
                if window.shape[1] == self._context:
                    window = self._newer_half(window)
                    cache = None
                span = slice(done, done + self._context - window.shape[1])
                new = ids[:, span]
                count = new.shape[1]
                window = np.concatenate([window, new], 1, dtype=np.int32)
                if count > self._cached_up_to:
                    cache = None
                output = self._network(
                    self._tensor(window if cache is None else new),
                    cache=cache,
                    use_cache=self._cached_up_to > 0,
                    logits_to_keep=count,
                )
                cache = getattr(output, "cache", None)
                kept = keep(output.logits[:, -count:], self._tensor(wanted[:, span]))
                parts.append(kept.cpu().numpy())
                done += count
            self._caches[len(rows), window.tobytes()] = cache
            after[rows, : window.shape[1]] = window
            results |= zip(rows, np.concatenate(parts, 1)[:, places], strict=True)
        return np.stack([results[row] for row in range(len(tokens))]), after

    def _groups_of_rows(self, tokens: np.ndarray, state: State) -> list[list[int]]:
        """Rows go together if they have read as much, and their documents begin in step."""
        shapes = [state == _EMPTY]
        if self._start_ids:
            ids = np.concatenate([state, tokens], 1)
            shapes += [ids == mark for mark in (self._end_id, *self._start_ids)]
        groups: dict[bytes, list[int]] = {}
        for row, shape in enumerate(np.concatenate(shapes, 1)):
            groups.setdefault(shape.tobytes(), []).append(row)
        return list(groups.values())

    def _with_starts(self, tokens: np.ndarray, is_first: bool) -> tuple[np.ndarray, Any]:
        """What the network reads for `tokens`, and the places of the logits that follow each."""
        if not self._start_ids:
            return tokens, slice(None)
        start = [np.full(len(tokens), token) for token in self._start_ids]
        columns = list(start) if is_first else []
        places = []
        for at, column in enumerate(tokens.T):
            if column[0] != self._end_id:
                columns.append(column)
            elif at or not is_first:  # the boundary before a text ends nothing
                if self._start_ids[0] != self._end_id:
                    columns.append(column)
                columns += start
            places.append(len(columns) - 1)
        return np.stack(columns, 1), places

    def _newer_half(self, window: np.ndarray) -> np.ndarray:
        """The newer half of a full window, made to begin with the start.

        Its oldest tokens give way to the start, unless a document has its own start there.
        """
        half = window[:, self._context // 2 :].copy()
        size = len(self._start_ids)
        for at in range(size + 1):
            if tuple(half[0, at : at + size]) == self._start_ids:
                return half[:, at:]
        half[:, :size] = self._start_ids
        return half

    def _tensor(self, ids: np.ndarray) -> Any:
        return torch.tensor(ids, dtype=torch.int64, device=self._network.device)


def exact_use_of_cache(network: Any, vocab_size: int, longest_context: int | None) -> float:
    """The largest `cached_up_to` with which reading in parts equals one plain pass.

    Mamba's cache, for one, is right only for a token at a time. Raises if no use of it is right.
    """
    context = min(longest_context or _CHECKED_TOKENS, _CHECKED_TOKENS)
    ids = np.random.default_rng(0).integers(vocab_size, size=(2, context))
    with torch.inference_mode():
        whole = torch.tensor(ids, device=network.device)
        plain = network(whole, attention_mask=torch.ones_like(whole), use_cache=False).logits

    def error(cached_up_to: float) -> float:
        window = SlidingWindow(network, context, cached_up_to)
        state = window.initial_state(len(ids))
        parts = []
        for tokens in np.split(ids, _CHECKED_CUTS, 1):
            if not tokens.size:  # the context is shorter than the cuts
                continue
            logits, state = window.step(tokens, state)
            parts.append(torch.tensor(logits))
        found = torch.cat(parts, 1).log_softmax(-1)
        expected = plain.cpu().log_softmax(-1)
        # Some networks bar tokens with -inf, which cannot be subtracted.
        return float(torch.where(found == expected, 0, found - expected).abs().max())

    for cached_up_to in (math.inf, 1):
        with contextlib.suppress(Exception):  # a cache that is misused raises every kind
            if error(cached_up_to) <= _TOLERANCE:
                return cached_up_to
    worst = error(0)
    if math.isnan(worst) or worst > _TOLERANCE:
        raise ValueError(f"read in parts, a text is up to {worst:.2g} nats a token from one pass")
    return 0

"""A pretrained transformer under the one contract, with a window that slides by halves."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from zoo.contract import Predictor, State

_EMPTY = -1


class SlidingWindow(Predictor):
    """The state is the tokens in the window. Once it is full, its older half is dropped.

    So a token's context depends on its place alone, and not on how the text was cut into calls.
    """

    tokens_per_call = 256
    most_rows = 1  # each would hold the keys and values of a whole window

    def __init__(self, network: Any, context: int) -> None:
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._network, self._context = network.to(self._device), context
        # The keys and values that the last call left, by the tokens that they are of.
        self._read: dict[tuple[int, bytes], Any] = {}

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
        earlier, self._read = self._read, {}
        lengths, after = (state != _EMPTY).sum(1), self.initial_state(len(tokens))
        results: dict[int, np.ndarray] = {}
        for length in np.unique(lengths):  # rows that have read as much go together
            rows = np.flatnonzero(lengths == length)
            window, parts, done = state[rows, :length], [], 0
            past = earlier.pop((len(rows), window.tobytes()), None)
            while done < tokens.shape[1]:
                if window.shape[1] == self._context:
                    window, past = window[:, self._context // 2 :], None
                span = slice(done, done + self._context - window.shape[1])
                new = tokens[rows, span]
                window, count = np.concatenate([window, new], 1, dtype=np.int32), new.shape[1]
                unread = self._tensor(window if past is None else new)
                output = self._network(
                    unread,
                    attention_mask=self._tensor(np.ones_like(window)),
                    cache=past,
                    use_cache=True,
                    logits_to_keep=count,
                )
                past = getattr(output, "cache", None)
                kept = keep(output.logits[:, -count:], self._tensor(targets[rows, span]))
                parts.append(kept.cpu().numpy())
                done += count
            self._read[len(rows), window.tobytes()] = past
            after[rows, : window.shape[1]] = window
            results |= zip(rows.tolist(), np.concatenate(parts, 1), strict=True)
        return np.stack([results[row] for row in range(len(tokens))]), after

    def _tensor(self, ids: np.ndarray) -> Any:
        return torch.tensor(ids, dtype=torch.int64, device=self._device)

"""The memory tasks and their generated sequences. docs/comparing.md describes each task."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

UNASKED = -1  # the target of a position whose answer does not count
Example = tuple[np.ndarray, np.ndarray]  # tokens, and the target at each

# Every task's vocabulary starts with its answers, and ends with these two.
START, SEPARATOR = -2, -1
_SYMBOLS, _KEYS = 16, 32
_SHARE_OF_STEPS_GROWING = 0.7


@dataclass(frozen=True)
class MemoryTask:
    name: str
    question: str
    unit: str  # of its length
    answers: int  # how many tokens can be an answer
    other_tokens: int
    trained_length: int
    lengths: tuple[int, ...]  # that it is tested at
    example: Callable[[np.random.Generator, int], Example]
    steps: int  # at each learning rate
    rows: int
    learning_rates: str = "1e-3,3e-3,1e-2"
    asks_only_the_last: bool = False  # in a test, since the earlier answers are of shorter lengths

    @property
    def vocab_size(self) -> int:
        return self.answers + self.other_tokens + 2

    @property
    def boundary_id(self) -> int:
        return START % self.vocab_size

    @property
    def chance(self) -> float:
        return 1 / self.answers

    def tokens_at(self, length: int) -> int:
        return len(self.example(np.random.default_rng(0), length)[0])

    def training_batch(self, random: np.random.Generator, rows: int, share_done: float) -> Example:
        """Sequences start short and reach their full length late, which is learnt far sooner."""
        grown = min(share_done / _SHARE_OF_STEPS_GROWING, 1) ** 3
        longest = min(2 + int(grown * self.trained_length), self.trained_length)
        shortest = longest if self.asks_only_the_last else longest // 2
        lengths = random.integers(shortest, longest, rows, endpoint=True)
        return self._padded(random, lengths.tolist(), self.tokens_at(self.trained_length))

    def test_batch(self, random: np.random.Generator, rows: int, length: int) -> Example:
        tokens, targets = self._padded(random, [length] * rows, self.tokens_at(length))
        if self.asks_only_the_last:
            targets[:, :-1] = UNASKED
        return tokens, targets

    def _padded(self, random: np.random.Generator, lengths: Iterable[int], width: int) -> Example:
        examples = [self.example(random, length) for length in lengths]
        tokens, targets = np.full((2, len(examples), width), UNASKED, np.int32)
        for row, (sequence, answers) in enumerate(examples):
            end = len(sequence)
            tokens[row, :end] = sequence
            targets[row, end - len(answers) : end] = answers
        return tokens % self.vocab_size, targets


def _parity(random: np.random.Generator, length: int) -> Example:
    """After each bit: is the number of ones so far odd?"""
    bits = random.integers(2, size=length)
    return np.concatenate([[START], 2 + bits]), np.cumsum(bits) % 2


def _recall(random: np.random.Generator, length: int) -> Example:
    """Pairs of a key and a value, then the keys in another order: what was each one's value?"""
    keys = _SYMBOLS + random.permutation(_KEYS)[:length]
    values = random.integers(_SYMBOLS, size=length)
    order = random.permutation(length)
    pairs = np.stack([keys, values], axis=1).ravel()
    return np.concatenate([[START], pairs, [SEPARATOR], keys[order]]), values[order]


def _copy(random: np.random.Generator, length: int) -> Example:
    """Symbols, a separator, and the same symbols again, each predicted from those before it."""
    symbols = random.integers(_SYMBOLS, size=length)
    return np.concatenate([[START], symbols, [SEPARATOR], symbols[:-1]]), symbols


_PARITY = MemoryTask(
    name="parity",
    question="After a string of bits, was the number of ones odd?",
    unit="bits",
    answers=2,
    other_tokens=2,
    trained_length=40,
    lengths=(10, 20, 40, 64, 128, 256),
    example=_parity,
    steps=600,
    rows=32,
    learning_rates="3e-3,1e-2,3e-2",
    asks_only_the_last=True,
)
_RECALL = MemoryTask(
    name="recall",
    question="After pairs of a key and a value, what was each key's value?",
    unit="pairs",
    answers=_SYMBOLS,
    other_tokens=_KEYS,
    trained_length=8,
    lengths=(2, 4, 8, 12, 16, 32),
    example=_recall,
    steps=2000,
    rows=16,
)
_COPY = MemoryTask(
    name="copy",
    question="After a string of symbols, can it give them all again?",
    unit="symbols",
    answers=_SYMBOLS,
    other_tokens=0,
    trained_length=16,
    lengths=(4, 8, 16, 24, 32, 64),
    example=_copy,
    steps=1800,
    rows=16,
)
TASKS = {task.name: task for task in (_PARITY, _RECALL, _COPY)}

"""Which tokens make batch k: a pure function of k, so that a run can resume anywhere."""

import functools
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from data_prep.errors import UserError
from zoo import backend
from zoo.settings import Train
from zoo.training.neural.softmax_candidates import Candidates

_COUNTED_AT_ONCE = 1 << 21
_MOST_STEPS_A_BLOCK = 100
_MOST_TOKENS_A_BLOCK = 1 << 19


@dataclass(frozen=True)
class Block:
    """The batches of consecutive steps, stacked, so that one call can train on many."""

    arrays: dict[str, np.ndarray]  # [steps, rows, ...] each
    first_step: int = 0

    @classmethod
    def of(cls, batches: Sequence[dict[str, np.ndarray]], first_step: int = 0) -> "Block":
        stacked = {name: np.stack([batch[name] for batch in batches]) for name in batches[0]}
        return cls(stacked, first_step)

    @property
    def steps(self) -> range:
        return range(self.first_step, self.first_step + len(self.arrays["tokens"]))


@dataclass(frozen=True)
class Batches:
    """The training batches of a text. `batches[step]` has "tokens" and "targets", [rows, window].

    It also has either "fresh", which marks the rows that start from the initial state, or the
    "state" itself. With a sampled softmax it has "candidates" and "log_weights" too.
    """

    ids: np.ndarray
    train: Train
    seed: int
    context: int = 0  # of a windowed model, whose state a shuffled batch must bring along
    candidates: Candidates | None = None
    parts: int = 1  # that a batch is cut into, each of which needs the candidates

    def __post_init__(self) -> None:
        if self.train.shuffle and not (self.context or self.train.restart_every):
            raise UserError(
                "train.shuffle needs a model of fixed context (such as mlp), since a recurrent "
                "state must read the text in order: set train.restart_every, or train.shuffle=false"
            )
        if not self.steps_per_epoch:
            raise UserError(
                f"the training text is too short: it has {self.pairs:,} tokens and one batch takes "
                f"{self.tokens_per_step:,}; give more, or lower train.batch_size or train.window"
            )

    @property
    def pairs(self) -> int:
        """How many tokens have a next token to predict."""
        return len(self.ids) - 1

    @property
    def tokens_per_step(self) -> int:
        return self.train.batch_size * self.train.window

    @property
    def steps_per_epoch(self) -> int:
        return self.pairs // self.tokens_per_step

    @property
    def steps_per_block(self) -> int:
        tokens = self.train.batch_size * (self.train.window + self.context)
        return max(min(_MOST_TOKENS_A_BLOCK // tokens, _MOST_STEPS_A_BLOCK), 1)

    def token_counts(self, vocab_size: int) -> np.ndarray:
        parts = np.array_split(self.ids[1:], self.pairs // _COUNTED_AT_ONCE + 1)
        return np.asarray(sum(np.bincount(part, minlength=vocab_size) for part in parts))

    def __getitem__(self, step: int) -> dict[str, np.ndarray]:
        epoch, within = divmod(step, self.steps_per_epoch)
        rows = np.arange(self.train.batch_size)
        window = self.train.window
        if self.train.shuffle and self.context:
            starts = self._shuffled_starts(epoch, within)
            before = starts[:, None] + np.arange(-self.context, 0)
            extra = {"state": self._at(np.maximum(before, 0))}  # position 0 is the boundary
        else:
            # A model that never starts cold in training can stumble on a prompt or a short line.
            every = self.train.restart_every
            restarts = (step + rows) % every == 0 if every else np.zeros(len(rows), bool)
            if self.train.shuffle:
                starts = self._passage_starts(step)
                is_first = step == 0
            else:
                cursor = within if self.train.reset_each_epoch else step
                starts = rows * (self.pairs // len(rows)) + cursor * window
                is_first = cursor == 0
            extra = {"fresh": restarts | is_first}
        if self.candidates:
            offset = np.random.default_rng([self.seed, step, 1]).random()
            candidates, log_weights = self.candidates.at(offset)
            extra["candidates"] = np.tile(candidates, (self.parts, 1))
            extra["log_weights"] = np.tile(log_weights, (self.parts, 1))
        positions = (starts[:, None] + np.arange(window)) % self.pairs
        return {"tokens": self._at(positions), "targets": self._at(positions + 1), **extra}

    def block(self, first_step: int) -> Block:
        steps = range(first_step, first_step + self.steps_per_block)
        return Block.of([self[step] for step in steps], first_step)

    def feed(self, step: int) -> Iterator[Block]:
        """Yield blocks without end, from the one that holds `step`.

        Where TensorFlow is installed, tf.data makes the next while this one is trained on.
        """
        size = self.steps_per_block
        first_steps = range(step - step % size, sys.maxsize // 2, size)
        if not backend.is_installed("tensorflow"):
            return map(self.block, first_steps)
        import tensorflow as tf

        types = {name: tf.as_dtype(array.dtype) for name, array in self[step].items()}

        def arrays(first_step: int) -> list[np.ndarray]:
            return list(self.block(int(first_step)).arrays.values())

        @tf.autograph.experimental.do_not_convert
        def fetch(first_step: Any) -> dict[str, Any]:
            fetched = tf.numpy_function(arrays, [first_step], list(types.values()))
            return dict(zip(types, fetched, strict=True))

        options = tf.data.Options()
        # Nothing here is tuned, and freeing the iterator would wait out the tuner's long sleeps.
        options.autotune.enabled = False
        numbers = tf.data.Dataset.range(first_steps.start, first_steps.stop, size)
        dataset = numbers.map(fetch).prefetch(1).with_options(options)
        return map(Block, dataset.as_numpy_iterator(), first_steps)

    def _at(self, positions: np.ndarray) -> np.ndarray:
        return np.asarray(self.ids[positions], np.int32)

    def _shuffled_starts(self, epoch: int, within: int) -> np.ndarray:
        """Where each row's window begins, if single windows are shuffled."""
        windows = self.pairs // self.train.window
        size = self.train.batch_size
        stride, first = _scattering(self.seed, epoch, windows)
        first = (stride * within * size + first) % windows
        return (first + stride * np.arange(size)) % windows * self.train.window

    def _passage_starts(self, step: int) -> np.ndarray:
        """Where each row's window begins, if passages of train.restart_every windows are shuffled.

        A row that restarts moves on to another passage. Each epoch cuts and orders them anew.
        """
        rows = np.arange(self.train.batch_size)
        every = self.train.restart_every or 1
        length = every * self.train.window
        count = math.ceil(self.pairs / length)
        turn, within = np.divmod(step + rows, every)
        epochs, places = np.divmod(turn * len(rows) + rows, count)
        starts = within * self.train.window
        for epoch in set(epochs.tolist()):
            stride, first = _scattering(self.seed, epoch, count)
            offset = round(epoch * 0.618 % 1 * length)  # the golden ratio spreads the cuts evenly
            passages = (first + stride * places) % count
            starts += np.where(epochs == epoch, passages * length + offset, 0)
        return starts


@functools.lru_cache(4)
def _scattering(seed: int, epoch: int, count: int) -> tuple[int, int]:
    """Return a and b, such that i -> (a i + b) mod n visits each of n places once, with no table.

    Near the golden section of n, the stride a scatters a batch over the whole text.
    """
    random = np.random.default_rng([seed, epoch])
    stride = max(int(count * random.uniform(0.612, 0.624)), 1)
    while math.gcd(stride, count) != 1:
        stride += 1
    return stride, int(random.integers(count))

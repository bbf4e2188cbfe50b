"""The models that are timed, and a text for them."""

from dataclasses import dataclass

import numpy as np

import zoo
from zoo.families.base.settings import Embedded
from zoo.training.neural.batches import Batches


@dataclass(frozen=True)
class Shape:
    vocab_size: int
    model: Embedded
    train: zoo.Train

    def batches(self) -> Batches:
        """Of tokens drawn by Zipf's law, so that ids repeat as they do in text."""
        weights = 1 / np.arange(1, self.vocab_size + 1)
        ids = np.random.default_rng(0).choice(self.vocab_size, 1_000_000, p=weights / weights.sum())
        return Batches(ids, self.train, 0, getattr(self.model, "context", 0))

    def flops(self) -> int:
        """Of a step's matrix products: forward, and twice as many backward."""
        layers = self.model.parameters_by_layer(self.vocab_size)
        weights = sum(layers.values()) - (0 if self.model.tied else layers["embedding"])
        return 6 * weights * self.train.batch_size * self.train.window


def _sgd(batch_size: int, window: int) -> zoo.Train:
    return zoo.Train(
        batch_size=batch_size, window=window, optimizer="sgd", learning_rate=1, clipnorm=0.25
    )


def _adam(batch_size: int, window: int) -> zoo.Train:
    rows = {"batch_size": batch_size, "window": window, "shuffle": window == 1}
    return zoo.Train(**rows, optimizer="adam", learning_rate=1e-3)


SHAPES = {
    "toy": Shape(20, zoo.RNN(hidden_size=4), _sgd(2, 3)),
    "small": Shape(10_000, zoo.LSTM(hidden_size=100), _sgd(20, 35)),
    "medium": Shape(
        10_000, zoo.LSTM(hidden_size=650, layers=2, tied=True, dropout=0.5), _sgd(20, 35)
    ),
    "char": Shape(65, zoo.LSTM(hidden_size=256, layers=2), _adam(32, 64)),
    "gru": Shape(1024, zoo.GRU(hidden_size=256, tied=True, dropout=0.1), _adam(32, 32)),
    "mlp": Shape(4096, zoo.MLP(context=6, embedding_size=64, hidden_size=512), _adam(1024, 1)),
    "wikitext": Shape(
        33_278, zoo.LSTM(hidden_size=200, layers=2, tied=True, dropout=0.2), _sgd(80, 70)
    ),
    "large": Shape(4096, zoo.LSTM(hidden_size=1024, layers=2), _adam(128, 256)),
}

"""How much room a model takes on disk."""

from pathlib import Path

from data_prep.word_list import WORD_LIST
from zoo.store.record import Card

# What a SavedModel's graph and an export's small files take: a little over the largest measured.
_GRAPH_BYTES = 480_000
_CLEANING_BYTES = 330_000
_BYTES_PER_TOKEN = 24
_BYTES_PER_ORDER = 110_000
_MIXTURE_BYTES = 6_000_000
_MIXTURE_BYTES_PER_TOKEN = 200
_BYTES_PER_MEMBER = 200_000


def tokenizer_bytes(folder: Path) -> int:
    """The size of the tokenizer's files in `folder`, with the word list."""
    files = [*folder.glob("tokenizer.*"), *folder.glob(WORD_LIST)]
    return sum(file.stat().st_size for file in files)


def model_bytes(folder: Path) -> int:
    """The size of the weights and the tokenizer in `folder`, or 0 if it has no weights yet."""
    weights = folder / "weights.npz"
    return weights.stat().st_size + tokenizer_bytes(folder) if weights.exists() else 0


def export_bytes(model: int, card: Card, orders: int = 0, members: int | None = None) -> int:
    """An upper bound on the size of the default export of a model that takes `model` bytes.

    The export holds the model twice: as a SavedModel, and as zoo opens it. `card` tells how it
    reads text. A counted model has `orders`, and a mixture `members`.
    """
    graph = _GRAPH_BYTES + _BYTES_PER_TOKEN * card.vocab_size + _BYTES_PER_ORDER * orders
    if not card.reading.exact:
        graph += _CLEANING_BYTES
    if members is not None:
        graph += _MIXTURE_BYTES + _MIXTURE_BYTES_PER_TOKEN * card.vocab_size
        graph += _BYTES_PER_MEMBER * members
    return 2 * model + graph

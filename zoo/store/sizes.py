"""How much room a model takes on disk."""

from pathlib import Path

from data_prep.word_list import WORD_LIST
from zoo.store.record import Card

# Of a SavedModel's graph and an export's small files: a little over the largest that was measured.
_GRAPH_BYTES, _CLEANING_BYTES, _BYTES_A_TOKEN, _BYTES_AN_ORDER = 480_000, 330_000, 24, 110_000
_MIXTURE_BYTES, _MIXTURE_BYTES_A_TOKEN, _BYTES_A_MEMBER = 6_000_000, 200, 200_000


def tokenizer_bytes(folder: Path) -> int:
    """With its word list."""
    files = [*folder.glob("tokenizer.*"), *folder.glob(WORD_LIST)]
    return sum(file.stat().st_size for file in files)


def model_bytes(folder: Path) -> int:
    """Of its weights and its tokenizer, or 0 if it has no weights yet."""
    weights = folder / "weights.npz"
    return weights.stat().st_size + tokenizer_bytes(folder) if weights.exists() else 0


def export_bytes(model: int, card: Card, orders: int = 0, members: int | None = None) -> int:
    """At most so much for the default export, which has the model twice: also as zoo opens it.

    `card` tells how it reads text. A counted model has `orders`, and a mixture `members`.
    """
    graph = _GRAPH_BYTES + _BYTES_A_TOKEN * card.vocab_size + _BYTES_AN_ORDER * orders
    graph += 0 if card.reading.exact else _CLEANING_BYTES
    if members is not None:
        graph += (
            _MIXTURE_BYTES + _MIXTURE_BYTES_A_TOKEN * card.vocab_size + _BYTES_A_MEMBER * members
        )
    return 2 * model + graph

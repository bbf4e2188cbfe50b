"""How much room a model takes on disk."""

from pathlib import Path

from data_prep.word_list import WORD_LIST

# Of a SavedModel's graph and an export's small files: a little over the largest that was measured.
_GRAPH_BYTES, _MIXTURE_GRAPH_BYTES = 480_000, 1_500_000
_GRAPH_BYTES_A_TOKEN = 24


def tokenizer_bytes(folder: Path) -> int:
    """With its word list."""
    files = [*folder.glob("tokenizer.*"), *folder.glob(WORD_LIST)]
    return sum(file.stat().st_size for file in files)


def model_bytes(folder: Path) -> int:
    """Of its weights and its tokenizer, or 0 if it has no weights yet."""
    weights = folder / "weights.npz"
    return weights.stat().st_size + tokenizer_bytes(folder) if weights.exists() else 0


def export_bytes(model: int, vocab_size: int, members: int | None = None) -> int:
    """At most so much for the default export, which has the model twice: also as zoo opens it.

    Only a mixture has a count of `members`.
    """
    graphs = _GRAPH_BYTES if members is None else _MIXTURE_GRAPH_BYTES + members * _GRAPH_BYTES
    return 2 * model + graphs + _GRAPH_BYTES_A_TOKEN * vocab_size

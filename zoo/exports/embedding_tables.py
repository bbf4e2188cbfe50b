"""The embeddings, for the Embedding Projector and for word2vec readers."""

from pathlib import Path

from zoo.insight.embeddings import Embeddings
from zoo.store.run import Run

_EXAMPLE = """import numpy as np

# vectors.tsv and tokens.tsv are for TensorFlow's Embedding Projector; embeddings.txt is word2vec.
vectors = np.loadtxt("vectors.tsv", delimiter="\\t", ndmin=2)
tokens = open("tokens.tsv", encoding="utf-8").read().splitlines()
print(tokens[-1], vectors[-1])
"""


def write(run: Run, folder: Path) -> str:
    Embeddings.of(run).write_tables(folder, word2vec=True)
    return _EXAMPLE

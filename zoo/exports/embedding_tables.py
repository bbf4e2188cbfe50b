"""The embeddings, for the Embedding Projector and for word2vec readers."""

from pathlib import Path

import numpy as np

from zoo.exports.card_example import CardExample
from zoo.reports.embeddings import Embeddings
from zoo.store.model_source import ModelSource

_EXAMPLE = """import numpy as np

# vectors.tsv and tokens.tsv are for TensorFlow's Embedding Projector; embeddings.txt is word2vec.
vectors = np.loadtxt("vectors.tsv", delimiter="\\t", ndmin=2)
tokens = open("tokens.tsv", encoding="utf-8").read().splitlines()
print(len(tokens), round(float(np.linalg.norm(vectors[-1])), 3))  # the last vector's length
"""


def write(source: ModelSource, folder: Path) -> CardExample:
    embeddings = Embeddings.of(source)
    embeddings.write_tables(folder, word2vec=True)
    length = round(float(np.linalg.norm(embeddings.vectors[-1])), 3)
    notes = "These are only the tokens' vectors, which can neither score nor continue a text."
    return CardExample(_EXAMPLE, [f"{len(embeddings.vectors)} {length}"], notes)

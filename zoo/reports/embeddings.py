"""A run's token vectors, and which lie near which."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from data_prep.errors import UserError
from data_prep.files.cleaning import normalize
from data_prep.tokenizers import Tokenizer
from zoo.store.model_source import ModelSource
from zoo.terminal.formatting import spreadsheet_cell, token_label
from zoo.text_model import check_count, checked

GRAPH_TOKENS = 40_000  # the first ones, which are the commonest
GRAPH_NEIGHBOURS = 10
_ROWS_AT_ONCE = 512


def has_embeddings(source: ModelSource) -> bool:
    return _table(source) is not None


@dataclass(frozen=True)
class Embeddings:
    vectors: np.ndarray
    tokenizer: Tokenizer

    @classmethod
    def of(cls, source: ModelSource) -> "Embeddings":
        source.own_weights("to look into")  # which refuses a model that was trained elsewhere
        table = _table(source)
        if table is None:
            raise UserError(
                f"{source.name} ({source.card.family}) has no embeddings: use a neural run"
            )
        return cls(table, source.tokenizer)

    @cached_property
    def labels(self) -> list[str]:
        return [self.tokenizer.label(i) for i in range(len(self.vectors))]

    @cached_property
    def directions(self) -> np.ndarray:
        return _unit(self.vectors)

    @cached_property
    def graph(self) -> tuple[np.ndarray, np.ndarray]:
        """The ids and cosines of the nearest neighbours of each of the first GRAPH_TOKENS tokens.

        Neighbours are sought in the whole vocabulary, and the nearest comes first.
        """
        directions = self.directions[:GRAPH_TOKENS]
        count = min(GRAPH_NEIGHBOURS, len(self.directions) - 1)
        ids = np.empty((len(directions), count), np.int64)
        cosines = np.empty(ids.shape, np.float32)
        for start in range(0, len(directions), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            all_cosines = directions[rows] @ self.directions.T
            own = np.arange(len(all_cosines))
            all_cosines[own, own + start] = -2  # below any cosine: no token is its own neighbour
            nearest = np.argpartition(all_cosines, -count, axis=1)[:, -count:]
            order = np.argsort(-np.take_along_axis(all_cosines, nearest, 1), axis=1)
            ids[rows] = np.take_along_axis(nearest, order, 1)
            cosines[rows] = np.take_along_axis(all_cosines, ids[rows], 1)
        return ids, cosines

    def ids_of(self, word: str) -> list[int]:
        """Returns a word's tokens. It is sought first as running text has it: after a space."""
        word = normalize(checked(word)).replace("␣", " ")
        for spelling in (f" {word}", word):
            if word and spelling in self.labels:
                return [self.labels.index(spelling)]
        candidates = [self.tokenizer.encode(spelling) for spelling in (f" {word}", word)]
        ids = min(candidates, key=len)
        if not ids or self.tokenizer.unknown_id in ids:
            raise UserError(f"{word!r} is not in this run's vocabulary: try a commoner word")
        return ids

    def direction(self, ids: list[int]) -> np.ndarray:
        """Returns the unit vector of one token, or of the mean of several."""
        return _unit(self.directions[ids].mean(axis=0))

    def neighbors(self, ids: list[int], count: int) -> list[tuple[str, float]]:
        check_count(count)
        cosines = self.directions @ self.direction(ids)
        ranked = [i for i in np.argsort(-cosines)[: count + len(ids)] if i not in ids]
        return [(self.labels[i], float(cosines[i])) for i in ranked[:count]]

    def write_tables(self, folder: Path, word2vec: bool = False) -> None:
        np.savetxt(folder / "vectors.tsv", self.vectors, "%.6g", "\t")
        labels = [token_label(label) for label in self.labels]
        # A lone quote opens a quoted field for most readers of TSV, MLflow's among them.
        cells = (spreadsheet_cell(label).replace('"', "＂") + "\n" for label in labels)
        (folder / "tokens.tsv").write_bytes("".join(cells).encode())
        if word2vec:
            with (folder / "embeddings.txt").open("w", encoding="utf-8", newline="\n") as file:
                print(*self.vectors.shape, file=file)
                for label, vector in zip(labels, self.vectors.tolist(), strict=True):
                    print(label, *(f"{value:.6g}" for value in vector), file=file)


def _table(source: ModelSource) -> np.ndarray | None:
    tables = (array for name, array in source.weights.items() if "embeddings" in name)
    return next((table for table in tables if len(table) == source.card.vocab_size), None)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)

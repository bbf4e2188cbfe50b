"""The embedding explorer: one page that needs nothing else, not even a sibling file."""

import base64
import json
from pathlib import Path

import numpy as np

from zoo.reports.embeddings import Embeddings
from zoo.terminal.formatting import escape_controls, token_label

_ROUNDS = 120
_NEGATIVE_SAMPLES = 5  # random tokens that push each token away, in each round


def explorer_page(embeddings: Embeddings, title: str) -> str:
    ids, cosines = embeddings.graph
    # A neighbour that has no place on the map cannot pull: the token itself stands in for it.
    own = np.arange(len(ids))[:, None]
    places = lay_out(embeddings.directions[: len(ids)], np.where(ids < len(ids), ids, own))
    data = {
        "title": escape_controls(title),
        "words": embeddings.tokenizer.kind == "word",
        "labels": [token_label(label) for label in embeddings.labels],
        "places": _packed(places * 65535, "<u2"),
        "neighbours": _packed(ids, "<u4"),
        "cosines": _packed(cosines * 100, "i1"),
    }
    # No token can end the script element, or start a comment in it, without a "<".
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    return Path(__file__).with_name("explorer.html").read_text("utf-8").replace("DATA", text, 1)


def lay_out(directions: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Returns a place in the unit square for each token.

    They start at two principal components. Then neighbours pull together, and others push apart.
    """
    random = np.random.default_rng(0)
    count = len(directions)
    centred = np.pad(directions - directions.mean(axis=0), ((0, 0), (0, 1)))
    plane = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -2:]
    places = (plane[:, 0] + 1j * plane[:, 1]).astype(np.complex64)  # a point is x + iy
    places *= 3 / (places.std() + 1e-9)
    for pace in np.linspace(1, 0, _ROUNDS, endpoint=False).tolist():
        near = places[neighbours] - places[:, None]
        far = places[:, None] - places[random.integers(count, size=(count, _NEGATIVE_SAMPLES))]
        pull = near / (1 + np.abs(near) ** 2)
        push = far / ((0.05 + np.abs(far) ** 2) * (1 + np.abs(far) ** 2))
        places += pace * (0.3 * pull.sum(axis=1) + 1.5 * push.sum(axis=1))
    points = np.column_stack([places.real, places.imag])
    return (points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-9)


def _packed(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(np.round(values).astype(dtype).tobytes()).decode()

"""A run's quickest predictor: its graph in the cache, or else the model as it was trained."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from data_prep import cache
from zoo import backend
from zoo.contract import Predictor
from zoo.store.files import digest_of
from zoo.store.model_source import ModelSource
from zoo.text_model import TextModel

TOLERANCE = 1e-5  # of a graph's nats, relative to Keras's
_GRAPH = "model.onnx"
_LARGEST_WEIGHTS = 1 << 30  # bytes; an ONNX file ends at twice this
_CHECKED_SHAPE = 3, 70  # rows, and tokens enough to cross a chunk of a parallel form
_CODE = ("backend", "families", "inference", "layers")  # the packages that a graph is made from


def quick_text_model(
    source: ModelSource, tell: Callable[[str], None] = lambda _: None
) -> TextModel:
    return source.text_model(quick_predictor(source, tell))


def quick_predictor(source: ModelSource, tell: Callable[[str], None]) -> Predictor:
    if graph := graph_of(source, tell):
        from zoo.inference.runtime import GraphPredictor

        return GraphPredictor(graph)
    return source.predictor(lambda member: quick_predictor(member, tell))


def graph_of(source: ModelSource, tell: Callable[[str], None] = lambda _: None) -> Path | None:
    """A network's graph in the cache, if it converts."""
    # A user's own class may be edited while its weights stay the same.
    if source.card.is_neural and not source.card.is_custom:
        with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
            return _graph(source, tell)
    return None


def is_converted(source: ModelSource) -> bool:
    """Whether a network can be used at once, with no framework."""
    folder = cache.existing("converted", _key_of(source))
    return folder is not None and (folder / _GRAPH).exists()


def _key_of(source: ModelSource) -> str:
    card = source.card
    weights = digest_of(source.weights)
    settings = {key: value for key, value in card.settings.items() if key.startswith("model.")}
    return cache.key_of(card.family, settings, card.boundary_id, weights, _code_digest())


def _graph(source: ModelSource, tell: Callable[[str], None]) -> Path | None:
    if sum(array.nbytes for array in source.weights.values()) > _LARGEST_WEIGHTS:
        return None
    card = source.card
    key = _key_of(source)

    def fill(folder: Path) -> None:
        """Write the graph. If there is none, the empty folder keeps it from being tried again."""
        tell(f"Converting {source.name}, so that it starts at once from now on...")
        predictor = source.predictor()
        try:
            graph = _checked_graph(predictor, card.vocab_size)
        except Exception:  # the converters raise every kind
            tell(f"{source.name} does not convert exactly, so it stays on Keras.")
        else:
            (folder / _GRAPH).write_bytes(graph)

    folder: Path | None
    if backend.default_name() == "tensorflow":  # only it can convert
        folder = cache.entry("converted", key, fill)
    else:
        folder = cache.existing("converted", key)
    return folder / _GRAPH if folder and (folder / _GRAPH).exists() else None


def _checked_graph(predictor: Predictor, vocab_size: int) -> bytes:
    """The network's graph, serialized. Raises unless it scores as the network does."""
    from zoo.inference.conversion import add_nats, onnx_graph
    from zoo.inference.runtime import GraphPredictor

    graph = onnx_graph(predictor.keras_model, vocab_size)
    add_nats(graph)
    serialized: bytes = graph.SerializeToString()
    ids = np.random.default_rng(0).integers(vocab_size, size=_CHECKED_SHAPE, dtype=np.int32)
    tokens = ids[:, :-1]
    targets = ids[:, 1:]
    ours = GraphPredictor(serialized)
    expected, _ = predictor.nats(tokens, targets, predictor.initial_state(len(ids)))
    first, state = ours.nats(tokens[:, :1], targets[:, :1], ours.initial_state(len(ids)))
    rest, _ = ours.nats(tokens[:, 1:], targets[:, 1:], state)
    found = first[:, 0] + rest.sum(1, np.float64)
    np.testing.assert_allclose(found, expected.sum(1, np.float64), TOLERANCE, equal_nan=False)
    return serialized


@functools.cache
def _code_digest() -> str:
    """A digest of the models' code, so that a corrected model does not use its old graph."""
    root = Path(__file__).parents[1]
    files = sorted(file for package in _CODE for file in (root / package).rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()

"""An ONNX graph: tokens, state -> logits, next_state."""

from pathlib import Path

from zoo.contract import Predictor
from zoo.exports.card_example import CardExample, example_on_ids
from zoo.inference.conversion import onnx_graph, pack_weights
from zoo.store.model_source import ModelSource

_READING = """model = onnxruntime.InferenceSession("model.onnx")
first = json.loads(model.get_modelmeta().custom_metadata_map["initial_state"])
first_state = np.array([first["values"]], first["dtype"])


def read(ids, state):
    feed = {"tokens": np.array([ids], np.int32), "state": state}
    logits, state = model.run(["logits", "next_state"], feed)
    return logits[0], state
"""


def write(source: ModelSource, folder: Path) -> CardExample:
    predictor = source.predictor()
    write_graph(source, predictor, folder)
    return example_on_ids(source, predictor, folder, "import onnxruntime", _READING)


def write_graph(source: ModelSource, predictor: Predictor, folder: Path) -> None:
    model = source.keras_model(predictor, "an onnx export needs: use --format savedmodel")
    graph = onnx_graph(model, source.card.vocab_size)
    pack_weights(graph)
    (folder / "model.onnx").write_bytes(graph.SerializeToString())

"""An ONNX graph: tokens, state -> logits, next_state."""

from pathlib import Path

from zoo.inference.conversion import onnx_graph
from zoo.store.loading import load_predictor, require_keras_model
from zoo.store.run import Run

_EXAMPLE = """import json

import numpy as np
import onnxruntime

model = onnxruntime.InferenceSession("model.onnx")
tokens = np.array([[{boundary}]], np.int32)  # every text starts from the boundary token
first = json.loads(model.get_modelmeta().custom_metadata_map["initial_state"])
state = np.array([first["values"]], first["dtype"])
logits, state = model.run(["logits", "next_state"], {{"tokens": tokens, "state": state}})
print(logits[0, -1].argmax())
"""


def write(run: Run, folder: Path) -> str:
    model = require_keras_model(
        run, load_predictor(run), "an onnx export needs: use --format savedmodel"
    )
    graph = onnx_graph(model, run.record.vocab_size)
    (folder / "model.onnx").write_bytes(graph.SerializeToString())
    return _EXAMPLE.format(boundary=run.record.boundary_id)

"""A converted graph under the one contract, on ONNX Runtime."""

import json
from pathlib import Path

import numpy as np
import onnxruntime

from zoo.contract import Predictor, State
from zoo.machine import system

INITIAL_STATE = "initial_state"  # a key in the graph's metadata


def open_session(graph: bytes | Path) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors come as exceptions too
    options.intra_op_num_threads = min(system.cores(), 8)  # it would count cores that are not ours
    # Or its idle threads would take the cores from NumPy's, which halves a mixture's speed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class GraphPredictor(Predictor):
    def __init__(self, graph: bytes | Path) -> None:
        self._session = open_session(graph)
        first = json.loads(self._session.get_modelmeta().custom_metadata_map[INITIAL_STATE])
        self._first = np.array([first["values"]], first["dtype"])

    def initial_state(self, batch_size: int) -> State:
        return self._first.repeat(batch_size, axis=0)

    def step(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        feed = {"tokens": tokens, "targets": tokens, "state": state}
        logits, state = self._session.run(["logits", "next_state"], feed)
        return logits, state

    def nats(
        self, tokens: np.ndarray, targets: np.ndarray, state: State
    ) -> tuple[np.ndarray, State]:
        feed = {"tokens": tokens, "targets": targets, "state": state}
        nats, state = self._session.run(["nats", "next_state"], feed)
        return nats[..., 0], state

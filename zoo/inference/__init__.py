"""Quick answers from a trained model: its ONNX graph, sampling and suggestions."""

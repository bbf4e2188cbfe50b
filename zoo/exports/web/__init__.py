"""A model for a browser or Node: an ONNX graph, an ES module that runs it, and a page."""

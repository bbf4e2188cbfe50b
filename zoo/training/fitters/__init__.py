"""The four ways to fit a model: by gradients, by counting, by combining runs, or not at all."""

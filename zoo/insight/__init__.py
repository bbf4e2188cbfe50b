"""Looking into runs: comparisons, embeddings, gradient flow."""

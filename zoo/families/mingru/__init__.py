"""minGRU: a GRU whose gates do not see its state."""

"""Answers without a training framework, from a graph that is converted once."""

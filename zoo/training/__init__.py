"""Fitting a model, by gradients or by counting."""

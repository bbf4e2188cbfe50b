"""Batches, the fit, schedules and checkpoints."""

"""The parts of training a network by gradients: batches, steps, schedules and checkpoints."""

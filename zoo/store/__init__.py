"""The run folder, which is the truth about a run."""

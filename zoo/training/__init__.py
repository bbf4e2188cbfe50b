"""Starting, fitting, finishing and resuming one run."""

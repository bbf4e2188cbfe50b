"""Mirroring run folders into MLflow. The rest of zoo uses only `tracker.Tracker`."""

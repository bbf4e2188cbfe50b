"""Mirroring run folders into MLflow. The rest of zoo uses only `tracker.Tracker`.

Throughout, `run` is a run's folder, and `stored` is the MLflow run that mirrors it. The "store" is
MLflow's database or server.
"""

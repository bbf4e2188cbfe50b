"""Mirroring run folders into MLflow. No other package imports MLflow."""

"""Sampling and exports."""

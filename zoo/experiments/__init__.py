"""Races, sweeps and probes: many trainings, through one scheduler."""

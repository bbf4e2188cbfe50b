"""The one scorer, and what builds on it."""

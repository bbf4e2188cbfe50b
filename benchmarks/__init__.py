"""Run one with `python -m benchmarks.NAME`. docs/results.md has the figures."""

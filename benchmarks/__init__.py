"""Run one with `python -m benchmarks.NAME`. README.md and docs/results.md have the figures."""

"""Each module is one benchmark: `python -m benchmarks.NAME`. docs/performance.md has the figures."""

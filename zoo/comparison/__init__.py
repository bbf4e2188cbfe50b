"""Which scores compare, the one ranking, and the one table."""

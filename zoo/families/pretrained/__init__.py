"""Models that were trained elsewhere, as yardsticks."""

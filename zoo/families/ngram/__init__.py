"""Counted n-grams."""

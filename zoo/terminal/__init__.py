"""Showing text and progress to a person."""

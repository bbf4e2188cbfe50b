"""The continuous bag of words."""

"""Holding text out, and keeping its copies out of the training text. docs/text.md has the rules."""

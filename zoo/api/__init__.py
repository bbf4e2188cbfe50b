"""All that a user can do. docs/python.md shows the public part, and `zoo/cli/` calls the rest."""

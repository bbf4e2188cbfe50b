"""The `zoo` command: parse, call the library, print."""

"""`python -m zoo`, for where the `zoo` command is not on the path."""

from zoo.cli.main import main

main()

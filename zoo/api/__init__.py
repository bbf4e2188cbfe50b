"""All that a user can do. docs/python.md shows the public part, and `zoo/cli/` calls the rest."""

from zoo.machine.threads import limit_libraries

limit_libraries()  # every command and every function of the API comes by here before it computes

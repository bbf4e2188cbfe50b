"""How long work reports to whoever is watching."""


class Progress:
    """Hears everything and shows nothing. A terminal overrides these."""

    is_live = False  # whether `advance` redraws one line, as against adding lines to a log

    def tell(self, message: str) -> None:
        """One line worth keeping."""

    def note(self, message: str) -> None:
        """A line about one piece of work, which is left out where many are done in a row."""
        self.tell(message)

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        """`done` of `total` units of `task` are behind us."""

    def lane(self) -> "Progress":
        """For work that goes on beside other work, and has a bar of its own until it is cleared."""
        return self

    def clear(self) -> None:
        """Take the bar away."""

"""How long work reports to whoever is watching."""


class Progress:
    """Receives reports and shows nothing. A subclass, such as the terminal's, shows them."""

    is_live = False  # whether `advance` redraws one line, as against adding lines to a log

    def tell(self, message: str) -> None:
        """Show a line that is worth keeping."""

    def note(self, message: str) -> None:
        """Show a line about one piece of work. It is left out where many are done in a row."""
        self.tell(message)

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        """Report that `done` of the `total` units of `task` are finished."""

    def lane(self) -> "Progress":
        """Return a `Progress` for concurrent work, which has its own bar until it is cleared."""
        return self

    def clear(self) -> None:
        """Take the bar away."""

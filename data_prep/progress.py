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

"""How long work reports to whoever is watching."""


class Progress:
    """Hears everything and shows nothing. A terminal overrides these."""

    def tell(self, message: str) -> None:
        """One line worth keeping."""

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        """`done` of `total` units of `task` are behind us."""

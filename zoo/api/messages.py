"""The messages and the progress bar that a call shows while it works, on standard error."""

import contextlib
import sys
from collections.abc import Iterator

from data_prep.progress import Progress
from zoo.terminal.formatting import escape_controls


def tell(message: str) -> None:
    print(escape_controls(message), file=sys.stderr, flush=True)


def advice_if_disk_is_full(error: OSError) -> str | None:
    from zoo.store.full_disk import full_disk_advice, is_full_disk

    return full_disk_advice(error) if is_full_disk(error) else None


class Messages(Progress):
    """A `Progress` that prints its messages, and shows no bar."""

    def tell(self, message: str) -> None:
        tell(message)


@contextlib.contextmanager
def shown_progress(quiet: bool = False) -> Iterator[Progress]:
    # Imported late, because importing Rich draws from the global random generator.
    from zoo.terminal.progress_bar import Terminal

    with Terminal() as terminal:
        yield Progress() if quiet else terminal

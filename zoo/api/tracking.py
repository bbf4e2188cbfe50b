"""Sending runs to MLflow, and showing its UI."""

from collections.abc import Callable, Iterator, Sequence

from data_prep.errors import UserError
from zoo.api.messages import Messages
from zoo.api.references import open_run
from zoo.tracking.tracker import Tracker


def sync(
    references: Sequence[str], register: str | None, send_text: bool
) -> Iterator[tuple[str, str]]:
    """Each run or probe, and how it went. With no references, all of this folder's."""
    if register is not None and not references:
        raise UserError("--register needs a run: name one, as in `zoo sync latest --register NAME`")
    runs = [open_run(reference) for reference in references]
    return Tracker(Messages(), send_text=send_text).sync(runs, register)


def serve_ui(port: int, show: Callable[[dict[str, str]], None]) -> None:
    """Until Ctrl-C, unless a UI is running already. `show` gets the leaderboards' addresses."""
    Tracker(Messages()).serve_ui(port, show)

"""What a training asks of whatever watches it."""

import contextlib

from data_prep.progress import Progress
from zoo.store.run import Run


class Follower:
    """Watches a run's folder while it trains. This one does nothing; the tracker is another."""

    def warm_up(self) -> None:
        """Do beforehand whatever takes long."""

    def following(self, run: Run, progress: Progress) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

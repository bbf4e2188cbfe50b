"""Holding Ctrl-C and SIGTERM back until a step has ended and can be saved."""

import contextlib
import signal
import threading
from collections.abc import Iterator


def stopping_signals() -> list[signal.Signals]:
    """Ctrl-C, SIGTERM and a closed terminal, but for any that is ignored, as under nohup."""
    known = (getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP"))
    return [number for number in known if number and signal.getsignal(number) != signal.SIG_IGN]


@contextlib.contextmanager
def deferred_stop() -> Iterator[threading.Event]:
    """Yields an event that the first signal sets. The second acts as it would have."""
    asked = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield asked
        return
    before = {number: signal.getsignal(number) for number in {signal.SIGINT, *stopping_signals()}}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def remember(*_: object) -> None:
        asked.set()
        restore()

    for number in before:
        signal.signal(number, remember)
    try:
        yield asked
    finally:
        restore()

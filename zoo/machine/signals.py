"""Holding Ctrl-C and SIGTERM back until a step has ended and can be saved."""

import contextlib
import signal
import threading
from collections.abc import Iterator


def stopping_signals() -> list[signal.Signals]:
    """Return Ctrl-C's signal, SIGTERM and SIGHUP, except any that is ignored, as under nohup."""
    names = ("SIGINT", "SIGTERM", "SIGHUP")
    known = [getattr(signal, name) for name in names if hasattr(signal, name)]
    return [number for number in known if signal.getsignal(number) != signal.SIG_IGN]


@contextlib.contextmanager
def deferred_stop() -> Iterator[threading.Event]:
    """Yield an event that the first signal sets. A second signal has its usual effect."""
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

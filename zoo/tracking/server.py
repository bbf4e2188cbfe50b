"""MLflow's server, in a process that ends when its standard input closes.

That happens however `zoo ui` ends, so even a kill leaves no server behind.
"""

import contextlib
import os
import threading

import psutil

_GRACE_SECONDS = 5


def _end_with_input() -> None:
    os.read(0, 1)
    workers = psutil.Process().children(recursive=True)
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for worker in workers:
            with contextlib.suppress(psutil.NoSuchProcess):
                stop(worker)
        workers = psutil.wait_procs(workers, _GRACE_SECONDS)[1]
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_input, daemon=True).start()
    from mlflow.cli import server

    server()

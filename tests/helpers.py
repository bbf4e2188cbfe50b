"""Text, runs and processes that the tests share."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

import zoo
from zoo.settings.model import built_in_families
from zoo.store.lookup import locate

ROOT = Path(__file__).parents[1]
STORED = Path(__file__).parent / "stored" / "format-1"
STORED_RUNS = sorted(path.name for path in STORED.glob("*"))
NEURAL_RUNS = [name for name in STORED_RUNS if name not in ("bigram", "kneser-ney", "mixture")]
NEURAL_FAMILIES = [n for n, kind in built_in_families().items() if kind.fitted_by == "gradients"]
ZOO = [sys.executable, "-P", "-m", "zoo"]
TINY = ["model.hidden_size=8", "tokenizer.kind=word", "train.batch_size=4", "train.window=6"]
AWKWARD = ["</script><b>", '"', "$x$", "[red]", "=1+1", "\x1b[31m", "한글"]


def story(lines=300, seed=0):
    draw = random.Random(seed).choice
    names, verbs = ["Ada", "Bo", "Cy", "Zoé"], ["sees", "finds", "feeds", "draws"]
    kinds, things = ["red", "small", "old"], ["cat", "dog", "fox", "owl", "고래"]
    return "".join(
        f"{draw(names)} {draw(verbs)} the {draw(kinds)} {draw(things)} and "
        f"{draw(names)} {draw(verbs)} a {draw(things)} .\n"
        for _ in range(lines)
    )


def small(family, **changes):
    """A family's settings at toy size."""
    kind = built_in_families()[family]
    sizes = {"hidden_size": 6, "embedding_size": 4, "layers": 2, "context": 3, "heads": 2}
    sizes |= {"blocks": "ms", "state_size": 3}
    sizes = {key: value for key, value in sizes.items() if key in kind.model_fields}
    return kind(**sizes | {"tied": True} | changes)


def on_both_backends(names, only):
    """Parameters for a test that is too slow to run on JAX for each of `names`."""
    return [pytest.param(n, marks=[pytest.mark.both_backends] * (n in only)) for n in names]


def long_except(values, *quick):
    """Parameters of which plain `pytest` runs only the `quick` ones."""
    return [pytest.param(v, marks=[pytest.mark.long] * (v not in quick)) for v in values]


def documented(page, word):
    """The one Python example on a page of the docs that holds `word`."""
    blocks = (ROOT / "docs" / page).read_text().split("```")
    (code,) = (block for block in blocks if block.startswith("python") and word in block)
    return code.removeprefix("python")


def find_run(reference):
    return locate(str(reference)).run()


def source_of(reference):
    """The `ModelSource` of a name or a folder."""
    return locate(str(reference)).model()


def tiny(recipe="lstm", overrides=None, **options):
    """A run of a few steps on story.txt, in this process."""
    settings = dict(pair.split("=") for pair in TINY) | {"train.max_steps": 12}
    options = {"text": "story.txt", "offline": True, "quiet": True, **options}
    return zoo.run(recipe, settings | (overrides or {}), **options)


def data_path(name):
    path = Path(os.environ.get("ZOO_DATA_DIR", "missing"), name)
    if not path.exists():
        pytest.skip(f"needs {name} under ZOO_DATA_DIR")
    return path


def users_environment():
    """For a process that computes a lot: the tests' flags compile quickly, but to slow code."""
    return {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}


def shell(*arguments, code=0, **options):
    """The real command, in a process of its own."""
    done = subprocess.run(
        [*ZOO, *map(str, arguments)], capture_output=True, **{"text": True} | options
    )
    assert done.returncode == code, done.stderr
    return done


def start(*arguments, **options):
    return subprocess.Popen(
        [*ZOO, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def python(code, *arguments, **options):
    command = [sys.executable, "-P", "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def wait_for(condition, seconds=240, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return result


def last_step(folder):
    from zoo.store.journal import read_journal

    entries = read_journal(Path(folder, "journal.jsonl"))[0]
    return entries[-1].step if entries else 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def mlflow_process(*arguments, cwd=None):
    """One of MLflow's servers on loopback, once it answers: its URL and its process."""
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "mlflow",
        *arguments,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    process = subprocess.Popen(command, cwd=cwd, env=environment, start_new_session=True)

    def answers():
        assert process.poll() is None
        with contextlib.suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=2).status

    try:
        wait_for(answers)
        yield f"http://127.0.0.1:{port}", process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def client_for(folder=None, uri=None):
    import mlflow

    uri = uri or f"sqlite:///{Path(folder or '.', 'mlflow.db').absolute()}"
    return mlflow.MlflowClient(uri, uri)


def all_mlflow_runs(client):
    return client.search_runs([e.experiment_id for e in client.search_experiments()])

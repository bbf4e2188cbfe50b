"""Runs to track, and what MLflow has of them."""

import shutil
import uuid
from pathlib import Path

import pytest

import zoo
from tests.helpers import STORED
from zoo.store.journal import read_journal
from zoo.store.run import Run


def add_run(name, kind="bigram", experiment=None, **changes):
    """A stored run under new ids, so that tests can share a server."""
    run = Run(shutil.copytree(STORED / kind, Path("runs", name)))
    run.update(id=uuid.uuid4().hex, experiment=experiment or Path.cwd().name, **changes)
    return run


def mirrored(client, name):
    return client.get_run(Run(Path("runs", name)).mlflow_link["run_id"])


def assert_mirrored(client, name):
    entries = read_journal(Path("runs", name, "journal.jsonl"))[0]
    for key in {key for entry in entries for key in entry.metrics}:
        history = client.get_metric_history(zoo.load(name).run_id, key)
        expected = [(e.tokens, pytest.approx(e.metrics[key])) for e in entries if key in e.metrics]
        assert sorted((point.step, point.value) for point in history) == expected

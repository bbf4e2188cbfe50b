"""Keras keeps one backend for a process, so JAX gets processes of its own."""

import json
import os
import subprocess
import sys

import pytest

import zoo
from tests.helpers import ROOT, TINY, python

pytest.importorskip("jax")


@pytest.mark.long
def test_the_backend_tests_pass_on_jax():
    """Choosing by a marker also selects the long tests."""
    command = [sys.executable, "-m", "pytest", "-q", "-n0", "-m", "both_backends"]
    command += ["-p", "no:cacheprovider", "--basetemp", os.path.abspath("inner")]
    environment = {**os.environ, "KERAS_BACKEND": "jax"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:]


def test_a_run_trains_without_tensorflow_and_mlflow_and_loads_on_tensorflow():
    hide = "import sys; sys.modules.update(tensorflow=None, mlflow=None); import zoo.__main__"
    arguments = ["run", "lstm", *TINY, "train.max_steps=9", "--text", "story.txt", "--json"]
    result = json.loads(python(hide, *arguments, "--backend", "jax"))
    assert result["run_id"] is None
    assert zoo.load("latest").evaluate().bpb == pytest.approx(result["metrics"]["valid/bpb"], 1e-5)
    zoo.resume("latest", {"train.max_steps": 12}, offline=True)


@pytest.mark.long
def test_a_process_on_jax_exports_a_saved_model(stored):
    code = "import zoo; m = zoo.load('gru'); print(m.score('Bo sees').nats); m.export('saved')"
    nats = float(python(code, env={**os.environ, "KERAS_BACKEND": "jax"}))
    import tensorflow as tf

    assert -float(tf.saved_model.load("saved").score("Bo sees")) == pytest.approx(nats, 1e-4)

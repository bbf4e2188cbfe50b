"""TensorFlow's own log lines never reach a user's terminal. Each test is a real process."""

import os
import re
from pathlib import Path

import pytest

from tests.helpers import TINY, shell

NOISE = re.compile(
    r"^([IWEF]\d{4} |\d{4}-\d\d-\d\d |(WARNING|INFO|ERROR)\b)|absl|\.cc\b|oneDNN|cuInit|XNNPACK",
    re.MULTILINE,
)
SHORT_RUN = [*TINY, "train.max_steps=2", "--text", "story.txt"]
SCRIPT = """
import sys

import keras

import zoo

print("Mine shows.", file=sys.stderr)
recipe = zoo.Recipe(model=zoo.RNN())
"""


def quietly(*arguments):
    """Run a command, and check that it prints no log lines.

    It runs without the tests' own settings, which hide the GPU and so the lines about it.
    """
    hidden = ("TF_", "CUDA_VISIBLE_DEVICES")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(hidden)}
    done = shell(*arguments, env=environment | {"ZOO_CACHE_DIR": "cache"})
    assert not NOISE.search(done.stdout + done.stderr), done.stdout + done.stderr
    return done


def test_a_script_that_imports_keras_at_its_top():
    Path("mine.py").write_text(SCRIPT)
    assert quietly("run", "mine.py", *SHORT_RUN, "--offline").stderr.startswith("Mine shows.\n")


@pytest.mark.long
@pytest.mark.parametrize(
    "command",
    [
        ["run", "lstm", *SHORT_RUN],
        ["generate", "gru", "--tokens", 2],
        ["eval", "gru", "--dynamic"],
        ["inspect", "gru", "--offline"],
        *(
            ["export", "gru", "out", "--format", f]
            for f in ("keras", "onnx", "litert", "embeddings")
        ),
        *(["export", "kneser-ney", "out", "--format", f] for f in ("savedmodel", "arpa")),
    ],
    ids=lambda command: command[-1] if command[0] == "export" else command[0],
)
def test_a_command(stored, command):
    quietly(*command)

"""What would fail or crawl on a GPU, checked as far as a CPU allows."""

import math
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.helpers import NEURAL_RUNS, STORED, ZOO, python, shell
from tests.training.test_training import trainer_of
from zoo import backend
from zoo.training.neural.batches import Batches


@pytest.mark.parametrize("name", NEURAL_RUNS)
def test_no_variable_of_a_step_is_int32(name):
    trainer = trainer_of(zoo.load(STORED / name).recipe.model, average_after=1)
    assert [one.path for one in trainer.all_variables() if one.dtype == "int32"] == []


def test_around_cudnn_nothing_larger_than_the_tokens_is_an_integer_outside_xla():
    backend.start()
    import tensorflow as tf

    from zoo.training.neural.trainer import Trainer

    settings = zoo.LSTM(hidden_size=16, dropout=0.3, weight_drop=0.3, token_dropout=0.1)
    train = zoo.Train(batch_size=4, window=6)
    trainer = Trainer(settings.build_model(50, 0, seed=0), train, "cudnn")
    batch = tf.nest.map_structure(tf.constant, Batches(np.arange(49), train, 0)[0])
    graph = tf.function(trainer.step, autograph=False).get_concrete_function(batch, 0.1).graph
    integers = [t for op in graph.get_operations() for t in op.outputs if t.dtype.is_integer]
    assert max(math.prod(t.shape) for t in integers if t.shape.is_fully_defined()) == 4 * 6


@pytest.mark.both_backends
def test_scoring_asks_for_full_float32_and_leaves_training_its_own_choice():
    def is_exact():
        if name == "jax":
            import jax

            return jax.config.jax_default_matmul_precision == "highest"
        from tensorflow import config

        return not config.experimental.tensor_float_32_execution_enabled()

    name, seen = backend.start(), []
    backend.compiled(lambda x: seen.append(is_exact()) or x @ x, [])(np.eye(2, dtype="float32"))
    assert seen == [True] and not is_exact()


def fake_jax(code):
    Path("fake").mkdir()
    Path("fake/jax.py").write_text(f"import os\n{code}\n")
    return {**os.environ, "PYTHONPATH": f"fake{os.pathsep}{os.environ.get('PYTHONPATH', '')}"}


def test_jax_is_told_to_take_memory_as_it_needs_it():
    environment = fake_jax("print(os.environ['XLA_PYTHON_CLIENT_PREALLOCATE']); raise SystemExit")
    assert python("from zoo import backend; backend.start('jax')", env=environment) == "false\n"


def test_a_backend_that_fails_on_starting_says_why():
    command = [*ZOO, "generate", str(STORED / "gru"), "--backend", "jax"]
    environment = fake_jax("raise ImportError('no libcuda')")
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode and "no libcuda" in done.stderr and "zoo doctor" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.long
def test_the_doctor_says_why_a_backend_kills_its_process():
    environment = fake_jax("os.write(2, b'no libcuda\\n'); os._exit(134)")
    assert "no libcuda" in shell("doctor", env=environment).stdout

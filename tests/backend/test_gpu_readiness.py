"""What would fail or crawl on a GPU, checked as far as a CPU allows."""

import math
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.helpers import NEURAL_RUNS, STORED, ZOO, python, shell, tiny
from tests.training.test_training import curve, trainer_of
from zoo import backend
from zoo.training.batches import Batches


@pytest.mark.parametrize("name", NEURAL_RUNS)
def test_no_variable_of_a_step_is_int32(name):
    trainer = trainer_of(zoo.load(STORED / name).recipe.model, average_after=1)
    variables = [*trainer.all_variables(), *trainer.metrics_variables]
    assert [variable.path for variable in variables if variable.dtype == "int32"] == []


def test_around_cudnn_nothing_larger_than_the_tokens_is_an_integer_outside_xla():
    backend.start()
    import tensorflow as tf

    from zoo.training.trainer import Trainer

    settings = zoo.LSTM(hidden_size=16, dropout=0.3, weight_drop=0.3, token_dropout=0.1)
    train = zoo.Train(batch_size=4, window=6)
    trainer = Trainer(settings.build_model(50, 0, seed=0), train, "cudnn")
    batch = tf.nest.map_structure(tf.constant, Batches(np.arange(49), train, 0)[0])
    graph = tf.function(trainer.train_step).get_concrete_function(batch).graph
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


@pytest.mark.both_backends
@pytest.mark.long
def test_the_variables_are_fetched_only_to_log_or_save(monkeypatch):
    backend.start()
    from zoo.training.callback import TrainingCallback

    fetched, real = [], TrainingCallback.model.fget
    spy = property(lambda self: fetched.append(self.position.step) or real(self))
    monkeypatch.setattr(TrainingCallback, "model", spy)
    run = tiny(overrides={"train.max_steps": 25, "train.log_every": 10})
    assert fetched == [1, 10, 20, 25]
    assert len(set(curve(run, "train/learning_rate").values())) == 4


@pytest.mark.both_backends
def test_a_step_takes_the_rate_it_is_given_and_reports_the_loss_before_it():
    trainer = trainer_of(zoo.RNN(hidden_size=3), batch_size=1, window=4, optimizer="sgd")
    batch = Batches(np.arange(6), zoo.Train(batch_size=1, window=4), 0)[0]
    before, trainer.learning_rate = trainer.model.get_weights()[0], 0.0
    assert trainer.train_on_batch(batch) == 0
    np.testing.assert_array_equal(trainer.model.get_weights()[0], before)
    first_loss, trainer.learning_rate = float(np.asarray(trainer.loss_sum)), 1.0
    assert trainer.train_on_batch(batch) == pytest.approx(first_loss)
    assert (trainer.model.get_weights()[0] != before).any()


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

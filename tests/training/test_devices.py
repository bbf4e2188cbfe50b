"""However a batch is split, the losses are those of one device."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import zoo
from tests.helpers import TINY, free_port, last_step, python, start, tiny, wait_for
from zoo import backend
from zoo.store.journal import read_journal
from zoo.store.run import all_runs
from zoo.training.neural import speed_trial
from zoo.training.neural.batches import Batches

# The clip bites at every step, so clipping before the sum would show.
PLAIN = {"model.dropout": 0, "train.optimizer": "sgd", "train.learning_rate": 5}
PLAIN |= {"train.clipnorm": 0.05, "train.max_steps": 50, "train.log_every": 1}
PLAIN |= {
    "model.init": "uniform",
    "model.init_scale": 0.5,
    "model.activation_penalty": 1,
    "train.start_from_unigram": False,
}
RUN = [
    "run",
    "lstm",
    *TINY,
    *(f"{k}={v}" for k, v in PLAIN.items()),
    "--text",
    "story.txt",
    "--offline",
]


def losses(name, key="train/loss"):
    entries = read_journal(Path("runs", name, "journal.jsonl"))[0]
    return [entry.metrics[key] for entry in entries if key in entry.metrics]


def on_two_hosts(*arguments):
    cluster = {"worker": [f"127.0.0.1:{free_port()}" for _ in range(2)]}
    configs = ({"cluster": cluster, "task": {"type": "worker", "index": i}} for i in range(2))
    return [start(*arguments, env={**os.environ, "TF_CONFIG": json.dumps(c)}) for c in configs]


@pytest.mark.both_backends
@pytest.mark.long
def test_accumulated_gradients_and_bfloat16():
    for name, changes in {
        "one": {},
        "parts": {"train.accumulate": 2},
        "half": {"train.precision": "bfloat16"},
    }.items():
        tiny(overrides=PLAIN | changes, name=name)
    assert set(losses("one", "train/clipped")) == {1}
    np.testing.assert_allclose(losses("parts"), losses("one"), atol=1e-4)
    np.testing.assert_allclose(losses("half"), losses("one"), rtol=0.01)
    assert np.abs(np.subtract(losses("half"), losses("one"))).max() > 1e-5
    assert {weight.dtype for weight in zoo.load("half").model.weights} == {"float32"}


@pytest.mark.parametrize("name", ["tensorflow", "jax"])
@pytest.mark.long
def test_two_virtual_devices(name):
    pytest.importorskip(name)
    hosts = [start(*RUN, "--backend", name, "--name", f"on-{n}", "--devices", n) for n in (1, 2)]
    errors = [host.communicate()[1] for host in hosts]
    assert "in 2 replicas" in errors[1] and [host.returncode for host in hosts] == [0, 0], errors
    np.testing.assert_allclose(losses("on-2"), losses("on-1"), atol=1e-4)


@pytest.mark.long
def test_two_hosts_follow_one_device_and_outlive_a_lost_worker():
    endless = ["train.max_steps=100000", "train.schedule=constant", "train.patience=none"]
    chief, worker = on_two_hosts(*RUN, *endless, "train.checkpoint_seconds=0", "--name", "two")
    try:
        wait_for(lambda: last_step("runs/two") > 20 or chief.poll() is not None)
        worker.kill()
        errors = chief.communicate(timeout=240)[1]
    finally:
        chief.kill()
        worker.kill()
    assert chief.returncode == 1 and "a worker was lost" in errors.splitlines()[-1], errors
    assert "Traceback" not in errors
    steps = max(last_step("runs/two") + 10, 50)
    hosts = on_two_hosts("resume", "two", f"train.max_steps={steps}", "--offline")
    outputs = [host.communicate(timeout=240) for host in hosts]
    assert [host.returncode for host in hosts] == [0, 0] and not outputs[1][0], outputs
    assert [path.name for path in Path("runs").glob("[!.]*")] == ["two"]
    tiny(overrides=PLAIN | {"train.schedule": "constant", "train.max_steps": steps}, name="one")
    np.testing.assert_allclose(losses("two"), losses("one"), atol=1e-4)


def test_a_batch_that_does_not_divide_is_refused(cli):
    assert "multiple of 3" in cli(*RUN, "train.accumulate=3", refused=True).err


@pytest.mark.both_backends
@pytest.mark.parametrize("family", ["lstm", "gru"])
@pytest.mark.long
def test_both_paths_take_the_same_steps_and_are_recorded(family):
    shared = PLAIN | {"model.weight_drop": 0.3, "train.max_steps": 10, "train.window": 12}
    for path in ("auto", "cudnn"):
        tiny(family, shared | {"train.path": path}, name=path)
    np.testing.assert_allclose(losses("cudnn"), losses("auto"), atol=1e-4)
    has_cudnn = (family, backend.start()) != ("gru", "jax")
    taken = [run.record.system["path"] for run in all_runs()]
    assert taken == ["xla", "cudnn" if has_cudnn else "xla"]


def test_on_a_gpu_the_paths_race():
    recipe = zoo.recipe("ptb-lstm")
    batches = Batches(np.zeros(10**6), recipe.train, 0)
    assert speed_trial.paths(recipe.model, batches, "jax", on_gpu=False, is_split=False) == ["xla"]
    both = speed_trial.paths(recipe.model, batches, "jax", on_gpu=True, is_split=False)

    def trainer_on(path):
        """The first call compiles, and one more is disturbed."""
        costs = iter({"xla": [None, 1] + [3] * 20, "cudnn": [None, 500] + [2] * 20}[path])
        trainer = SimpleNamespace(steps_a_call=1)
        trainer.take_steps = lambda *_: setattr(trainer, "step_seconds", next(costs))
        return trainer

    assert speed_trial.fastest(both, trainer_on, batches) == "cudnn"


@pytest.mark.long
def test_one_process_trains_models_of_two_sizes_on_two_devices():
    """As a timed run does, if its timing changes its size."""
    code = """
import numpy as np
import zoo
from zoo.training.neural.batches import Batches
from zoo.training.devices import Devices, Hardware

train = zoo.Train(batch_size=2, window=2)
devices = Devices(Hardware("tensorflow", count=2), train)
for size in (2, 3):
    trainer = devices.trainer(zoo.CBOW(embedding_size=size).build_model(7, 0, 0), "xla", "float32")
    trainer.take_steps(Batches(np.arange(60) % 7, train, 0).block(0), 0, [0.1])
    print(int(trainer.optimizer.iterations))
"""
    assert python(code).split() == ["1", "1"]

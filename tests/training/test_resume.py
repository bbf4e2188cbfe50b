import errno
import os
import random
import signal
from pathlib import Path

import numpy as np
import pytest

import zoo
from data_prep.progress import Progress
from tests.helpers import TINY, json_lines, last_step, shell, start, story, tiny, wait_for
from tests.training.test_training import curve
from zoo.machine.signals import deferred_stop
from zoo.store.journal import read_journal
from zoo.store.run import Run
from zoo.training.failures import out_of_memory

OFTEN = {"train.checkpoint_seconds": 0, "train.log_every": 2, "train.validate_every": 5}
REGULARISERS = ["token_dropout", "weight_drop", "activation_penalty", "change_penalty"]
LONG = ["run", "lstm", *TINY, "--text", "story.txt", "--offline", "train.log_every=3"]


def outcome(name):
    """The last checkpoint, the best weights, and every point of the curves but the speed."""
    folder = Path("runs", name)
    files = (max(folder.glob("checkpoints/0*.npz")), folder / "weights.npz")
    arrays = [a.tobytes() for file in files for k, a in np.load(file).items() if k != "notes"]
    entries = read_journal(folder / "journal.jsonl")[0]
    points = [(e.step, k, v) for e in entries for k, v in e.metrics.items() if "second" not in k]
    return arrays, sorted(points)


def stopped_at(step, monkeypatch, **options):
    def interrupt(self, task, done, *_):
        if (task, done) == ("training", step):
            os.kill(os.getpid(), signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Progress, "advance", interrupt)
        tiny(overrides=OFTEN, name="cut", **options)


@pytest.mark.parametrize(("backend", "kills"), [("tensorflow", 2), ("jax", 1)])
@pytest.mark.long
def test_a_killed_run_resumes_bit_for_bit(backend, kills, cli):
    pytest.importorskip(backend)
    settings = [*LONG, "--backend", backend, "model.dropout=0.3", "model.layers=2"]
    settings += ["train.max_steps=600", "train.checkpoint_seconds=0.01", "train.validate_every=20"]
    settings += ["train.schedule=plateau", "train.learning_rate=0.2", "train.patience=none"]
    settings += [f"model.{key}=0.2" for key in REGULARISERS]
    settings += ["model.locked_dropout=true", "train.average_after=0", "train.weight_decay=0.01"]
    assert "averaging from" in shell(*settings, "--name", "whole").stderr
    command = [*settings, "--name", "cut"]
    for moment in sorted(random.Random(backend).sample(range(3, 450), kills)):
        process = start(*command)
        wait_for(lambda: last_step("runs/cut") >= moment and Run(Path("runs/cut")).is_claimed())  # noqa: B023
        process.kill()
        process.communicate()
        assert Run(Path("runs/cut")).status == "interrupted"
        command = ["resume", "cut", "--offline"]
    assert backend in shell(*command).stderr
    assert outcome("cut") == outcome("whole")
    assert len(list(Path("runs/cut/checkpoints").iterdir())) == 2


@pytest.mark.long
def test_sigterm_saves_and_says_how_to_resume_and_a_busy_run_is_refused(cli):
    process = start(*LONG, "train.max_steps=1000000", "train.patience=none")
    wait_for(lambda: last_step("runs/lstm-1") > 3)
    assert "still training" in cli("resume", "lstm-1", refused=True).err
    assert "still training" in cli("rm", "lstm-1", "--yes", refused=True).err
    process.terminate()
    errors = process.communicate()[1]
    assert process.returncode == 130 and "zoo resume lstm-1\n" in errors, errors
    assert json_lines(cli("runs", "--json").out)[0]["status"] == "stopped"
    saved = max(int(path.stem) for path in Path("runs/lstm-1/checkpoints").iterdir())
    assert saved >= last_step("runs/lstm-1")


def test_a_second_ctrl_c_leaves_at_once():
    with deferred_stop() as asked:
        signal.raise_signal(signal.SIGINT)
        assert asked.is_set()
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("damaged", [1, 2])
@pytest.mark.long
def test_a_damaged_checkpoint_falls_back_or_starts_over(damaged, monkeypatch, cli):
    tiny(overrides=OFTEN, name="whole")
    stopped_at(7, monkeypatch)
    for path in sorted(Path("runs/cut/checkpoints").iterdir(), reverse=True)[:damaged]:
        content = bytearray(path.read_bytes())
        content[300] ^= 1
        path.write_bytes(content)
    with Path("runs/cut/journal.jsonl").open("a") as journal:
        journal.write('{"step": 9, "tok')
    assert cli("resume", "cut", "--offline").err.count("is damaged") == damaged
    assert outcome("cut") == outcome("whole")


@pytest.mark.long
def test_changed_text_or_model_is_refused_and_moved_text_is_not(monkeypatch, cli):
    stopped_at(3, monkeypatch)
    assert "cannot change" in cli("resume", "cut", "model.hidden_size=9", refused=True).err
    Path("story.txt").rename("moved.txt")
    Path("story.txt").write_text(story(seed=1))
    assert "it has changed" in cli("resume", "cut", refused=True).err
    monkeypatch.setenv("ZOO_CACHE_DIR", "another-machine")
    assert "finished" in cli("resume", "cut", "--text", "moved.txt", "--offline").out


@pytest.mark.long
def test_extending_a_finished_run(stored, cli):
    assert "would extend it" in cli("resume", "gru").err
    assert "already" in cli("resume", "gru", "train.max_steps=50", refused=True).err
    assert "cosine schedule" in cli("resume", "gru", "train.epochs=2", "--offline").err
    assert zoo.load("gru").metrics["train/epoch"] == 2


@pytest.mark.both_backends
@pytest.mark.long
def test_divergence_keeps_the_best_weights_and_saves_nothing_non_finite(stored):
    before = zoo.load("rnn").metrics["valid/bpb"]
    wild = {"train.max_steps": 200, "train.learning_rate": 1e30, "train.checkpoint_seconds": 0}
    with pytest.raises(zoo.UserError, match="diverged.*learning_rate.*best weights are kept"):
        zoo.resume("rnn", wild, offline=True)
    assert Run(Path("runs/rnn")).status == "diverged"
    assert zoo.load("rnn").evaluate().bpb == pytest.approx(before, rel=1e-5)
    for file in Path("runs/rnn").rglob("*.npz"):
        assert all(np.isfinite(a).all() for k, a in np.load(file).items() if k != "notes")


def test_a_full_disk_is_one_line_and_the_run_goes_on_afterwards(monkeypatch, cli):
    tiny(overrides=OFTEN, name="whole")
    real = np.savez

    def fill_up(file, **arrays):
        if "000000000008" in file.name:
            file.write(b"PK half a file")
            raise OSError(errno.ENOSPC, "No space left on device")
        real(file, **arrays)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space.*checkpoints"):
        patch.setattr(np, "savez", fill_up)
        tiny(overrides=OFTEN, name="cut")
    assert "carrying on from step 7" in cli("resume", "cut", "--offline").err
    assert outcome("cut") == outcome("whole")


def test_a_folder_that_cannot_be_written_is_one_line(cli):
    Path("runs").write_text("a file in the way")
    assert "runs" in cli("run", "bigram", "--text", "story.txt", refused=True).err


def test_running_out_of_memory_names_what_to_lower():
    from zoo import backend

    backend.start()
    from keras import ops

    with pytest.raises(Exception) as raised:  # noqa: B017, each backend has its own
        np.asarray(ops.ones((2**24, 2**24)))
    assert "train.batch_size" in str(out_of_memory(raised.value))
    assert out_of_memory(ValueError("something else")) is None


@pytest.mark.long
def test_a_diverged_run_resumed_at_a_lower_rate_loses_the_abandoned_points(stored):
    wild = {"train.max_steps": 80, "train.learning_rate": 3, "train.log_every": 1}
    with pytest.raises(zoo.UserError, match="diverged"):
        zoo.resume("rnn", wild, offline=True)
    assert max(curve(zoo.load("rnn"), "train/loss").values()) > 10
    run = zoo.resume("rnn", {"train.learning_rate": 1e-3}, offline=True)
    losses = {step: loss for step, loss in curve(run, "train/loss").items() if step > 60}
    assert list(losses) == list(range(61, 81)) and max(losses.values()) < 10


def test_a_run_that_lacks_its_validation_text_is_not_called_an_export(stored, cli):
    Path("runs/gru/held_out.npz").unlink()
    assert "held_out.npz is missing" in cli("resume", "gru", refused=True).err

"""zoo probe: its tasks, its measure, and the command."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import (
    all_mlflow_runs,
    client_for,
    documented,
    json_lines,
    shell,
    users_environment,
)
from zoo import backend
from zoo.experiments.probe.plan import ProbePlan
from zoo.experiments.probe.tasks import TASKS, UNASKED
from zoo.settings.scripts import load_script

QUICK = ["model.hidden_size=32", "model.layers=1", "train.batch_size=16"]


def answer(task, seen):
    """The right answer after the tokens `seen`, worked out from them alone, or None."""
    seen, separator = seen[1:], task.vocab_size - 1
    if task.name == "parity":
        return seen.count(3) % 2 if seen else None
    if separator not in seen:
        return None
    before, after = seen[: seen.index(separator)], seen[seen.index(separator) + 1 :]
    if separator in after:  # padding
        return None
    if task.name == "copy":
        return before[len(after)] if len(after) < len(before) else None
    return before[before.index(after[-1]) + 1] if after else None


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_every_target_follows_from_the_tokens_before_it(task):
    tokens, targets = task.training_batch(np.random.default_rng(0), 200, share_done=1)
    assert tokens.min() >= 0 and tokens.max() < task.vocab_size
    for row, wanted in zip(tokens.tolist(), targets.tolist(), strict=True):
        found = (answer(task, row[: t + 1]) for t in range(len(row)))
        assert [UNASKED if each is None else each for each in found] == wanted
    assert (targets != UNASKED).sum(axis=1).max() == task.trained_length
    shares = np.bincount(targets[targets != UNASKED]) / (targets != UNASKED).sum()
    np.testing.assert_allclose(shares, task.chance, atol=0.03)
    assert max(task.lengths) >= 4 * task.trained_length


class Oracle:
    """Right within its first `reach` tokens, and wrong after. Its state is all that it has read."""

    def __init__(self, task, reach):
        self.task, self.reach = task, reach

    def initial_state(self, rows):
        return np.zeros((rows, 0), int)

    def step(self, tokens, state):
        state = np.concatenate([state, tokens], axis=1)
        is_late = np.arange(state.shape[1]) > self.reach
        guesses = (np.cumsum(state == 3, axis=1) + is_late) % 2
        logits = np.eye(self.task.vocab_size)[guesses[:, -tokens.shape[1] :]]
        logits[..., -1] = 2  # no answer, so it does not count
        return logits, state


def test_a_length_is_scored_on_its_last_bit_alone_with_the_state_carried():
    backend.start()
    from zoo.experiments.probe.answer_training import accuracy

    plan = ProbePlan.of(load_script("lstm"), {}, TASKS["parity"])
    found = accuracy(Oracle(plan.task, reach=64), plan, 0, 128)
    assert found == {"10": 1, "20": 1, "40": 1, "64": 1, "128": 0, "256": 0}


def test_the_model_is_made_small_unless_the_user_says_otherwise():
    plan = ProbePlan.of(load_script("transformer"), {"model.hidden_size": "32"}, TASKS["parity"])
    assert (plan.model.hidden_size, plan.model.layers, plan.model.context) == (32, 2, 41)
    assert plan.label == "transformer hidden_size=32"
    model = ProbePlan.of(load_script("ptb-awd-lstm"), {}, TASKS["copy"]).model
    assert (model.widths, model.weight_drop, model.dropout_rates) == ((64, 64), 0, (0, 0, 0))


@pytest.mark.long
@pytest.mark.both_backends
def test_an_own_cell_learns_parity_at_the_rate_that_validation_picks():
    Path("mine.py").write_text(documented("own-model.md", "zoo.Recurrent"))
    # Parity is learnt all at once or not at all, and rounding can tip any one try either way.
    rates = "train.learning_rate=1e-9,1e38,0.02,0.035,0.05"
    arguments = ["mine.py", *QUICK, rates, "train.max_steps=400", "--task", "parity"]
    done = shell("probe", *arguments, "--offline", "--json", env=users_environment())
    (result,) = json_lines(done.stdout)
    still, wild, *usable = result["tried"]
    best = max(usable, key=lambda one: one["validation"])["learning_rate"]
    assert (result["recipe"], result["task"], result["learning_rate"]) == ("mine", "parity", best)
    assert result["accuracy"]["64"] > 0.95  # how much further it holds depends on the seed
    assert still["validation"] == pytest.approx(0.5, abs=0.05) and wild["diverged"]
    assert "diverged at 1e+38" in done.stderr and not Path("mlflow.db").exists()


def test_the_table_the_folder_and_mlflow_agree_and_nothing_is_overwritten(cli):
    Path("probes/copy-1").mkdir(parents=True)
    Path("probes/copy-1/probe.json").write_text('{"results": ["mine"]}')
    arguments = ["cbow", "train.max_steps=2", "train.learning_rate=0.01", "--task", "copy"]
    first = cli("probe", *arguments, "--offline").out
    second = cli("probe", *arguments).out
    assert Path("probes/copy-1/probe.json").read_text() == '{"results": ["mine"]}'
    assert "probes/copy-2/accuracy.png" in first and "probes/copy-3/accuracy.png" in second
    assert first.splitlines()[:4] == second.splitlines()[:4] and "give them all again?" in first
    header, row, chance = (line.split() for line in first.splitlines()[1:4])
    (result,) = json.loads(Path("probes/copy-3/probe.json").read_bytes())["results"]
    assert header[1:7] == ["4", "8", "16", "24*", "32*", "64*"] and set(chance[1:]) == {"6.2%"}
    assert row[1:7] == [f"{share:.1%}" for share in result["accuracy"].values()]

    client = client_for()
    (stored,) = all_mlflow_runs(client)
    run_id = stored.info.run_id
    assert run_id in second
    assert client.get_experiment(stored.info.experiment_id).name == "probe-copy"
    curve = {str(p.step): p.value for p in client.get_metric_history(run_id, "accuracy")}
    assert curve == result["accuracy"]
    assert [file.path for file in client.list_artifacts(run_id)] == ["accuracy.png"]
    client.delete_run(run_id)
    for _ in range(2):
        said = cli("sync").out.splitlines()
        assert said == ["probes/copy-2: in MLflow", "probes/copy-3: deleted in MLflow"]
        assert len(all_mlflow_runs(client)) == 1

    cli("probe", *arguments, "--offline")
    shutil.copytree("probes/copy-4", "probes/copy-4-kept")
    assert "probes/copy-4-kept: in MLflow" in cli("sync").out
    assert len(all_mlflow_runs(client)) == 2


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["lstm", "bigram"], "bigram is not trained by gradients"),
        (["lstm", "lstm"], "two of these"),
        (["lstm", "train.epochs=2"], "no use for train.epochs"),
        (["lstm", "train.max_steps=none"], "needs a number"),
        (["lstm", "train.learning_rate=0.1,fast"], "'fast'"),
        (["lstm", "model.hiden_size=8"], "did you mean"),
        (["lstm", "model.hidden_size=1e6"], "GB of memory"),
    ],
)
def test_a_probe_that_cannot_run_is_one_line_and_leaves_nothing(arguments, said, cli):
    assert said in cli("probe", *arguments, "--task", "recall", refused=True).err
    assert not Path("probes").exists()

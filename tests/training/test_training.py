import itertools
import math
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.families.test_own_cell import check_exports
from tests.helpers import documented, story, tiny
from zoo import backend
from zoo.store.journal import read_journal
from zoo.training.neural.batches import Batches, Block
from zoo.training.neural.schedule import Schedule

both_backends = pytest.mark.both_backends


def curve(run, key):
    entries = read_journal(run.folder / "journal.jsonl")[0]
    return {entry.step: entry.metrics[key] for entry in entries if key in entry.metrics}


def trainer_of(settings, **train):
    backend.start()
    from zoo.training.neural.trainer import Trainer

    return Trainer(settings.build_model(7, 0, seed=0), zoo.Train(**train))


def test_rows_start_at_even_offsets_and_wrap():
    batches = Batches(np.arange(1001), zoo.Train(batch_size=2, window=3), seed=0)
    assert batches[0]["tokens"].tolist() == [[0, 1, 2], [500, 501, 502]]
    assert batches[1]["targets"].tolist() == [[4, 5, 6], [504, 505, 506]]
    assert batches[166]["tokens"].tolist() == [[498, 499, 500], [998, 999, 0]]


def test_rows_take_turns_to_start_cold():
    batches = Batches(np.arange(1001), zoo.Train(batch_size=2, window=3, restart_every=3), seed=0)
    fresh = np.array([batches[step]["fresh"] for step in range(7)])
    assert [np.flatnonzero(row).tolist() for row in fresh.T] == [[0, 3, 6], [0, 2, 5]]


def test_shuffled_windows_come_once_an_epoch_with_their_context():
    train = zoo.Train(batch_size=10, window=1, shuffle=True)
    batches = Batches(np.arange(201), train, seed=0, context=2)
    epochs = [np.concatenate([batches[20 * e + k]["tokens"] for k in range(20)]) for e in (0, 1)]
    assert sorted(epochs[0].ravel()) == list(range(200)) and (epochs[0] != epochs[1]).any()
    batch = batches[3]
    np.testing.assert_array_equal(batch["state"], np.maximum(batch["tokens"] - [2, 1], 0))


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_passages_are_read_in_order_and_every_token_equally_often(seed):
    rows, window, every = np.random.default_rng(seed).integers(2, 6, 3).tolist()
    train = zoo.Train(batch_size=rows, window=window, restart_every=every, shuffle=True)
    size = 30 * rows * window * every
    batches = Batches(np.arange(size + 1), train, seed)
    steps = [batches[step] for step in range(10 * batches.steps_per_epoch)]
    tokens, fresh = (np.array([batch[key] for batch in steps]) for key in ("tokens", "fresh"))
    goes_on = tokens[1:, :, 0] == (tokens[:-1, :, -1] + 1) % size
    assert fresh[0].all() and goes_on[~fresh[1:]].all() and goes_on[fresh[1:]].mean() < 0.2
    counts = np.bincount(tokens.ravel(), minlength=size)
    assert set(counts) <= {9, 10, 11} and (counts == 10).mean() > 0.8
    # Each epoch cuts anew, until a passage has begun at every token.
    assert len(set(tokens[fresh][:, 0])) > min(5 * size / (window * every), size - 1)


@pytest.mark.long
def test_a_short_run_has_a_curve_that_changes_nothing_else():
    stalling = {"train.max_steps": 40, "train.schedule": "plateau", "train.learning_rate": 1}
    plain = tiny(overrides=stalling | {"train.validate_every": 40})
    curved = tiny(overrides=stalling)
    assert list(curve(curved, "valid/latest_perplexity")) == [10, 20, 30, 40]
    assert curved.metrics["valid/best_step"] == 40
    assert curved.metrics["valid/bpb"] == plain.metrics["valid/bpb"]


@pytest.mark.parametrize(
    ("epochs", "points"), [(1, range(100, 800, 100)), (4, range(400, 3200, 800)), (8, [])]
)
def test_points_of_the_curve_lie_between_the_checks(epochs, points):
    assert Schedule(zoo.Train(), 800, 800 * epochs, 800).curve_steps(1000) == set(points)


def test_schedules():
    def rates(name, steps, plateaus=0):
        train = zoo.Train(schedule=name, learning_rate=1, warmup=0.1, decay_after=2)
        return [Schedule(train, 10, 100, 10).learning_rate(step, plateaus) for step in steps]

    assert rates("constant", [0, 99]) == [1, 1]
    assert rates("plateau", [5], plateaus=2) == [0.25]
    assert rates("step", [19, 20, 30]) == [1, 0.5, 0.25]
    assert rates("cosine", [0, 9, 55, 100]) == pytest.approx([0.1, 1, 0.5, 0])
    assert rates("linear", [0, 9, 28, 100]) == pytest.approx([0.1, 1, 0.8, 0])


def test_the_default_length_serves_small_and_huge_texts():
    def tokens_read(size):
        batches = Batches(np.broadcast_to(0, size), zoo.recipe("lstm").train, seed=0)
        return Schedule.of(batches).total_steps * batches.tokens_per_step

    # Ten passes at most; else the budget; else one pass; but ten budgets at most.
    expected = {30_000: 300_000, 10**6: 2 * 10**6, 5 * 10**6: 5 * 10**6, 10**9: 20 * 10**6}
    assert {size: tokens_read(size) for size in expected} == pytest.approx(expected, rel=0.02)


@both_backends
@pytest.mark.parametrize("tied", [False, True])
def test_a_clipped_step_has_the_clips_norm_when_one_id_repeats(tied):
    settings = zoo.LSTM(hidden_size=4, tied=tied, init="uniform", init_scale=1)
    trainer = trainer_of(
        settings, batch_size=1, window=100, optimizer="sgd", learning_rate=1, clipnorm=0.01
    )
    before = trainer.model.get_weights()
    ids = np.full((1, 100), 3, np.int32)
    batch = {"tokens": ids, "targets": ids + 1, "fresh": np.array([True])}
    trainer.take_steps(Block.of([batch]), 0, [1])
    steps = [new - old for new, old in zip(trainer.model.get_weights(), before, strict=True)]
    assert math.sqrt(sum((step**2).sum() for step in steps)) == pytest.approx(0.01, rel=1e-3)
    assert np.abs(steps[0][3]).max() > 1e-5


@both_backends
@pytest.mark.long
def test_state_is_carried_in_training_and_never_leaks_into_validation():
    """With a rate near 0, the windows' losses are those of one pass over the text."""
    still = {"train.learning_rate": 1e-20, "train.batch_size": 1, "train.log_every": 1}
    strong = {
        "model.init": "uniform",
        "model.init_scale": 1.5,
        "model.dropout": 0,
        "train.restart_every": None,
        "data.repeats": "keep",
    }
    run = tiny(overrides={**still, **strong, "train.validate_every": 4})
    from zoo.evaluation.scorer import token_nats
    from zoo.layers.language_model import NeuralPredictor

    one_pass = token_nats(NeuralPredictor(run.model), np.array(run.encode(story())[: 12 * 6 + 1]))
    losses = list(curve(run, "train/loss").values())
    np.testing.assert_allclose(losses, one_pass.reshape(12, 6).mean(axis=1), rtol=1e-5)
    checks = list(curve(run, "valid/latest_perplexity").values())
    assert checks == pytest.approx([run.evaluate().perplexity] * 3, rel=1e-6)


@both_backends
def test_it_learns_and_tied_weights_stay_tied_after_a_reload():
    run = zoo.load(tiny(overrides={"train.max_steps": 300, "train.learning_rate": 0.05}).name)
    assert run.metrics["valid/perplexity"] < 3  # the text's own is 2.3, and chance 22
    model, tokens = run.model, np.array([[2]], np.int32)
    table = np.array(model.embedding.embeddings)
    table[5] = 0
    model.embedding.embeddings.assign(table)
    logits, _ = model(tokens, model.initial_state(1))
    assert np.asarray(logits)[0, 0, 5] == pytest.approx(np.asarray(model.head.bias)[5])


def test_early_stopping_keeps_the_best_and_plateaus_lower_the_rate():
    Path("valid.txt").write_text(" ".join(reversed(story(20).split())) + "\n")
    run = tiny(
        overrides={
            "data.valid": "valid.txt",
            "train.max_steps": 500,
            "train.schedule": "plateau",
            "train.learning_rate": 0.1,
            "train.validate_every": 20,
            "train.log_every": 20,
            "train.patience": 2,
        }
    )
    checks = curve(run, "valid/latest_perplexity")
    assert max(checks) == min(checks, key=checks.get) + 40 < 500
    assert run.metrics["valid/perplexity"] == pytest.approx(min(checks.values()), rel=1e-5)
    assert run.evaluate().perplexity == pytest.approx(min(checks.values()), rel=1e-5)
    assert run.metrics["train/learning_rate"] <= 0.05


@pytest.mark.long
def test_the_seed_decides_the_run():
    first, again, other = (
        tiny(overrides={"seed": seed}).metrics["valid/bpb"] for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.long
def test_the_output_bias_starts_at_the_tokens_frequencies():
    run = tiny(overrides={"train.max_steps": 1, "train.learning_rate": 1e-20})
    shares = np.exp(np.asarray(run.model.head.bias))
    assert shares.sum() == pytest.approx(1) and shares[run.encode("the")[1]] == pytest.approx(
        1 / 12, 0.01
    )


def test_the_first_loss_of_the_tinystories_mlp_is_chance():
    backend.start()

    model = zoo.recipe("tinystories-mlp").model.build_model(4096, 0, seed=0)
    ids = np.random.default_rng(0).integers(4096, size=(4, 65)).astype(np.int32)
    nats, _ = model.nats(ids[:, :-1], ids[:, 1:], model.initial_state(4))
    assert model.count_params() == 2_560_512
    assert np.mean(nats) == pytest.approx(math.log(4096), abs=0.1)


@pytest.mark.long
def test_fine_tuning_starts_from_the_parents_weights_and_tokens(stored):
    Path("new.txt").write_text(story(seed=5))
    still = {"train.max_steps": 1, "train.learning_rate": 1e-20}
    child = zoo.run("lstm", still, text="new.txt", start_from="lstm", offline=True)
    assert child.evaluate("story.txt") == zoo.load("lstm").evaluate("story.txt")
    with pytest.raises(zoo.UserError, match="cannot change with --from"):
        zoo.run("lstm", {"model.layers": 3}, text="new.txt", start_from="lstm")
    with pytest.raises(zoo.UserError, match="family"):
        zoo.run("gru", text="new.txt", start_from="lstm")


@pytest.mark.long
def test_the_documented_custom_model_trains_samples_and_exports(cli, monkeypatch):
    Path("own.py").write_text(documented("own-model.md", "NeuralSettings"))
    cli(
        "run",
        "own.py",
        "train.max_steps=30",
        "tokenizer.kind=word",
        "--text",
        "story.txt",
        "--offline",
    )
    run = zoo.load("latest")
    assert run.metrics["valid/perplexity"] < 10
    assert len(run.generate("Ada", tokens=5).split()) > 3
    import tensorflow as tf

    saved = tf.saved_model.load(str(run.export("saved")))
    assert float(saved.score("Ada sees")) == pytest.approx(
        run.score("Ada sees").log_probability, 1e-4
    )

    check_exports(run)

    monkeypatch.setenv("ZOO_CACHE_DIR", "someone-elses-cache")
    assert "ZOO_TRUST_CODE" in cli("generate", "saved", refused=True).err
    monkeypatch.setenv("ZOO_TRUST_CODE", "1")
    assert cli("generate", "saved", "--prompt", "Bo").out.startswith("Bo")


def test_the_feed_gives_each_step_its_batch_and_has_no_tuning_thread_to_wait_on(monkeypatch):
    import tensorflow as tf

    fed, real = [], tf.data.Dataset.as_numpy_iterator
    monkeypatch.setattr(tf.data.Dataset, "as_numpy_iterator", lambda d: fed.append(d) or real(d))
    batches = Batches(np.arange(999), zoo.Train(batch_size=2, window=3), 0, 0)
    blocks = list(itertools.islice(batches.feed(130), 2))
    assert [block.steps for block in blocks] == [range(100, 200), range(200, 300)]
    np.testing.assert_equal({k: rows[7] for k, rows in blocks[1].arrays.items()}, batches[207])
    assert fed[0].options().autotune.enabled is False

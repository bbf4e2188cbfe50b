"""Yardsticks, on tiny models that the tests make, and on distilgpt2 where it can be had."""

import json
import random
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import zoo
from data_prep.tokenizers import pretrained as tokenizing
from data_prep.tokens import encode_stream
from tests.helpers import AWKWARD, all_mlflow_runs, client_for, data_path, json_lines, story
from tests.yardsticks import CONTEXT, END, distilgpt2, reference_nats, save_tiny
from zoo.contract import log_softmax
from zoo.store.loading import load_text_model
from zoo.store.run import Run

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
# By Pimentel and Meister's package wordsprobability 0.17 on distilgpt2, in bits.
PUBLISHED_METHOD = {
    "The keys to the cabinet are on the table.": "6.2151 14.4554 0.7584 2.4928 14.1859 1.5641 "
    "7.4595 1.0975 6.9498",
    "The horse raced past the barn fell": "6.2151 13.2579 11.0696 5.5694 1.6686 8.9293 16.6624",
    "Unbelievably, Zoë didn't buy 12 apples!": "18.1931 18.5752 10.1485 9.506 14.5843 21.5096",
}


def yardstick(folder, overrides=None, **options):
    settings = {"model.source": str(folder), **(overrides or {})}
    return zoo.run("gpt2", settings, **{"text": "story.txt", "offline": True} | options)


@pytest.mark.parametrize("documents", ["stream", "lines"])
@pytest.mark.parametrize("kind", ["gpt2", "llama", "mamba"])
def test_every_token_is_scored_once_with_at_least_half_a_window(kind, documents):
    folder, valid = save_tiny(Path(kind), kind), story(25, seed=1) + "\n\n  Bo sees\n"
    Path("valid.txt").write_text(valid, "utf-8")
    settings = {"data.valid": "valid.txt", "data.documents": documents, "data.exact": True}
    score = yardstick(folder, settings | {"model.context": CONTEXT}).evaluate()
    theirs = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    ids = [0, *theirs.encode(valid.replace("\n", END) if documents == "lines" else valid)]
    assert len(ids) > 300 and (score.tokens, score.lost) == (len(ids) - 1, 0)
    assert score.bytes == len(valid.encode())
    assert score.nats == pytest.approx(sum(reference_nats(folder, ids)), rel=1e-5)


def test_the_logits_do_not_depend_on_how_a_text_is_cut_or_on_its_neighbours(tiny_yardstick):
    predictor = load_text_model(Run(yardstick(tiny_yardstick).folder)).predictor
    ids = np.random.default_rng(0).integers(300, size=(2, 70), dtype=np.int32)
    expected = [reference_nats(tiny_yardstick, row.tolist()) for row in ids]
    # The second row starts five tokens ahead, as the cuts of a healed prompt may.
    ahead = predictor.step(ids[1:, :5], predictor.initial_state(1))[1]
    state, at = np.concatenate([predictor.initial_state(1), ahead]), np.array([[0], [5]])
    for length in (1, 9, 1, 1, 37, 6):
        places = at + np.arange(length)
        logits, state = predictor.step(np.take_along_axis(ids, places, 1), state)
        targets = np.take_along_axis(ids, places + 1, 1)[..., None]
        found = -np.take_along_axis(log_softmax(logits), targets, 2)[..., 0]
        np.testing.assert_allclose(found, np.take_along_axis(np.array(expected), places, 1), 1e-4)
        at += length


def test_its_tokenizer_keeps_text_as_text_wherever_it_is_cut(tiny_yardstick, monkeypatch):
    run, draw = Run(yardstick(tiny_yardstick).folder), random.Random(0)
    text = "".join(draw.choice([*AWKWARD, END, "\n", "\n\n", " ", " a cat"]) for _ in range(900))
    ids = run.tokenizer.encode(text)
    assert run.tokenizer.decode(ids) == text and run.tokenizer.end_id not in ids
    monkeypatch.setattr(tokenizing, "_BLOCK_BYTES", 200)
    assert encode_stream([text.encode()], run.tokenizer, run.record.reading).ids[1:].tolist() == ids


def test_a_tokenizer_that_loses_text_is_marked(tiny_yardstick):
    file = Path(shutil.copytree(tiny_yardstick, "folding")) / "tokenizer.json"
    file.write_text(
        json.dumps(json.loads(file.read_bytes()) | {"normalizer": {"type": "Lowercase"}})
    )
    assert "valid/bpb_lossy" in yardstick("folding").metrics


def test_it_stands_on_the_leaderboard_and_is_refused_what_makes_no_sense(tiny_yardstick, cli):
    source = f"model.source={tiny_yardstick}"
    race = cli("run", "bigram", "gpt2", source, "tokenizer.kind=char", "--text", "story.txt")
    assert "finished, trained elsewhere" in race.out and "may have seen this text" in race.err
    assert race.err.index("to score") < race.err.index("bigram on")
    ours, theirs = json_lines(cli("compare", "bigram-1", "gpt2-1", "--json").out)
    assert ours["group"] == theirs["group"] and theirs["difference"]["low"] > 0
    run = Run(Path("runs/gpt2-1"))
    assert not run.weights() and run.record.settings["model.context"] == CONTEXT
    (stored,) = (r for r in all_mlflow_runs(client_for()) if r.info.run_name == "gpt2-1")
    assert stored.data.params["model.revision"] == run.record.settings["model.revision"]
    assert stored.data.tags["zoo.trained_elsewhere"] == "true" and not stored.outputs.model_outputs

    Path("line.txt").write_text("Bo sees\n")
    (line,) = json_lines(cli("score", "gpt2-1", "line.txt", "--json").out)
    ids = [0, *run.tokenizer.encode("Bo sees"), 0]
    assert -line["log_probability"] == pytest.approx(sum(reference_nats(tiny_yardstick, ids)), 1e-5)
    assert cli("generate", "gpt2-1", "--prompt", "Bo se", "--samples", 2).out.count("Bo se") == 2
    for refused in (
        ["export", "gpt2-1", "out"],
        ["inspect", "gpt2-1"],
        ["neighbors", "gpt2-1", "cat"],
        ["eval", "gpt2-1", "--dynamic"],
        ["probe", "gpt2", "--task", "parity"],
        ["run", "lstm", "--from", "gpt2-1"],
        ["run", "gpt2", "tokenizer.kind=word"],
        ["run", "gpt2", "--register", "mine"],
    ):
        cli(*refused, refused=True)


def test_a_model_that_has_changed_or_gone_is_not_scored_as_the_old_one(cli):
    yardstick(save_tiny(Path("mine")))
    save_tiny(Path("mine"), seed=1)
    assert "has changed" in cli("eval", "latest", refused=True).err
    shutil.rmtree("mine")
    assert "no folder" in cli("eval", "latest", refused=True).err


def test_code_and_pickles_beside_a_model_are_never_run(tiny_yardstick, cli):
    folder = Path(shutil.copytree(tiny_yardstick, "custom"))
    (folder / "code.py").write_text("open('ran', 'w')")
    config = json.loads((folder / "config.json").read_bytes())
    config |= {"model_type": "custom", "auto_map": {"AutoConfig": "code.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    assert "custom code" in cli("run", "gpt2", "model.source=custom", refused=True).err
    folder = Path(shutil.copytree(tiny_yardstick, "pickled"))
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    assert "safetensors" in cli("run", "gpt2", "model.source=pickled", refused=True).err
    assert not Path("ran").exists() and not Path("runs").exists()


def test_a_model_that_sees_the_future_gets_no_score():
    with pytest.raises(zoo.UserError, match="sees the tokens that it predicts"):
        yardstick(save_tiny(Path("masked"), "bert"))


def test_offline_or_without_the_extra_there_is_one_line(tiny_yardstick, cli, monkeypatch):
    yardstick(tiny_yardstick)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert "go online" in cli("run", "gpt2", "model.source=nobody/nothing", refused=True).err
    for package in ("transformers", "tokenizers"):
        monkeypatch.setitem(sys.modules, package, None)
    for command in (["run", "gpt2"], ["generate", "latest"], ["eval", "latest", "story.txt"]):
        assert "[pretrained]" in cli(*command, refused=True).err
    assert "gpt2-1" in cli("runs").out


def test_words_are_scored_by_the_white_space_that_the_text_has(tiny_yardstick):
    model = yardstick(tiny_yardstick)
    predictor, spellings = (
        load_text_model(Run(model.folder)).predictor,
        Run(model.folder).tokenizer.spellings,
    )
    for text, breaks in (("Bo sees", b" "), ("Bo\nsees", b" \t\n\r\v\f")):
        ids = np.array([model.encode(text)], np.int32)
        p = np.exp(log_softmax(predictor.step(ids, predictor.initial_state(1))[0][0]))
        ends = np.array([bool(s) and s[:1] in breaks for s in spellings]) | (
            np.arange(len(p[0])) == 0
        )
        line = model.score(text, by_word=True, end=False)
        nats = line.nats - np.log(p[-1, ends].sum()) + np.log(p[0, ~ends].sum() + p[0, 0])
        assert sum(word.surprisal for word in line.by_word) == pytest.approx(nats / np.log(2), 1e-5)


def test_distilgpt2_gives_the_figures_of_other_implementations():
    text = data_path("shakespeare/input.txt").read_bytes()
    Path("valid.txt").write_bytes(text[-111_540:][:3000])
    model = distilgpt2({"data.valid": "valid.txt", "data.exact": True})
    assert model.metrics["valid/bpb"] * 3000 * np.log(2) == pytest.approx(3533.204, rel=1e-4)
    for line in model.score(PUBLISHED_METHOD, by_word=True):
        expected = [float(bits) for bits in PUBLISHED_METHOD[line.text].split()]
        assert [word.surprisal for word in line.by_word] == pytest.approx(expected, abs=0.003)

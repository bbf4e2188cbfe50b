"""Yardsticks, on tiny models that the tests make, and on distilgpt2 where it can be had."""

import json
import random
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import zoo
from data_prep.tokenizers import pretrained as tokenizing
from data_prep.tokens import encode_stream
from tests.helpers import (
    AWKWARD,
    all_mlflow_runs,
    client_for,
    data_path,
    json_lines,
    long_except,
    source_of,
    story,
)
from tests.yardsticks import (
    CONTEXT,
    END,
    START,
    distilgpt2,
    plain_pass_nats,
    reference_nats,
    save_tiny,
)
from zoo.contract import log_softmax
from zoo.families.pretrained.settings import Pretrained
from zoo.families.pretrained.source import Source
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
@pytest.mark.parametrize("kind", long_except(["gpt2", "llama", "mamba"], "gpt2"))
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
    predictor = source_of(yardstick(tiny_yardstick).folder).text_model().predictor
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


@pytest.mark.parametrize(("start", "adds_start"), [(START, True), (START, False), (END, True)])
def test_every_window_begins_with_the_tokenizers_own_start(start, adds_start):
    folder = save_tiny(Path("started"), "llama", start=start, adds_start=adds_start)
    valid = story(2, seed=1)
    Path("valid.txt").write_text(valid, "utf-8")
    model = yardstick(folder, {"data.valid": "valid.txt", "data.documents": "stream"})
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    ids, half = theirs.encode(valid, add_special_tokens=False), CONTEXT // 2
    network, nats = transformers.AutoModelForCausalLM.from_pretrained(folder), 0
    for place, token in enumerate(ids):
        context = [theirs.bos_token_id, *ids[max(place // half - 1, 0) * half : place]]
        with torch.inference_mode():
            nats -= float(network(torch.tensor([context])).logits[0, -1].log_softmax(-1)[token])
    assert len(ids) > 4 * CONTEXT
    assert model.metrics["valid/bpb"] * len(valid.encode()) * np.log(2) == pytest.approx(nats, 1e-5)
    assert zoo.load(model.name).evaluate().nats == pytest.approx(nats, 1e-5)
    lines = ["a cat", "at", "Bo"]
    for line in model.score(lines):
        ids = [theirs.bos_token_id, *theirs.encode(line.text, add_special_tokens=False), 0]
        assert line.nats == pytest.approx(sum(plain_pass_nats(folder, ids)), 1e-5)


def test_every_document_begins_with_the_start_too_and_an_earlier_run_stays_as_it_was():
    folder = save_tiny(Path("started"), "llama", start=START)
    Path("valid.txt").write_text("at a\na at\n")
    model = yardstick(folder, {"data.valid": "valid.txt", "data.documents": "lines"})
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    first, second = ([*theirs.encode(line), 0] for line in ("at a", "a at"))
    nats = plain_pass_nats(folder, first + second)
    del nats[len(first) - 1]  # that of the second start, which is given
    assert model.evaluate().nats == pytest.approx(sum(nats), 1e-5)
    run = Run(model.folder)
    run.update(settings={k: v for k, v in run.record.settings.items() if k != "model.start_ids"})
    unstarted = sum(plain_pass_nats(folder, [0, *first[1:], *second[1:]]))
    assert zoo.load(model.name).evaluate().nats == pytest.approx(unstarted, 1e-5)


@pytest.mark.parametrize("kind", long_except(["mamba", "falcon_mamba"], "mamba"))
def test_a_model_whose_cache_takes_one_token_at_a_time_equals_one_plain_pass(kind):
    folder = save_tiny(Path(kind), kind)
    config = json.loads((folder / "config.json").read_bytes())
    del config["max_position_embeddings"]  # which the real ones lack
    (folder / "config.json").write_text(json.dumps(config))
    Path("valid.txt").write_text(story(25, seed=1), "utf-8")
    model = yardstick(folder, {"data.valid": "valid.txt"})
    ids = model.encode(story(25, seed=1))
    assert 256 < len(ids) < 1024
    assert model.evaluate().nats == pytest.approx(sum(plain_pass_nats(folder, ids)), 1e-5)
    line = model.score(story(1).strip())
    expected = plain_pass_nats(folder, [*model.encode(line.text), 0])
    assert [-log_p for _, log_p in line.by_token] == pytest.approx(expected, abs=1e-3)


def test_a_model_that_no_reading_in_parts_gets_right_is_refused(tiny_yardstick, monkeypatch):
    forward = transformers.GPT2LMHeadModel.forward

    def by_length(self, ids, **options):
        output = forward(self, ids, **options)
        output.logits = output.logits * ids.shape[1]
        return output

    monkeypatch.setattr(transformers.GPT2LMHeadModel, "forward", by_length)
    with pytest.raises(zoo.UserError, match="cannot be scored exactly.*nats a token from one pass"):
        yardstick(tiny_yardstick)


def test_it_takes_the_device_that_is_asked_for_and_records_it(tiny_yardstick, monkeypatch):
    with pytest.raises(zoo.UserError, match="PyTorch sees no GPU"):
        yardstick(tiny_yardstick, device="gpu")
    taken, network = [], Source.network
    monkeypatch.setattr(Source, "network", lambda s, to: taken.append(to) or network(s, "cpu"))
    cuda = SimpleNamespace(is_available=lambda: True, get_device_name=lambda: "Made-up")
    gpu_name = Pretrained.gpu_name

    def beside_a_gpu(settings, device):
        with monkeypatch.context() as patch:
            patch.setattr(torch, "cuda", cuda)
            return gpu_name(settings, device)

    monkeypatch.setattr(Pretrained, "gpu_name", beside_a_gpu)
    runs = [Run(yardstick(tiny_yardstick, device=device).folder) for device in ("cpu", "auto")]
    assert taken == ["cpu", "cuda"]
    assert runs[0].record.system["device"].startswith("CPU")
    assert runs[1].record.system["device"] == "GPU (Made-up)"


def test_regions_divide_the_whole_sentence_under_a_tokenizer_that_adds_a_space():
    folder = save_tiny(Path("llama"), "llama")
    model = yardstick(folder)
    whole = plain_pass_nats(folder, model.encode("a cat."))
    assert model.score(".", context="a cat", end=False).nats == pytest.approx(whole[-1], 1e-5)


def test_its_tokenizer_keeps_text_as_text_wherever_it_is_cut(tiny_yardstick, monkeypatch):
    run, draw = yardstick(tiny_yardstick).source, random.Random(0)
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


@pytest.mark.long
def test_it_stands_on_the_leaderboard_and_is_refused_what_makes_no_sense(tiny_yardstick, cli):
    source = f"model.source={tiny_yardstick}"
    race = cli("run", "bigram", "gpt2", source, "tokenizer.kind=char", "--text", "story.txt")
    assert "finished, trained elsewhere" in race.out and "may have seen this text" in race.err
    assert race.err.index("to score") < race.err.index("[1/2] bigram-1")
    ours, theirs = json_lines(cli("compare", "bigram-1", "gpt2-1", "--json").out)
    assert ours["group"] == theirs["group"] and theirs["difference"]["low"] > 0
    run = source_of("gpt2-1")
    assert not run.weights and run.record.settings["model.context"] == CONTEXT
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
        assert "pip install '.[pretrained]'" in cli(*command, refused=True).err
    assert "gpt2-1" in cli("runs").out


def test_words_are_scored_by_the_white_space_that_the_text_has(tiny_yardstick):
    model = yardstick(tiny_yardstick)
    predictor, spellings = source_of(model.folder).predictor(), model.source.tokenizer.spellings
    for text, breaks in (("Bo sees", b" "), ("Bo\nsees", b" \t\n\r\v\f")):
        ids = np.array([model.encode(text)], np.int32)
        p = np.exp(log_softmax(predictor.step(ids, predictor.initial_state(1))[0][0]))
        ends = np.array([bool(s) and s[:1] in breaks for s in spellings]) | (
            np.arange(len(p[0])) == 0
        )
        line = model.score(text, by_word=True, end=False)
        nats = line.nats - np.log(p[-1, ends].sum()) + np.log(p[0, ~ends].sum() + p[0, 0])
        assert sum(word.surprisal for word in line.by_word) == pytest.approx(nats / np.log(2), 1e-5)


@pytest.mark.long
def test_distilgpt2_gives_the_figures_of_other_implementations():
    text = data_path("shakespeare/input.txt").read_bytes()
    Path("valid.txt").write_bytes(text[-111_540:][:3000])
    model = distilgpt2({"data.valid": "valid.txt", "data.exact": True})
    assert model.metrics["valid/bpb"] * 3000 * np.log(2) == pytest.approx(3533.204, rel=1e-4)
    for line in model.score(PUBLISHED_METHOD, by_word=True):
        expected = [float(bits) for bits in PUBLISHED_METHOD[line.text].split()]
        assert [word.surprisal for word in line.by_word] == pytest.approx(expected, abs=0.003)

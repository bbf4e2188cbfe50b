"""Writing ARPA files that other tools can read, and reading those that they wrote."""

import gzip
import json
import math
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import zoo
from data_prep import folders
from tests.helpers import STORED, data_path, json_lines, story
from zoo.evaluation.scorer import token_nats
from zoo.families.arpa import parsing
from zoo.families.arpa.model import BackoffModel, trie_of

arpa = pytest.importorskip("arpa")
LINES = [*story(20, seed=5).splitlines(), "", "a a the . Bo", "Bo sees a zebra ."]
# Pruned: the context "b a" of its last 3-gram is gone.
SMALL = """\\data\\
ngram 1=4
ngram 2=2
ngram 3=2

\\1-grams:
-99\t<s>\t-0.5
-0.7\t</s>
-0.4\ta\t-0.25
-0.6\tb\t-0.125

\\2-grams:
-0.3\t<s> a\t-0.0625
-0.2\ta b

\\3-grams:
-0.1\t<s> a b
-0.05\tb a </s>

\\end\\
"""


def log10_scores(run, lines):
    return [line.log_probability / math.log(10) for line in zoo.load(run).score(lines)]


def outside_scores(path, sentences):
    (model,) = arpa.loadf(path, encoding="utf-8")
    return [
        model.log_s(tuple(words)) if words else model.log_p(("<s>", "</s>")) for words in sentences
    ]


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        *(("kneser-ney", {"model.order": order}) for order in (1, 2, 5)),
        ("bigram", {"model.order": 3, "data.documents": "stream"}),
        ("kneser-ney", {"model.order": 2, "data.documents": "stream"}),
        ("kneser-ney", {"tokenizer.kind": "bpe", "tokenizer.vocab_size": 300}),
        ("kneser-ney", {"tokenizer.kind": "char"}),
    ],
)
def test_an_outside_reader_gives_our_scores(recipe, settings):
    settings = {"tokenizer.kind": "word", "data.documents": "lines"} | settings
    model = zoo.run(recipe, settings, text="story.txt", offline=True)
    path, expected = model.export("out", "arpa") / "model.arpa", log10_scores(model.name, LINES)
    unigrams = path.read_text("utf-8").split("-grams:")[1].split("\n")
    names = [line.split("\t")[1] for line in unigrams if "\t" in line]
    sentences = [[names[i] for i in model.encode(line)[1:]] for line in LINES]
    assert outside_scores(path, sentences) == pytest.approx(expected, abs=1e-5)
    if settings["tokenizer.kind"] == "word":
        assert log10_scores(path, LINES) == pytest.approx(expected, abs=1e-5)


def exported(settings, text="story.txt"):
    settings = {"tokenizer.kind": "word", "data.documents": "lines", "model.order": 3} | settings
    model = zoo.run("kneser-ney", settings, text=text, offline=True)
    return model, model.export("out", "arpa") / "model.arpa"


def without_its_note(path):
    """Make the export as the earlier ones were, with no note on its tokenizer."""
    path.write_bytes(path.read_bytes().partition(b"\n")[2])
    (path.parent / ".zoo-manifest.json").unlink()
    (path.parent / "export.json").write_text(json.dumps({"files": folders.checksums(path.parent)}))
    return path


@pytest.mark.parametrize("kind", ["bpe", "char"])
def test_a_file_of_tokens_is_never_scored_as_one_of_words(kind, cli):
    model, path = exported({"tokenizer.kind": kind, "tokenizer.vocab_size": 300})
    alone = shutil.copyfile(path, "alone.lm")
    earlier = shutil.copyfile(without_its_note(path), "earlier.lm")
    for file in (alone, earlier, path):
        assert "lacks their tokenizer" in cli("eval", file, "story.txt", refused=True).err
        assert "lacks their tokenizer" in cli("run", file, "--text", "story.txt", refused=True).err
    assert zoo.load("out").evaluate("story.txt") == model.evaluate("story.txt")


def test_a_folded_runs_file_gives_the_runs_score():
    Path("story.txt").write_text(story().replace(" .", "."), "utf-8")
    model, path = exported({"tokenizer.fold_case": True, "tokenizer.split_punctuation": True})
    expected = model.evaluate("story.txt")
    for file in (shutil.copyfile(path, "alone.lm"), without_its_note(path)):
        found = zoo.load(file).evaluate("story.txt")
        assert (found.nats, found.lost, found.folded) == (pytest.approx(expected.nats), 0, True)


def test_kenlm_gets_no_second_unknown_word():
    Path("story.txt").write_text(story().replace("cat", "<UNK>"), "utf-8")
    model, path = exported({})
    assert "<UNK>" not in path.read_text("utf-8")
    assert "`<U+003C>UNK>`" in Path("out/README.md").read_text("utf-8")
    lines = ["Bo sees a <UNK> .", "Bo sees a zebra ."]
    expected = log10_scores(model.name, lines)
    assert log10_scores(path, lines) == pytest.approx(expected, abs=1e-5)
    renamed = [line.replace("<UNK>", "<U+003C>UNK>").split() for line in lines]
    assert outside_scores(path, renamed) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("order", [1, 6, 7])
def test_kenlms_least_order_is_met_and_its_greatest_is_named(order):
    _, path = exported({"model.order": order})
    assert re.search(r"ngram 2=[1-9]", path.read_text("utf-8"))
    assert ("-DKENLM_MAX_ORDER=7" in Path("out/README.md").read_text("utf-8")) == (order == 7)


@pytest.mark.parametrize("name", ["a.lm", "a.lm.gz", "lm_unpruned.gz", "a.arpabo", "lm.txt", "G"])
def test_a_file_is_known_by_its_content(name, cli):
    content = SMALL.encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    Path("one.txt").write_text("a b\n")
    first, second = json_lines(cli("score", STORED / "bigram", name, "one.txt", "--json").out)
    assert second["log_probability"] == pytest.approx((-0.3 - 0.1 - 0.125 - 0.7) * math.log(10))
    assert (first["text"], second["run"]) == ("a b", name)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.klm", b"mmap lm http://kheafield.com/code format version 5\n\0", "KenLM's binary"),
        ("en-us.lm.bin", b"Trie Language Model\3", "Sphinx's binary"),
        ("a.lm", b"iARPA\n\n" + SMALL.encode(), "compile-lm"),
    ],
)
def test_the_other_formats_of_the_same_tools_are_named(name, content, cause, cli):
    Path(name).write_bytes(content)
    assert cause in cli("score", name, "story.txt", refused=True).err


def test_a_cache_that_cannot_be_written_only_costs_time(monkeypatch):
    monkeypatch.setenv("ZOO_CACHE_DIR", "story.txt/cache")  # not even root can write there
    Path("uncached.arpa").write_text(SMALL)
    assert log10_scores("uncached.arpa", ["a b"]) == pytest.approx([-0.3 - 0.1 - 0.125 - 0.7])


@pytest.mark.long
def test_an_outside_reader_gives_our_scores_from_ptb_kn5():
    lines = data_path("ptb/ptb.test.txt").read_text().splitlines()[:500]
    path = zoo.run("ptb-kn5", offline=True).export("out", "arpa") / "model.arpa"
    # The reader would take a minute over the n-grams that these sentences cannot use.
    words = [["<s>", *line.split(), "</s>"] for line in lines]
    needed = {" ".join(w[i : i + n]) for w in words for n in range(1, 6) for i in range(len(w))}
    with path.open() as file:
        kept = [line for line in file if "\t" not in line or line.split("\t")[1].strip() in needed]
    Path("part.arpa").write_text("".join(kept))
    found = outside_scores("part.arpa", map(str.split, lines))
    assert found == pytest.approx(log10_scores("latest", lines), abs=1e-4 / math.log(10))


def test_what_the_format_cannot_hold_is_refused_with_the_setting_that_would_do(cli):
    zoo.run("kneser-ney", text="story.txt", name="stream", offline=True)
    Path("tags.txt").write_text(story().replace("Bo", "<s>"), "utf-8")
    zoo.run("bigram", {"tokenizer.kind": "word"}, text="tags.txt", name="tags", offline=True)
    causes = {
        "stream": "data.documents=lines",
        "tags": "tokenizer.kind",
        STORED / "gru": "kneser-ney",
    }
    for run, cause in causes.items():
        assert cause in cli("export", run, "out", "--format", "arpa", refused=True).err
    assert not Path("out").exists()


def test_we_give_kenlms_figures():
    lines = ["looking on a little more loin", "looking on a little the biarritz not_found more ."]
    found = log10_scores(data_path("arpa/test.arpa"), lines)
    assert found == pytest.approx([-1.5679849, -30.916813], abs=1e-5)
    assert log10_scores(data_path("arpa/test_nounk.arpa"), lines)[0] == found[0]


@pytest.mark.parametrize(
    "content",
    [
        SMALL.encode(),
        gzip.compress(SMALL.encode()),
        ("\ufeffmade by a tool\n" + SMALL.replace("\t", "  ").replace("=", "= "))
        .replace("\n", "\r\n")
        .encode(),
    ],
)
def test_a_pruned_file_is_scored_as_worked_by_hand_however_it_was_saved(content):
    path = Path("my.ARPA.gz" if content.startswith(b"\x1f") else "my.ARPA")
    path.write_bytes(content)
    by_hand = {
        "a b": -0.3 - 0.1 + (-0.125 - 0.7),
        "b a": (-0.5 - 0.6) + (-0.125 - 0.4) - 0.05,
        "a c": -0.3 + (-0.0625 - 0.25 - 100) - 0.7,
    }
    assert log10_scores(path, by_hand) == pytest.approx([*by_hand.values()], abs=1e-5)
    assert zoo.load(path).generate("b a", tokens=3, temperature=0) == "b a\na b"


def test_an_arpa_file_stands_for_a_run_and_for_a_recipe(cli):
    own = zoo.load(STORED / "kneser-ney")
    path = own.export("out", "arpa") / "model.arpa"
    (found,) = json_lines(cli("eval", path, "story.txt", "--json").out)
    assert found["nats"] == pytest.approx(own.evaluate("story.txt").nats, 1e-6)
    assert "trained elsewhere" in cli("run", "bigram", path, "--text", "story.txt", "--offline").out
    assert zoo.load("model-1").score("Bo sees").nats == pytest.approx(own.score("Bo sees").nats)
    for command in (["eval"], ["compare"], ["rm", "-y"], ["resume"], ["inspect"], ["sync"]):
        cli(command[0], path, *command[1:], refused=True)
    path.write_text(SMALL)
    assert "has changed" in cli("eval", "model-1", refused=True).err
    assert "no file" in cli("generate", "missing.arpa", refused=True).err


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("ngram 2=2", "ngram 2=3", 16, "there are 2"),
        ("ngram 2=2", "ngram 2=1", 14, "3-grams: should stand here"),
        ("ngram 2=2", "ngram 2=99999999999", 3, "the limit"),
        ("ngram 2=2", "ngram 5=2", 3, "order 2"),
        ("-0.2\ta b", "-0.2\ta z", 14, "'z' is not among"),
        ("-0.2\ta b", "-0.2\t<s> a", 14, "stands twice"),
        ("-0.2\ta b", "0.2\ta b", 14, "over 0"),
        ("-0.2\ta b", "nan\ta b", 14, "over 0"),
        ("-0.2\ta b", "-0,2\ta b", 14, "not a number"),
        ("-0.2\ta b", "-0.2\ta", 14, "2 word(s)"),
        ("-0.2\ta b", "b" * 70_000, 14, "the limit"),
        ("-0.2\ta b", "\n" * 5000, 1013, "blank lines"),
        ("-0.7\t</s>", "-0.7\tc", 10, "without <s> or </s>"),
        ("\\end\\\n", "", 20, "cut short"),
        (SMALL, story(2000), 1000, "not an ARPA file"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_malformed_or_oversized_file_gets_one_line_with_its_number(cli, old, new, line, cause):
    Path("bad.arpa").write_text(SMALL.replace(old, new), "utf-8")
    error = cli("score", "bad.arpa", "story.txt", refused=True).err
    assert f"bad.arpa, line {line}: " in error and cause in error


@pytest.mark.long
def test_no_mutation_of_a_file_gives_a_traceback_or_a_score_that_is_no_number():
    draw, accepted = random.Random(0), 0
    junk = [
        b"",
        b"\n",
        b"\t",
        b" ",
        b"\xff",
        b"\0",
        b"-inf",
        b"inf",
        b"1e999",
        b"9" * 40,
        b"\\",
        b"<s>",
        b"</s>",
        b"<unk>",
    ]
    for _ in range(3000):
        parts = re.findall(rb"[^\s=]+|[\s=]", SMALL.encode())
        for _ in range(draw.randint(1, 3)):
            parts[draw.randrange(len(parts))] = draw.choice(junk + parts)
        path, content = Path("fuzz.arpa"), b"".join(parts)
        if draw.random() < 0.2:
            path, content = Path("fuzz.arpa.gz"), bytearray(gzip.compress(content))
            content[draw.randrange(len(content))] ^= draw.randrange(2)
            del content[draw.randrange(2 * len(content)) :]
        path.write_bytes(content)
        try:
            words, sections = parsing.read_arpa(path)
            model = BackoffModel(trie_of(path, sections, len(words)))
        except zoo.UserError as error:
            assert re.fullmatch(r"fuzz\S+, line \d+: .+", str(error))
            continue
        model.tokens_per_call, accepted = 32, accepted + 1
        assert np.isfinite(
            token_nats(model, np.array(draw.choices(range(len(words) - 1), k=30)))
        ).all()
    assert accepted > 30

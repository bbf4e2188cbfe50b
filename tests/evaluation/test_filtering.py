import csv
import io
import math
import random
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest

import zoo
from tests.helpers import json_lines, shell, story
from zoo.contract import Predictor


@pytest.fixture
def lines(stored):
    """Of the story, some with their words shuffled."""
    draw, found = random.Random(0), []
    for line in story(100, seed=3).splitlines():
        words = line.split()
        found.append(" ".join(draw.sample(words, len(words)) if draw.random() < 0.3 else words))
    Path("mixed.txt").write_text("".join(f"{line}\n" for line in found), "utf-8")
    return found


def bits(name, lines):
    return np.array([one.bpb for one in zoo.load(name).score(lines)])


def test_the_two_limits_divide_a_file_and_the_spread_is_told(cli, lines):
    scores = bits("kneser-ney", lines)
    cut = float(np.sort(scores)[60:62].mean())
    low, high = (
        cli("score", "kneser-ney", "mixed.txt", f, cut) for f in ("--max-bpb", "--min-bpb")
    )
    assert low.out.splitlines() == [one for one, s in zip(lines, scores, strict=True) if s <= cut]
    assert high.out.splitlines() == [one for one, s in zip(lines, scores, strict=True) if s > cut]
    told = dict(part.split() for part in low.err.split(": ")[1].split(".\n")[0].split(", "))
    expected = np.quantile(scores, [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1], method="inverted_cdf")
    assert [*map(float, told.values())] == pytest.approx(expected, abs=0.001)
    assert "Kept 61 of 100." in low.err


@pytest.mark.parametrize("share", [1, 20, 99.5, 100])
def test_a_share_is_the_likeliest_in_the_files_order(cli, lines, share):
    kept = cli("score", "kneser-ney", "mixed.txt", "--keep", f"{share}%").out.splitlines()
    best = np.argsort(bits("kneser-ney", lines).round(4), kind="stable")[: round(share)]
    assert kept == [lines[at] for at in sorted(best)]


def test_of_records_that_tie_the_first_are_kept_under_the_header(cli, stored):
    Path("same.csv").write_text("id,text\n" + "".join(f"{n},Bo sees a fox\n" for n in range(10)))
    out = cli("score", "kneser-ney", "same.csv", "--keep", "0.3").out
    assert [row[0] for row in csv.reader(io.StringIO(out))] == ["id", "0", "1", "2"]
    assert cli("score", "kneser-ney", "same.csv", "--min-bpb", "900").out == "id,text\n"


@pytest.mark.parametrize("limit", [["--keep", "50%"], ["--max-bpb", "99"], ["--min-bpb", "0"]])
def test_blank_lines_neither_pass_nor_count(cli, lines, limit):
    Path("spaced.txt").write_text("\n \n".join(lines) + "\n", "utf-8")
    plain, spaced = (cli("score", "kneser-ney", f"{n}.txt", *limit) for n in ("mixed", "spaced"))
    assert spaced.out == plain.out != "" and "99 more have no text" in spaced.err


def test_a_number_that_json_lacks_is_null(cli, stored):
    table = {"text": ["Bo sees"], "stars": [math.nan], "more": [{"all": [math.inf, 1.5]}]}
    pyarrow.parquet.write_table(pyarrow.table(table), "a.parquet")
    kept = cli("score", "bigram", "a.parquet", "--max-bpb", "99").out
    assert kept == '{"text": "Bo sees", "stars": null, "more": {"all": [null, 1.5]}}\n'
    (row,) = csv.DictReader(io.StringIO(cli("score", "bigram", "a.parquet", "--csv").out))
    assert (row["stars"], row["more"]) == ("", '{"all": [null, 1.5]}')


def test_two_runs_tell_two_texts_apart(cli):
    texts = {"ours": story(), "theirs": story().replace("the", "this").replace("and", "or")}
    for name, text in texts.items():
        zoo.run("kneser-ney", text=text, name=name, offline=True, quiet=True)
    new = story(20, seed=9)
    Path("both.txt").write_text(new.replace("the", "this").replace("and", "or") + new, "utf-8")
    for limit in (["--max-bpb", "0"], ["--keep", "50%"], ["--max-bpb", "-0.1"]):
        done = cli("score", "ours", "theirs", "both.txt", *limit)
        assert done.out == new and "by ours less theirs" in done.err
    assert cli("score", "theirs", "ours", "both.txt", "--min-bpb", "0").out == new


def test_an_unknown_word_is_surprising_and_never_likely(cli, stored):
    Path("odd.txt").write_text("Bo sees a zebra\nBo sees a fox\n")
    assert cli("score", "gru", "odd.txt", "--min-bpb", "50").out == "Bo sees a zebra\n"
    assert cli("score", "gru", "odd.txt", "--keep", "100%").out == "Bo sees a fox\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        *(
            (["--keep", share], "such as 20%")
            for share in ("1", "20", "0%", "101%", "nan%", "-5%", "")
        ),
        (["--min-bpb", "3", "--max-bpb", "2"], "swap"),
        (["--min-bpb", "nan"], "cannot be nan"),
        (["--max-bpb", "0"], "nothing costs less"),
        (["--min-bpb", "0", "--csv"], "does not go with"),
    ],
)
def test_a_bad_limit_is_refused(cli, stored, arguments, cause):
    assert cause in cli("score", "bigram", "story.txt", *arguments, refused=True).err


@pytest.mark.parametrize("kind", ["bpe", "char", "word"])
def test_the_worst_word_is_the_one_out_of_place(cli, kind):
    settings = {"tokenizer.kind": kind, "model.order": 6}
    model = zoo.run("kneser-ney", settings, text="story.txt", offline=True, quiet=True)
    Path("log.txt").write_text("Bo sees the red fox and Cy  503 a cat .\n\nBo\n")
    first, blank, _ = json_lines(cli("score", model.name, "log.txt", "--json", "--by-token").out)
    assert (first["worst_word"], blank["worst_word"], blank["worst_word_bits"]) == (
        "503",
        None,
        None,
    )
    start, end = (len(model.encode(f"Bo sees the red fox and Cy{rest}")) for rest in ("", "  503"))
    own = sum(one["log_probability"] for one in first["by_token"][start - 1 : end - 1])
    assert first["worst_word_bits"] == pytest.approx(-own / math.log(2))
    rows = csv.DictReader(io.StringIO(cli("score", model.name, "log.txt", "--csv").out))
    assert [row["worst_word"] for row in rows] == ["503", "", "Bo"]


@pytest.mark.parametrize("name", ["kneser-ney", "bigram"])
def test_counts_give_a_sets_probability_as_summing_over_it_would(stored, name):
    model, random = zoo.load(name), np.random.default_rng(0)
    predictor, ids = model.source.predictor(), np.array([model.encode(story(9))], np.int32)
    sets = (random.random((model.source.card.vocab_size, 3)) < 0.5).astype(np.float32)
    sets = np.column_stack([sets, sets[:, 0]])
    quick, summed = (
        way(predictor, sets).of(ids[:, :-1], ids[:, 1:], predictor.initial_state(1))[0]
        for way in (type(predictor).with_set_probabilities, Predictor.with_set_probabilities)
    )
    np.testing.assert_allclose(quick, summed, atol=1e-5)


@pytest.mark.long
def test_workers_give_the_same_rows_in_the_same_order(stored):
    Path("long.txt").write_text(story(16_000), "utf-8")
    command = ["score", "kneser-ney", "bigram", "long.txt", "--csv", "--workers"]
    alone, shared = (shell(*command, count).stdout for count in (0, 2))
    assert alone == shared and alone.count("\n") == 32_001

"""`zoo score` with --csv, --pairs and --max-bpb."""

import csv
import gzip
import io
import json
import re
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import zoo
from tests.helpers import json_lines, shell
from zoo.evaluation.pairs import PairAccuracy

GOOD, BAD = "Bo sees the red cat and Cy finds a dog .", "cat the Bo . a sees and and"
ITEMS = pd.DataFrame(
    {
        "item": [1, 2, 3],
        "shift": [-3.5, 0.0, 1e-5],
        "note": ['a "b", c', "two\nlines", "한글"],
        "before": ["Bo sees", "Cy", "Ada"],
        "text": ["the red cat", "finds a zebra", "sees"],
    }
)
SAVERS = {
    "items.csv": lambda path: ITEMS.to_csv(path, index=False),
    "excel.csv": lambda path: ITEMS.to_csv(
        path, index=False, sep=";", encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "items.tsv": lambda path: ITEMS.to_csv(path, index=False, sep="\t"),
    "items.jsonl": lambda path: ITEMS.to_json(path, orient="records", lines=True),
    "items.json": lambda path: ITEMS.to_json(path, orient="records"),
    "items.parquet": ITEMS.to_parquet,
}


def table(result):
    return pd.read_csv(io.StringIO(result.out))


@pytest.mark.parametrize("name", SAVERS)
def test_every_column_is_kept_for_every_run(name, stored, cli):
    SAVERS[name](name)
    found = table(
        cli("score", "kneser-ney", "runs/bigram", name, "--csv", "--context-column", "before")
    )
    for run, rows in found.groupby("run"):
        pd.testing.assert_frame_equal(rows[ITEMS.columns].reset_index(drop=True), ITEMS)
        expected = zoo.load(run).score(ITEMS["text"], context=ITEMS["before"])
        assert [*rows["log_probability"]] == pytest.approx([-line.nats for line in expected])
    assert [*found["lossy"]] == [False, False, True, False, False, False]


def test_a_row_for_each_word_and_no_column_is_overwritten_or_run(stored, cli):
    Path("a.csv").write_text("word,run,text\n=1+1,-2,Bo @sees\nx,y,\nz,,cat\n")
    result = cli("score", "kneser-ney", "a.csv", "--csv", "--by-word")
    found = table(result).fillna("")
    assert [*found["word"]] == ["'=1+1", "'=1+1", "x", "z"] and found["run"][0] == "-2"
    assert [*found["zoo_word"]] == ["Bo", "'@sees", "", "cat"] and [*found["position"]] == [
        1,
        2,
        "",
        1,
    ]
    assert "zoo_run, zoo_word" in result.err and "3 cell(s)" in result.err
    first, *_ = json_lines(cli("score", "kneser-ney", "a.csv", "--json", "--by-word").out)
    assert [(w["word"], w["unknown"]) for w in first["by_word"]] == [("Bo", False), ("@sees", True)]
    assert first["by_word"][0]["surprisal"] == pytest.approx(found["surprisal"][0])


def test_files_with_different_columns_make_one_table(stored, cli):
    Path("a.jsonl").write_text('{"text": "Bo"}\n{"text": "Cy", "tags": ["x"], "ok": true}\n')
    Path("b.txt").write_text("Ada\n")
    found = table(cli("score", "bigram", "a.jsonl", "b.txt", "--csv")).fillna("")
    assert [*found["text"]] == ["Bo", "Cy", "Ada"] and [*found["tags"]] == ["", '["x"]', ""]
    assert [*found["file"]] == ["a.jsonl", "a.jsonl", "b.txt"]


def test_pairs_are_counted_by_file_and_a_tie_is_not_right(stored, cli):
    sets = {"a": [(GOOD, BAD)] * 3 + [(BAD, GOOD)], "b": [("Bo yaks", "Bo gnus"), (GOOD, BAD)]}
    Path("sets").mkdir()
    for name, pairs in sets.items():
        lines = (json.dumps({"good": good, "bad": bad, "UID": name}) + "\n" for good, bad in pairs)
        Path(f"sets/{name}.jsonl.gz").write_bytes(gzip.compress("".join(lines).encode()))
    command = ["score", "kneser-ney", "sets", "--pairs", "good,bad"]
    found = [
        (o["pairs"], o["ties"], o["accuracy"]) for o in json_lines(cli(*command, "--json").out)
    ]
    assert found == [(4, 0, 0.75), (2, 1, 0.5), (6, 1, 4 / 6)]
    assert "66.7%" in cli(*command).out.splitlines()[-1]
    rows = table(cli(*command, "--csv"))
    assert [*rows["outcome"]] == ["right"] * 3 + ["wrong", "tie", "right"] and "UID" in rows


@pytest.mark.parametrize("pair", [("", BAD), (GOOD, None), (" ", BAD)])
def test_a_pair_with_an_empty_sentence_is_refused_not_counted(stored, cli, pair):
    pd.DataFrame([(GOOD, BAD), pair], columns=["good", "bad"]).to_csv("a.csv")
    done = cli("score", "bigram", "a.csv", "--pairs", "good,bad", refused=True)
    assert "a.csv, record 2: a sentence of the pair is empty" in done.err and not done.out


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_stray_spaces_around_a_cell_are_not_scored(stored, cli, name):
    frame = pd.DataFrame({"text": [GOOD, f"{GOOD} ", f" {GOOD}"]})
    frame.to_csv("a.csv", quoting=csv.QUOTE_ALL)
    frame.to_json("a.jsonl", orient="records", lines=True)
    result = cli("score", "bigram", name, "--csv")
    assert [*table(result)["log_probability"]] == pytest.approx(
        [zoo.load("bigram").score(GOOD).log_probability] * 3
    )
    assert "white space" not in result.err


def test_the_column_is_named_once_however_long_the_first_file_is(stored, cli):
    Path("a.csv").write_text("text\n" + "Bo\n" * 5000)
    Path("b.csv").write_text("text\nCy\n")
    assert cli("score", "bigram", "a.csv", "b.csv").err.count("'text'") == 1


def test_a_name_of_both_a_run_and_a_folder_is_refused_with_a_way_to_say_each(stored, cli):
    Path("kneser-ney").mkdir()
    Path("kneser-ney/notes.txt").write_text("Cy\n")
    Path("one.txt").write_text("Bo\n")
    error = cli("score", "bigram", "kneser-ney", "one.txt", refused=True).err
    as_run, as_text = re.search(r"write (\S+) for the run, or (\S+) for the text", error).groups()

    def scored(middle):
        lines = json_lines(cli("score", "bigram", middle, "one.txt", "--json").out)
        return [(line["run"], line["text"]) for line in lines]

    assert scored(as_run) == [("bigram", "Bo"), ("kneser-ney", "Bo")]
    assert scored(as_text) == [("bigram", "Cy"), ("bigram", "Bo")]


def test_the_interval_is_wilsons():
    found = PairAccuracy.of("a", None, Counter(right=81, wrong=182))  # Newcombe (1998), table I
    assert (found.low, found.high) == pytest.approx((0.2553, 0.3662), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "encoding", "head", "form"),
    [
        ("a.txt", "utf-8", "", "{}  \r\n"),
        ("a.txt", "utf-16", "", "{}\n"),
        ("a.csv", "utf-8-sig", 'id;"the\nnote";text\r\n', '07;"x\r\ny";"{}"\r\n'),
        ("a.jsonl", "utf-8", "", '{{ "n":1.50,  "text": "{}"}}\n'),
    ],
)
def test_the_records_that_pass_are_written_byte_for_byte(stored, name, encoding, head, form):
    def content(*texts):
        return (head + "".join(map(form.format, texts))).encode(encoding)

    second = GOOD.replace("Bo", "Zoé")
    Path(name).write_bytes(content(GOOD, BAD, second, GOOD.replace("dog", "unknowable" * 9)))
    flags = ["--encoding", encoding] * (encoding == "utf-16")
    done = shell("score", "kneser-ney", name, "--max-bpb", 0.9, *flags, text=False)
    assert done.stdout == content(GOOD, second) and b"Kept 2 of 4" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a.csv", "--pairs", "text"], "two columns"),
        (["a.csv", "--pairs", "text,nope"], "no column 'nope'"),
        (["a.csv", "--context-column", "nope"], "no column 'nope'"),
        (["story.txt", "--context-column", "before"], "plain text"),
        (["a.csv", "--csv", "--json"], "drop one"),
        (["gru", "lstm", "a.csv", "--max-bpb", "2"], "name fewer"),
        (["a.csv", "missing.csv", "--csv"], "no text at"),
        (["a.csv", "--max-bpb", "nan"], "cannot be nan"),
        (["a.csv", "runs/gru"], "name the runs first"),
        (["a.csv", "--item-column", "nope"], "no column 'nope'"),
        (["a.csv", "--item-column", "item", "--pairs", "text,note"], "drop one"),
        ([], "name a run and then"),
    ],
)
def test_what_cannot_be_scored_gets_one_line(stored, cli, arguments, cause):
    ITEMS.to_csv("a.csv")
    assert cause in cli("score", "bigram", *arguments, refused=True).err


@pytest.mark.parametrize(("line", "marks"), [(GOOD, 0), ("Bo sees a zebra", 1)])
def test_a_mark_in_the_plain_table_is_explained(stored, cli, line, marks):
    Path("lines.txt").write_text(f"{line}\n{GOOD}\n")
    done = cli("score", "kneser-ney", "lines.txt")
    assert done.out.count("*") == done.err.count("A score with *") == marks

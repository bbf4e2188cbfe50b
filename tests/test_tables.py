"""Tables and JSON: which column is read, what is said of it, and that no record goes astray."""

import csv
import json
import random
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

import zoo
from data_prep import records
from data_prep.progress import Progress
from tests.helpers import json_lines, story
from zoo.settings import Data
from zoo.store.run import find_run
from zoo.workflows.recipe_data import TextLoader

SENTENCES = list(dict.fromkeys(story(40).splitlines()))[:30]
LABELS = ["garden", "river"] * 15


def write(name, content):
    """Rows as a table, records as JSON Lines, or any value as JSON."""
    with open(name, "w", encoding="utf-8", newline="") as file:
        if isinstance(content, str):
            file.write(content)
        elif name.endswith("sv"):
            csv.writer(file, delimiter="\t" if name.endswith("tsv") else ",").writerows(content)
        elif name.endswith("jsonl"):
            file.writelines(json.dumps(record) + "\n" for record in content)
        else:
            json.dump(content, file, indent=1)
    return name


def read(name, **data):
    """The documents in order, and what was said of them."""
    text = TextLoader().of(Data(text=name, valid=name, **data), Progress())
    documents = text.path("train").read_bytes().split(b"\xff")[:-1]
    return [document.decode() for document in documents], "\n".join(text.choices)


def rows(*columns):
    return [list(row) for row in zip(*columns, strict=False)]


@pytest.mark.parametrize(
    "content",
    [
        SENTENCES,
        [{"id": i, "text": s} for i, s in enumerate(SENTENCES)],
        {"about": "sayings", "items": SENTENCES},
        {"data": {"rows": [{"id": i, "body": s} for i, s in enumerate(SENTENCES)]}},
        {"label": LABELS, "text": SENTENCES},
        {"label": dict(enumerate(LABELS)), "text": dict(enumerate(SENTENCES))},
        "\ufeff" + json.dumps(SENTENCES),
        "".join(json.dumps({"text": s}) + "\n" for s in SENTENCES),
    ],
    ids=range(8),
)
def test_json_in_its_usual_shapes(content):
    assert read(write("a.json", content))[0] == SENTENCES


def test_a_json_object_may_be_one_record_or_hold_several_lists(cli):
    write("one.json", {"body": story(3), "tags": ["red", "old"]})
    assert read("one.json")[0] == [story(3).strip()]
    write("two.json", {"old": SENTENCES[:9], "new": [{"a": s, "b": s[::-1]} for s in SENTENCES]})
    assert "'old', 'new'" in cli("prepare", "--text", "two.json", refused=True).err
    assert read("two.json", column="old")[0] == SENTENCES[:9]
    assert read("two.json", column="new.a")[0] == SENTENCES


def test_json_past_the_limit_is_sent_to_json_lines(cli, monkeypatch):
    monkeypatch.setattr(records, "MAX_JSON_CHARACTERS", 1000)
    assert (
        "JSON Lines" in cli("prepare", "--text", write("a.json", SENTENCES[1:]), refused=True).err
    )


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
@pytest.mark.parametrize("column", ["lines", "turns.said"])
def test_lists_of_strings_are_read_and_labels_are_not(cli, name, column):
    pairs = rows(SENTENCES[::2], SENTENCES[1::2])
    values = pairs if column == "lines" else [[{"said": s} for s in pair] for pair in pairs]
    content = [{"topic": t, column.partition(".")[0]: v} for t, v in rows(LABELS, values)]
    if name == "a.jsonl":
        write(name, content)
    else:
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(content), name)
    assert read(name)[0] == ["\n".join(pair) for pair in pairs]


def test_a_column_of_labels_is_read_only_when_named(cli):
    write("a.csv", [["n", "topic"], *enumerate(LABELS)])
    assert "repeated labels" in cli("prepare", "--text", "a.csv", refused=True).err
    assert read("a.csv", column="topic")[0] == LABELS


def test_tags_do_not_displace_the_text_beside_them():
    write("a.jsonl", [{"review": s, "tags": [f"tag{i}"]} for i, s in enumerate(SENTENCES)])
    assert read("a.jsonl")[0] == SENTENCES


def test_the_chosen_column_is_printed_by_every_command_and_recorded(cli, capsys):
    write("a.csv", [["topic", "verse"], *rows(LABELS, SENTENCES)])
    said = "a.csv: reading the column 'verse'"
    assert said in cli("run", "bigram", "--text", "a.csv", "--name", "m", "--offline").err
    assert said in cli("prepare", "--text", "a.csv").out  # from the cache, this time
    assert said in cli("eval", "m", "a.csv").err
    assert said in cli("score", "m", "a.csv", "--json").err
    zoo.load("m").evaluate("a.csv")
    assert said in capsys.readouterr().err
    record = find_run("m").record
    assert (record.reading.column, record.text_choices) == ("verse", [said])
    # The run's column is preferred in a file that has it, and is not demanded of another.
    write("b.csv", [["title", "verse"], ["Of the owl", "Bo sees"]])
    write("c.csv", [["text"], ["Cy finds"]])
    results = json_lines(cli("score", "m", "b.csv", "c.csv", "--json").out)
    assert [(r["text"], r["line"], r["file"], r["line_in_file"]) for r in results] == [
        ("Bo sees", 1, "b.csv", 1),
        ("Cy finds", 2, "c.csv", 1),
    ]


def test_several_columns_make_one_document(cli):
    asks = [f"Where is number {i}?" for i in range(30)]
    write("a.csv", [["ask", "n", "reply"], *rows(asks, range(30), SENTENCES)])
    both = [f"{ask}\n{reply}" for ask, reply in rows(asks, SENTENCES)]
    assert read("a.csv", column=["ask", 3])[0] == both
    flags = ["--column", "ask", "--column", "reply"]
    cli("run", "bigram", "--text", "a.csv", *flags, "--name", "m", "--offline")
    assert [r["text"] for r in json_lines(cli("score", "m", "a.csv", "--json").out)] == both
    assert zoo.load("m").evaluate("a.csv", column=["ask", "reply"]).bytes == sum(
        len(text.encode()) + 1 for text in both
    )


@pytest.mark.parametrize(
    "content",
    [
        rows(LABELS, SENTENCES),
        rows(range(30), SENTENCES),
        rows(SENTENCES),
        [["ada"], ["bo"], ["cy"]],
    ],
    ids=range(4),
)
def test_a_table_without_a_header(content):
    texts = [row[-1] for row in content]
    documents, said = read(write("a.tsv", content))
    assert documents == texts[1:] and "--no-header" in said
    assert "warning" not in read("a.tsv", header=True)[1]
    assert read("a.tsv", header=False)[0] == texts
    assert read("a.tsv", header=False, column=len(content[0]))[0] == texts


def test_a_name_too_long_to_offer_is_offered_by_its_number(cli):
    write("a.csv", rows([s + s for s in SENTENCES], SENTENCES[::-1]))
    refusal = cli("prepare", "--text", "a.csv", refused=True).err
    assert "--column from 1 (" in refusal and "--no-header" in refusal


@pytest.mark.parametrize(
    ("content", "texts", "said"),
    [
        (
            ",review\n0,Ada sees a cat\n1,Bo finds it\n",
            ["Ada sees a cat", "Bo finds it"],
            "'review'",
        ),
        (
            "line\nAda sees; Bo finds it.\nCy; a cat\n",
            ["Ada sees; Bo finds it.", "Cy; a cat"],
            "'line'",
        ),
        ("May\n\nn,text\n1,Ada\n", ["Ada"], "line 3 is the header"),
        ("May\nline\nAda sees the old cat\nBo sees the old dog\n", None, "if line 2 is the header"),
        ("n,text,note\n1,Ada\n2,Bo,x\n", ["Ada", "Bo"], "line 2 has too few fields"),
        ("n,text\n1,Ada\nn,text\n", ["Ada", "text"], "line 3 repeats the header"),
        ("n,text\n1,\n2,Ada\n3, \n", ["Ada"], "2 record(s) with no text"),
        ("n,text\n1,Ada\n,\n,\n", ["Ada"], "2 empty row(s) at the end"),
    ],
    ids=range(8),
)
def test_what_is_odd_in_a_table_is_said(content, texts, said):
    documents, choices = read(write("a.csv", content))
    assert said in choices and documents == (texts or documents)


@pytest.mark.parametrize(
    "content",
    [
        "n\ttext\n1\tAda\nand SECOND\n",
        "text\tlabel\nAda\tx\nBo\nand SECOND\tx\n",
        "n\ttext\tlabel\n1\tAda\nand SECOND\tx\n",
    ],
    ids=range(3),
)
def test_a_record_that_a_line_break_split_is_refused(cli, content):
    assert "line 3" in cli("prepare", "--text", write("a.tsv", content), refused=True).err


def test_lone_quotes_in_a_tsv_file_swallow_no_rows():
    write("a.tsv", 'n\ttext\n1\t"Ada sees\n2\tBo\n3\ta cat"\n')
    documents, said = read("a.tsv")
    assert documents == ['"Ada sees', "Bo", 'a cat"'] and "quotes are read as text" in said


def test_a_marker_ends_a_document_in_a_table(cli):
    marked = [f"{a}<|endoftext|>{b}<|endoftext|>" for a, b in rows(SENTENCES[::2], SENTENCES[1::2])]
    assert read(write("a.csv", [["text"], *rows(marked)]))[0] == SENTENCES
    model = zoo.run("bigram", text="a.csv", offline=True, quiet=True)
    assert model.score(SENTENCES[0] + "<|endoftext|>").nats == model.score(SENTENCES[0]).nats
    assert model.encode("Ada<|endoftext|>Bo") == model.encode("Ada") + model.encode("Bo")


@pytest.mark.parametrize("kind", ["csv", "tsv", "jsonl", "json", "parquet"])
def test_any_table_gets_one_score_for_each_record_in_order(cli, stored, kind):
    draw, model = random.Random(kind), zoo.load("bigram")
    pieces = ["Ada", "sees", "고래", "é", ",", ";", '"', "\t", "\n", "'", "1", "\u2028", "\\", "#"]

    def cell():
        return "".join(draw.choices(pieces, k=draw.randrange(6))).join(draw.choices("xyz", k=2))

    for _ in range(40):
        names = draw.sample(["n", "note", "extra"], draw.randrange(4))
        names.insert(draw.randint(0, len(names)), column := draw.choice(["text", "said"]))
        texts = [cell() if draw.random() < 0.7 else "" for _ in range(draw.randint(1, 12))]
        table = [{name: text if name == column else cell() for name in names} for text in texts]
        flags = [] if column == "text" else ["--column", column]
        if kind == "parquet":
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(table), "a.parquet")
        elif kind.endswith("sv"):
            has_header = draw.random() < 0.6
            write(f"a.{kind}", [names] * has_header + [list(row.values()) for row in table])
            flags = flags if has_header else ["--no-header", "--column", names.index(column) + 1]
        else:
            write(
                f"a.{kind}",
                [row | {column: row[column] or draw.choice(["", None])} for row in table],
            )
        results = json_lines(cli("score", "bigram", f"a.{kind}", "--json", *flags).out)
        expected = [(i, s.text, s.log_probability) for i, s in enumerate(model.score(texts), 1)]
        got = [(r["line"], r["text"], r["log_probability"]) for r in results]
        assert got == expected, Path(f"a.{kind}").read_bytes()

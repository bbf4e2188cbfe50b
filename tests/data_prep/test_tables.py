"""Tables and JSON: which column is read, what is said of it, and that no record goes astray."""

import csv
import json
import random
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

import zoo
from data_prep.reading import Reading, TextReader
from data_prep.tables import records
from tests.helpers import find_run, json_lines, story
from zoo.settings import Data

SENTENCES = list(dict.fromkeys(story(40).splitlines()))[:30]
TITLES = [f"Owl {i}x" for i in range(30)]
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
    settings, files = Data(**data), [Path(name)]
    reader = TextReader(Reading(column=settings.column, header=settings.header).decided_for(files))
    documents = b"".join(reader.read(files)).split(b"\xff")[:-1]
    return [document.decode() for document in documents], "\n".join(*reader.remarks(files))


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


NAMES = rows(["ada", "bo", "cy", "dov", "eli"])
SHORT_AND_LONG = rows(["Thanks", *SENTENCES[:5], "Yes", *SENTENCES[5:]])


@pytest.mark.parametrize(
    "content",
    [
        rows(LABELS, SENTENCES),
        rows(range(30), SENTENCES),
        rows(SENTENCES),
        rows(range(9), [row[0] for row in SHORT_AND_LONG]),
        rows([f"A{i}" for i in range(9)], ["", *["x"] * 8], SENTENCES)[:9],
        rows(["NA", *range(29)], SENTENCES),
        rows(range(30), ["text", "photo"] * 15, SENTENCES),
        rows(range(30), ["photo", "photo", "text", *["photo"] * 27], SENTENCES),
        [[SENTENCES[0]]],
        [*enumerate(["Thanks", *SENTENCES], 1)],
    ],
    ids=range(10),
)
@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_a_first_row_that_reads_like_the_others_is_a_record(name, content):
    texts, width = [row[-1] for row in content], len(content[0])
    column = width if width > 2 else None
    documents, said = read(write(name, content), column=column)
    assert documents == texts and "line 1 reads like the others" in said
    assert texts[0] not in said
    assert read(name, header=False, column=width)[0] == texts
    if len(texts) > 1:
        assert read(name, header=True, column=width)[0] == texts[1:]


@pytest.mark.parametrize(
    "content",
    [
        [["Kommentar"], *rows(SENTENCES)],
        [["Name"], *NAMES],
        [["reviewText"], *SHORT_AND_LONG],
        [["raw_blurb"], *SHORT_AND_LONG],
        [["번호", "한줄평"], *enumerate(row[0] for row in SHORT_AND_LONG)],
        [["Timestamp", "What did you think of the course?"], *enumerate(SENTENCES)],
        [["Thema", "Satz"], *rows(LABELS, [row[0] for row in SHORT_AND_LONG])],
        [["", "0"], *enumerate(SENTENCES)],
        [["0", "1"], *enumerate(SENTENCES, 1)],
        [["kind", "text"], ["text", "Hi"], ["photo", "Yo"]],
    ],
    ids=range(10),
)
def test_a_header_needs_no_flag(content):
    assert read(write("a.csv", content))[0] == [row[-1] for row in content[1:]]


@pytest.mark.parametrize(
    "content",
    [NAMES, SHORT_AND_LONG, [*NAMES, ["text"], ["fay"]], rows(["about 1", *range(29)], SENTENCES)],
)
def test_a_first_row_that_may_be_either_is_asked_about(cli, content):
    refusal = cli("prepare", "--text", write("a.csv", content), refused=True).err
    assert "line 1" in refusal and "--header or --no-header" in refusal
    assert read("a.csv", header=False)[0] == [row[-1] for row in content]


def test_no_record_becomes_a_name_in_the_run(cli):
    write("a.csv", enumerate(["Patient Zed was told on Monday.", *SENTENCES]))
    cli("run", "bigram", "--text", "a.csv", "--name", "m", "--offline")
    assert "Zed" not in Path("runs/m/run.json").read_text("utf-8")


@pytest.mark.parametrize("again", ["n,text", '\ufeff"n","text"', "N, Text "])
def test_the_headers_of_joined_files_are_skipped(again):
    write("a.csv", f"n,text\n1,Ada\n{again}\n2,Bo\n{again}\n3,text\n")
    documents, said = read("a.csv")
    assert documents == ["Ada", "Bo", "text"] and "line 3 repeats the header" in said


def test_a_joined_header_is_no_pair_and_no_word_is_taken_for_one(cli, stored):
    write("a.csv", [["good", "bad"], [SENTENCES[0], SENTENCES[0][::-1]]] * 3)
    (result,) = json_lines(cli("score", "bigram", "a.csv", "--pairs", "good,bad", "--json").out)
    assert result["pairs"] == 3
    assert read(write("b.csv", "word\nowl\nword\ncat\n"))[0] == ["owl", "word", "cat"]
    assert read(write("c.csv", [["line"], *rows(SENTENCES)] * 2))[0] == SENTENCES * 2
    write("d.csv", "title,text\nOwl,Ada sees\ntext,title\nBo sees,Cat\n")
    assert "another order" in cli("prepare", "--text", "d.csv", refused=True).err


def test_an_index_without_a_name_stays_so(cli, stored):
    write("a.csv", ",item,text\n0,1,Bo sees\n")
    assert cli("score", "bigram", "a.csv", "--csv").out.startswith(",item,text,")


def test_a_chat_export_has_a_document_for_each_message():
    spans = ["We meet at ", {"type": "bold", "text": "noon"}, "."]
    texts = [spans, *SENTENCES, [{"type": "link", "text": "a.example"}], ""]
    messages = [{"id": i, "from": "Bo", "text": text} for i, text in enumerate(texts)]
    write("a.json", {"name": "Club", "messages": messages})
    assert read("a.json")[0] == ["We meet at noon.", *SENTENCES, "a.example"]
    messages = [{"sender_name": s[::-1], "content": s} for s in SENTENCES] + [{"photos": ["a.jpg"]}]
    write("b.json", {"participants": [{"name": "Bo"}], "messages": messages})
    assert read("b.json")[0] == SENTENCES


TURNS = [
    {"messages": [{"role": "user", "content": ask}, {"content": reply, "role": "assistant"}]}
    for ask, reply in rows(SENTENCES[::2], SENTENCES[1::2])
]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.parquet"])
@pytest.mark.parametrize("column", ["messages", ["messages.role", "messages.content"]])
def test_each_role_stands_beside_its_turn(name, column):
    if name == "a.parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(TURNS), name)
    else:
        write(name, TURNS)
    pairs = rows(SENTENCES[::2], SENTENCES[1::2])
    assert read(name, column=column)[0] == [f"user\n{a}\nassistant\n{b}" for a, b in pairs]


@pytest.mark.parametrize("column", ["messages", ["messages.role", "messages.content"]])
def test_a_turn_may_be_made_of_parts_or_have_no_words(column):
    parts = [{"type": "text", "text": "Look"}, {"type": "image"}, {"type": "text", "text": "here"}]
    turns = [("user", parts), ("assistant", None), ("tool", "An owl")]
    write("a.jsonl", [{"messages": [{"role": r, "content": c} for r, c in turns]}])
    assert read("a.jsonl", column=column)[0] == ["user\nLook\nhere\nassistant\ntool\nAn owl"]


@pytest.mark.parametrize(
    ("name", "content", "column", "texts"),
    [
        ("a.csv", rows(range(30), SENTENCES), (), SENTENCES[1:]),
        ("a.csv", NAMES, (), ["bo", "cy", "dov", "eli"]),
        ("a.csv", "n,text\n1,Ada\nn,text\n", (), ["Ada", "text"]),
        (
            "a.jsonl",
            TURNS[:1],
            ("messages.role", "messages.content"),
            ["\n".join(["user", "assistant", *SENTENCES[:2]])],
        ),
    ],
    ids=range(4),
)
def test_version_2_reads_tables_as_it_did(name, content, column, texts):
    reader = TextReader(Reading("records", column=column, version=2))
    expected = b"".join(text.encode() + b"\xff" for text in texts)
    assert b"".join(reader.read([Path(write(name, content))])) == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", [["", "title"], *rows(SENTENCES, TITLES)]),
        ("a.csv", [["id", "topic"], *rows(TITLES, LABELS)]),
        ("a.jsonl", [{"title": t, "parts": {t: s}} for t, s in rows(TITLES, SENTENCES)]),
        ("a.jsonl", [{"text": t, "body": s * 9} for t, s in rows(TITLES, SENTENCES)]),
        ("a.jsonl", [{"chosen": t["messages"], "rejected": t["messages"][::-1]} for t in TURNS]),
    ],
    ids=range(5),
)
def test_a_column_with_few_of_the_words_is_not_taken_unasked(name, content):
    with pytest.raises(zoo.UserError, match="choose with --column"):
        read(write(name, content))


@pytest.mark.parametrize("key", ["id", "postId", "Date", "created_at"])
def test_an_id_or_a_date_is_no_rival_of_the_text(key):
    assert read(write("a.csv", [[key, "Satz"], *rows(TITLES, SENTENCES)]))[0] == SENTENCES


def test_a_record_without_text_stops_training_but_not_scoring(cli, stored):
    odd = [
        {"text": None},
        {"text": float("nan")},
        {"other": "Bo"},
        {"text": 12},
        {"text": {"a": 1}},
    ]
    write("a.jsonl", [{"text": "Ada"}, *odd, {"text": "Cy"}])
    assert "line 4" in cli("prepare", "--text", "a.jsonl", refused=True).err
    scored = cli("score", "bigram", "a.jsonl", "--json")
    assert [result["text"] for result in json_lines(scored.out)] == ["Ada", *[""] * 5, "Cy"]
    assert "3 record(s) lack text" in scored.err and "line 4, line 5, line 6" in scored.err


def test_a_name_too_long_to_offer_is_offered_by_its_number(cli):
    write("a.csv", rows([s + s for s in SENTENCES], SENTENCES[::-1]))
    assert "--column from 1 (" in cli("prepare", "--text", "a.csv", "--header", refused=True).err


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
        (
            "May\nline\nAda sees the old cat\nBo sees the old dog\n",
            ["Ada sees the old cat", "Bo sees the old dog"],
            "line 2 is the header",
        ),
        ("n,text,note\n1,Ada\n2,Bo,x\n", ["Ada", "Bo"], "line 2 has too few fields"),
        ("May\n1,Ada sees it.\n2,Bo too.\n", ["Ada sees it.", "Bo too."], "2 is the first record"),
        ("n,text\n1,\n2,Ada\n3, \n", ["Ada"], "2 record(s) with no text"),
        ("n,text\n1,Ada\n,\n,\n", ["Ada"], "2 empty row(s) at the end"),
    ],
    ids=range(8),
)
def test_what_is_odd_in_a_table_is_said(content, texts, said):
    documents, choices = read(write("a.csv", content))
    assert said in choices and documents == texts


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
            body = [list(row.values()) for row in table]
            write(f"a.{kind}", [names, *body] if has_header else body)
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

"""Contexts, and rows that are the regions of one sentence."""

import io
from pathlib import Path

import pandas as pd
import pytest

import zoo
from tests.helpers import STORED, json_lines, story

# Each is the sentence as it is written, with a bar where a cell ends. ~ is a cell's own space.
SENTENCES = [
    "The dog|.",
    "The dog ran|, and hid| again|?|!",
    "It costs| .5| or $|5|, or 5|%|; not| -3",
    'He said|,| "|go|"| and| "left|.|"| Then',
    'She said| "go"| twice',
    "He said| “|go|”| and| ‘|stay|’|.",
    "Er sagte| „|geh|“| und| »|bleib|«| dann",
    "It is| (|so|)| and| [|not|]|:| no",
    "The dog|'s| bowl is|n't| the dogs|'| one|, they|’re| sure",
    "A well-|known| one|—|or| a so|-called| one| - or| not",
    "Dijo| ¿|qué|?| y| l'|eau",
    "他说|：|“|你好|。|”|她用|Python|写了|3|行",
    "猫が|「|ネコ|」|と|鳴く",
    "ฉัน|รัก|แมว",
    "고래가| 바다에| 산다|.",
    "The sign| 猫| means cat",
    "Quoi~|?",
    "Quoi|~?",
    "東京~|大阪",
    "One\n|two",
]


def cells_and_whole(marked):
    cells = [cell.strip(" ").replace("~", " ") for cell in marked.split("|")]
    return cells, marked.replace("|", "").replace("~", " ")


def scored_rows(cli, run, rows, *flags):
    pd.DataFrame(rows).to_json("a.jsonl", orient="records", lines=True)
    command = ["score", STORED / run, "a.jsonl", "--item-column", "item", "--json", *flags]
    return json_lines(cli(*command).out)


@pytest.mark.parametrize("marked", SENTENCES)
def test_regions_are_joined_as_a_writer_would(marked, cli):
    cells, whole = cells_and_whole(marked)
    rows = scored_rows(cli, "bigram", {"item": 1, "text": cells}, "--by-token")  # a model of bytes
    expected = zoo.load(STORED / "bigram").score(whole).by_token
    tokens = [token for row in rows for token in row["by_token"]]
    assert [token["token"] for token in tokens] == [token for token, _ in expected]
    assert [token["log_probability"] for token in tokens] == pytest.approx([p for _, p in expected])
    written = marked.replace("~|", "|~").split("|")
    assert [row["bytes"] for row in rows][:-1] == [len(part.encode()) for part in written][:-1]


@pytest.mark.parametrize("name", ["bigram", "rnn", "lstm", "cbow"])
@pytest.mark.parametrize(
    ("context", "text", "whole"),
    [
        ("Bo sees a cat", ", and Cy", "Bo sees a cat, and Cy"),
        ("Bo sees ", "the cat", "Bo sees the cat"),
        ("Bo sees ", " the cat", "Bo sees the cat"),
        ("Bo sees (", "the cat)", "Bo sees (the cat)"),
    ],
)
def test_a_text_after_its_context_scores_as_in_the_whole_sentence(name, context, text, whole):
    model = zoo.load(STORED / name)
    expected = model.score(whole).nats - model.score(context, end=False).nats
    for by_word in (False, True):
        assert model.score(text, context=context, by_word=by_word).nats == pytest.approx(
            expected, 1e-4
        )


def test_a_token_that_spans_two_cells_is_the_later_ones():
    Path("story.txt").write_text(story().replace("고래", "猫在睡觉"), "utf-8")
    settings = {"tokenizer.kind": "bpe", "tokenizer.vocab_size": 400}
    model = zoo.run("bigram", settings, text="story.txt", offline=True)
    *_, last = model.score("Bo sees a 猫在睡觉", end=False).by_token
    assert last[0] == " 猫在睡觉"
    assert model.score("睡觉", context="Bo sees a 猫在", end=False).by_token == [last]


def test_a_vocabulary_of_words_keeps_apart_what_its_text_does():
    model = zoo.load(STORED / "kneser-ney")
    line = model.score(".", context="Bo sees a cat")
    assert (line.by_token, line.lost) == (model.score("Bo sees a cat .").by_token[-2:], 0)
    assert [model.score(text, context="Bo yaks").lost for text in ("cat", "gnu")] == [0, 1]


@pytest.mark.parametrize("name", ["bigram", "lstm", "kneser-ney"])
def test_the_rows_of_an_item_divide_its_sentence_and_keep_their_places(name, cli):
    Path("a.csv").write_text(
        "item,kind,region,words\n1,a,1,Bo sees\n1,b,1,Cy\n1,a,2,the red\n1,b,2,\n"
        "1,a,3,cat\n1,b,3,finds a dog\n2,a,1,Ada\n"
    )
    command = ["score", STORED / name, "a.csv", "--column", "words", "--item-column", "item"]
    found = pd.read_csv(io.StringIO(cli(*command, "--item-column", "kind", "--csv").out))
    assert [*found["line"]] == [*range(1, 8)] and found["tokens"][3] == 0
    model = zoo.load(STORED / name)
    wholes = model.score(["Bo sees the red cat", "Cy finds a dog", "Ada"], by_word=True)
    sums = found.groupby(["item", "kind"]).sum(numeric_only=True)
    for key in ("log_probability", "tokens", "bytes"):
        assert [*sums[key]] == pytest.approx([getattr(whole, key) for whole in wholes], 1e-5)
    assert -found["log_probability"][0] == pytest.approx(model.score("Bo sees", end=False).nats)
    rows = json_lines(cli(*command, "--item-column", "kind", "--json", "--by-word").out)
    words = [word for row in rows[0:5:2] for word in row["by_word"]]
    assert [word["word"] for word in words] == ["Bo", "sees", "the", "red", "cat"]
    assert [word["surprisal"] for word in words] == pytest.approx(
        [word.surprisal for word in wholes[0].by_word], abs=1e-4
    )


def test_regions_that_share_a_word_divide_its_surprisal(cli):
    rows = {"item": 1, "before": "Bo sees", "text": ["a cat", ", and"]}
    first, second = scored_rows(cli, "bigram", rows, "--by-word", "--context-column", "before")
    a, cat, comma, last = (word["surprisal"] for word in first["by_word"] + second["by_word"])
    whole = zoo.load(STORED / "bigram").score("Bo sees a cat, and", by_word=True).by_word
    assert [a, cat + comma, last] == pytest.approx([word.surprisal for word in whole[2:]], 1e-5)
    assert min(cat, comma) > 0


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1,1,Bo\n1,2,sees\n1,1,Cy\n", "record 3: region 1 follows 2"),
        ("1,1,Bo\n,2,sees\n", "record 2: 'item' is empty"),
    ],
)
def test_rows_that_are_not_one_sentence_are_refused(rows, cause, cli):
    Path("a.csv").write_text("item,region,text\n" + rows)
    command = ["score", STORED / "bigram", "a.csv", "--item-column", "item"]
    assert cause in cli(*command, refused=True).err

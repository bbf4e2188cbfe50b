"""Held-out text is new text."""

import contextlib
import json
import random
import textwrap
from collections import Counter
from pathlib import Path

import pytest

from data_prep import cache, corpora
from data_prep.errors import UserError
from data_prep.prepared_text import TextSource, prepare_text
from data_prep.progress import Progress
from data_prep.reading import Reading
from data_prep.splitting import places
from tests.data_prep.known_texts import SOURCES, Language

SCRIPTS = {
    "latin": "bdfgklmnprstvaeiou",
    "cyrillic": "бвгдклмнпрстаеиоу",
    "han": "天地人山水日月火木金土風雨花草",
}


def wrapped(text, width):
    return "\n".join(map(str.strip, textwrap.wrap(text, width)))


class Writer:
    """Made-up words, so that no passage stands twice by chance."""

    def __init__(self, seed, script="latin"):
        self.random = draw = random.Random(seed)
        self.space = "" if script == "han" else " "
        self.words = [
            "".join(draw.choices(SCRIPTS[script], k=draw.randint(3, 8))) for _ in range(3000)
        ]

    def sentence(self, words=10):
        return self.space.join(self.random.choices(self.words, k=words)) + "."

    def passage(self, sentences=6):
        return " ".join(self.sentence() for _ in range(sentences))

    def copy(self, text):
        """Return the text rewrapped, with a line added, in capitals, or with a word changed."""
        middle = len(text) // 2
        return self.random.choice(
            [
                text,
                wrapped(text, self.random.randint(30, 70)),
                f"{self.sentence(3)}\n{text}",
                text.upper().replace(".", "!"),
                text[:middle] + self.sentence(1) + text[middle + 4 :],
            ]
        )


def prepared(text, valid=None, test=None, reading=Reading(), **settings):  # noqa: B008
    """Each split's cleaned text. A list is saved as records, and a string as plain text."""
    paths = {}
    for name, content in {"text": text, "valid": valid, "test": test}.items():
        if isinstance(content, list):
            content = "".join(json.dumps({"text": one}) + "\n" for one in content)
            file = f"{name}.jsonl"
        else:
            file = f"{name}.txt"
        if content:
            Path(file).write_text(content, "utf-8")
            paths[name] = [file]
    found = prepare_text(TextSource(**paths, **settings), reading, Progress())
    sides = {
        split: found.path(split).read_bytes().decode("utf-8", "surrogateescape")
        for split in found.splits
    }
    return found, sides


def documents(side):
    return side.split("\udcff")[:-1]


def windows(text, length=120):
    letters = "".join(filter(str.isalpha, text.lower()))
    return {letters[at : at + length] for at in range(len(letters) - length + 1)}


@pytest.mark.parametrize("seed", range(9))
def test_no_copy_crosses_a_split_whatever_the_order(seed):
    writer = Writer(seed, [*SCRIPTS][seed % 3])
    originals = [writer.passage(writer.random.randint(3, 8)) for _ in range(80)]
    family = {
        text: number
        for number, one in enumerate(originals)
        for text in (one, writer.copy(one), writer.copy(one))
    }
    texts, held = [*family], []
    for _ in range(2):
        writer.random.shuffle(texts)
        found, sides = prepared(texts)
        train, valid = ({family[text] for text in documents(sides[s])} for s in ("train", "valid"))
        assert valid and not train & valid
        assert train | valid == set(range(80))
        kept = sum(len(documents(side)) for side in sides.values())
        assert kept + found.split.left_out_documents == len(texts)
        held.append(valid)
    assert held[0] == held[1]


@pytest.mark.parametrize("seed", range(6))
def test_an_edit_moves_no_old_document(seed):
    writer = Writer(seed)
    first = [writer.sentence(writer.random.randint(1, 12)) for _ in range(400)]
    second = writer.random.sample(first, 330) + [writer.sentence() for _ in range(150)]
    writer.random.shuffle(second)
    before, after = (
        {s: set(documents(t)) for s, t in prepared(texts)[1].items()} for texts in (first, second)
    )
    assert before["valid"] & after["valid"]
    assert not before["train"] & after["valid"] and not before["valid"] & after["train"]
    assert 20 < len(before["valid"]) < 60


def test_a_documents_side_is_the_same_in_every_release():
    _, sides = prepared([f"item {number}" for number in range(40)])
    assert documents(sides["valid"]) == ["item 1", "item 10", "item 20", "item 24", "item 29"]


def test_the_share_of_a_large_text_changes_only_when_it_doubles():
    shares = [places.steady_fraction(size * 10**6) for size in (1, 10, 11, 19, 21, 100)]
    assert shares == [0.1, 0.1, 0.05, 0.05, 0.025, 0.00625]


def test_what_repeats_stays_in_training_as_often_as_it_came():
    writer = Writer(0)
    names = writer.random.choices(writer.words, [1 / rank for rank in range(1, 3001)], k=6000)
    found, sides = prepared("\n".join(names))
    train, valid = documents(sides["train"]), documents(sides["valid"])
    assert found.reading.documents == "lines" and "Read as a list" in found.choices[-1]
    assert len(valid) > 50 and {names.count(name) for name in valid} == {1}
    assert Counter(train) + Counter(valid) == Counter(names)


def test_common_records_of_a_given_text_stay_and_are_owned_up_to_but_a_licence_is_not():
    common, *others = (Writer(0).words[at] * 3 for at in range(40))
    found, sides = prepared([common] * 20 + others[1:], valid=[common, others[0]])
    assert documents(sides["train"]).count(common) == 20
    assert found.split.copied["valid"] == (len(common) + 1) / len(f"{common} {others[0]} ")
    files = source_files()
    found, _ = prepared("\n\n".join(files[:130]), valid="\n\n".join(files[130:]), repeats="keep")
    assert found.split.copied["valid"] == 0


@pytest.mark.parametrize("length", [0, 1, 40])
def test_chats_under_one_prompt_are_whole_beside_given_validation_text(length):
    writer = Writer(0)
    prompt, answer = writer.passage(length), writer.passage(1)
    chats = [f"{prompt}\n{writer.sentence()}\n{answer}".strip() for _ in range(120)]
    found, sides = prepared(chats[:100], valid=chats[97:])
    assert documents(sides["train"]) == chats[:97]
    assert found.split.left_out_documents == 3 and not found.split.copied["valid"]


@pytest.mark.parametrize(
    "prefix",
    ["RT @{name}: ", "@{name} ", "[{number}] {name}: ", "{number}. ", "{name}："],
)
def test_a_short_post_is_on_one_side_under_any_prefix(prefix):
    writer = Writer(1)
    posts = [writer.sentence(2) for _ in range(300)]
    post_of = {
        prefix.format(name=writer.words[n] + writer.words[-n], number=n * 7919) + post: post
        for n, post in enumerate(posts * 2)
    }
    _, sides = prepared([*post_of])
    train, valid = ([post_of[text] for text in documents(sides[s])] for s in ("train", "valid"))
    assert len(valid) == len(set(valid)) > 5 and not {*train} & {*valid}
    assert Counter(train) == Counter(post for post in posts * 2 if post not in valid)


@pytest.mark.parametrize("form", ["auto", "lines", "files"])
@pytest.mark.parametrize("count", [2, 3, 5, 9])
def test_no_line_is_cut_in_two(form, count):
    writer = Writer(count)
    lines = [writer.sentence(4) for _ in range(count)]
    for repeats in ("drop", "keep"):
        _, sides = prepared("\n".join(lines), reading=Reading(documents=form), repeats=repeats)
        found = [sides[s].replace("\udcff", "\n").splitlines() for s in ("train", "valid")]
        assert all(found) and sorted(found[0] + found[1]) == sorted(lines)


def test_a_text_on_one_line_is_cut_between_words_unless_it_is_too_short():
    text = Writer(0).passage(60)
    _, sides = prepared(text)
    assert sides["train"].endswith(" ") and sides["train"] + sides["valid"] == text + "\n"
    for short in ("a", "One short line."):
        with pytest.raises(UserError, match="too short to split"):
            prepared(short)


@pytest.mark.parametrize("seed", range(4))
def test_any_scrap_of_text_is_split_or_refused_in_a_sentence(seed):
    draw, split = random.Random(seed), 0
    scraps = ["a", "b c", "\n", "\n\n", ".", "한", "@x ", "7", ":", "<|endoftext|>", "é" * 40]
    for _ in range(25):
        text, valid = ("".join(draw.choices(scraps, k=draw.randint(1, 40))) for _ in range(2))
        form = draw.choice(["auto", "stream", "lines", "files"])
        reading = Reading(documents=form, exact=draw.random() < 0.3)
        repeats, valid = draw.choice(["drop", "keep"]), draw.choice([valid, None])
        with contextlib.suppress(UserError):
            _, sides = prepared(text, valid, reading=reading, repeats=repeats)
            assert all(sides.values())
            "".join(sides.values()).replace("\udcff", "").encode()  # no character was cut
            split += 1
    assert split > 15


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_second_edition_in_one_stream_is_left_out_where_it_copies_the_tail(script):
    writer = Writer(1, script)
    paragraphs = [writer.passage() for _ in range(50)]
    revised = (wrapped(p[:150] + "x" + p[151:], 44) for p in paragraphs)
    text = "\n\n".join([*(wrapped(p, 70) for p in paragraphs), *revised])
    found, sides = prepared(text)
    assert text.endswith(sides["valid"].rstrip())
    assert not windows(sides["train"], 40) & windows(sides["valid"], 40)
    assert found.split.left_out_bytes == pytest.approx(found.splits["valid"].bytes, rel=0.1)
    sides["train"].encode()  # no character was cut


def test_a_long_record_that_quotes_the_validation_text_stays_and_is_owned_up_to():
    writer = Writer(2)
    quote, other = writer.passage(5), writer.passage(5)
    long = f"{writer.passage(300)} {quote} {writer.passage()}"
    found, sides = prepared([long, writer.passage()], valid=[quote, other])
    assert documents(sides["train"])[0] == long
    assert found.split.copied["valid"] == pytest.approx(len(quote) / len(quote + other), rel=0.05)


def test_a_document_longer_than_a_block_has_one_side():
    writer = Writer(3)
    long = writer.passage(20_000)
    found, sides = prepared(
        [writer.passage(3000), long, writer.passage()], valid=[textwrap.fill(long)]
    )
    assert len(documents(sides["train"])) == 2 and found.split.left_out_bytes == len(long) + 1


def test_a_large_text_is_searched_by_some_of_its_windows(monkeypatch):
    monkeypatch.setattr("data_prep.splitting.copies._BYTES_A_STEP", 100)
    writer = Writer(4)
    texts = [writer.passage(6) for _ in range(100)]
    edited = [text.replace(".", " and", 1)[9:] for text in texts[:20]]
    assert documents(prepared(texts, valid=edited)[1]["train"]) == texts[20:]


def test_a_text_that_stands_many_times_is_held_out_by_place_and_says_so():
    text = (textwrap.fill(Writer(5).passage(150)) + "\n") * 30
    found, sides = prepared(text)
    assert sides["train"] + sides["valid"] == text and found.split.copied["valid"] > 0.95
    assert "held out by its place" in found.choices[-1]


def test_given_held_out_text_stays_whole_and_its_lines_leave_training():
    writer = Writer(6)
    lines = [writer.sentence(writer.random.randint(4, 12)) + "\n" for _ in range(300)]
    valid, test = "".join(lines[5:300:40]), "".join(writer.random.sample(lines[:100], 20))
    _, sides = prepared("".join(lines), valid, test)
    assert (sides["valid"], sides["test"]) == (valid, test)
    assert sides["train"] == "".join(line for line in lines if line not in valid + test)


def test_validation_text_that_we_take_holds_no_copy_of_the_test_text():
    writer = Writer(7)
    texts = [writer.passage(2) for _ in range(200)]
    _, sides = prepared(texts, test=texts[:100])
    assert set(documents(sides["train"]) + documents(sides["valid"])) == set(texts[100:])


@pytest.mark.parametrize("text", ["\n".join(Writer(8).words[:90]), Writer(8).passage(40)])
def test_a_text_that_is_its_own_validation_text_is_refused(text):
    with pytest.raises(UserError, match="nothing to train on but copies.*data.repeats=keep"):
        prepared(text, text)
    found, sides = prepared(text, text, repeats="keep")
    assert sides["train"] == sides["valid"] and found.split.copied["valid"] > 0.95


def log(lines):
    draw = random.Random(0)
    agents = [f"Reader/{n}.0 ({Writer(n).sentence(22)})" for n in range(25)]
    pages = [f"/{word}.html" for word in Writer(0).words[:40]]
    return "".join(
        f"10.0.{draw.randint(0, 9)}.{draw.randint(0, 99)} "
        f"[03/May/2020:{n // 3600:02}:{n // 60 % 60:02}:{n % 60:02}] "
        f'"GET {draw.choice(pages)}" 200 {draw.randint(100, 9999)} "{draw.choice(agents)}"\n'
        for n in range(lines)
    )


def source_files():
    writer = Writer(9)
    licence = "".join(f"# {writer.sentence()}\n" for _ in range(10))
    body = "import os\n\n\ndef {0}(self, other):\n    if not isinstance(other, self.__class__):\n"
    body += "        return NotImplemented\n    return self.{1} == other.{2}"
    return [licence + body.format(*writer.random.sample(writer.words, 3)) for _ in range(150)]


@pytest.mark.parametrize(
    ("text", "form"),
    [
        (log(400), "auto"),
        (log(400), "lines"),
        (log(6000), "auto"),
        (source_files(), "auto"),
        ("\n\n".join(source_files()), "auto"),
        (
            "".join(f"{Writer(n % 7 + 10).passage(n)[-200:]}\n\n“Yes.”\n\n" for n in range(4, 90)),
            "auto",
        ),
        ([f"{n:b}".replace("0", ".").replace("1", "-") for n in range(300)], "auto"),
    ],
    ids=["log", "log by line", "long log", "files", "joined files", "dialogue", "morse"],
)
def test_text_that_only_resembles_itself_keeps_its_training_text(text, form):
    found, _ = prepared(text, reading=Reading(documents=form))
    assert (
        found.split.left_out_bytes == 0
        and found.splits["valid"].bytes < found.splits["train"].bytes / 5
    )
    assert (found.reading.documents == "lines") == (form == "lines")


@pytest.mark.parametrize(
    ("text", "is_a_list"),
    [
        ("\n".join(Writer(0).words[:50]), True),
        ("\n".join(sorted(Writer(n).sentence(12) for n in range(30))), True),
        ("\n".join(Writer(n).sentence(12) for n in range(30)), False),
        (textwrap.fill(Writer(0).passage(40), 38), False),
        (textwrap.fill(Writer(0, "han").passage(40), 35), False),
        ("\n\n".join("\n".join(Writer(n).sentence(3) for _ in range(4)) for n in range(9)), False),
        ("".join(f"12:{n:02}:07 worker {n} is up\n" for n in range(60)), False),
    ],
    ids=["names", "sorted", "sentences", "narrow", "chinese", "stanzas", "short log"],
)
def test_only_a_list_is_read_as_one(text, is_a_list):
    assert (prepared(text)[0].reading.documents == "lines") == is_a_list
    assert prepared(text, reading=Reading(documents="stream"))[0].reading.documents == "stream"


def test_a_named_corpus_is_never_touched_but_a_copied_validation_text_is_measured():
    whole = prepare_text(TextSource(), Reading(), Progress())
    Path("part.txt").write_bytes(whole.path("train").read_bytes()[:5000])
    given = prepare_text(TextSource(valid=["part.txt"]), Reading(), Progress())
    assert given.splits["train"].bytes == sum(split.bytes for split in whole.splits.values())
    assert given.split.copied["valid"] > 0.95 and not whole.split.copied


def test_the_earlier_rules_split_by_place_and_keep_copies():
    names = Writer(0).words[:20] * 2
    found, sides = prepared(names, reading=Reading(version=2))
    held = [name for n, name in enumerate(names, 1) if n * (5**0.5 - 1) / 2 % 1 <= 0.1]
    assert documents(sides["valid"]) == held and len(documents(sides["train"])) == 40 - len(held)
    assert prepared("\n".join(names), reading=Reading(version=2))[0].reading.documents == "stream"


def test_a_benchmark_that_is_given_as_text_is_named(monkeypatch):
    known = corpora.Corpus("", "stream", {"train": cache.file_digest(Path("story.txt"))})
    assert not prepared(Path("story.txt").read_text("utf-8"))[0].choices
    monkeypatch.setitem(corpora.CORPORA, "story", known)
    assert "data.corpus=story" in prepared(Path("story.txt").read_text("utf-8"))[0].choices[0]


# What the release with version 3 of the rules gave.
@pytest.mark.parametrize(
    ("name", "repeats", "digests"),
    [
        ("chats under a line", "drop", ["8ec92d26", "b8628cb8"]),
        ("queries", "drop", ["88b55ee5", "d37540fb"]),
        ("editions in a stream", "drop", ["dd88b506", "c68829e6"]),
        ("source files", "drop", ["e3907605", "6baaccfa"]),
        ("twice", "keep", ["2aa4fb0f", "eff3aa2c"]),
        ("prose", "keep", ["63b354f8", "35fbf767"]),
    ],
)
def test_a_run_of_version_3_finds_its_split_again(name, repeats, digests):
    source, between = SOURCES[name]
    texts = [record.text for record in source(Language("latin"), random.Random(0), 120)]
    text = between.join(texts) if between else texts
    found, _ = prepared(text, reading=Reading(version=3), repeats=repeats)
    assert [found.digests[side][:8] for side in ("train", "valid")] == digests

import random
from pathlib import Path

import pytest
import sentencepiece

import zoo
from data_prep.errors import UserError
from data_prep.prepared_text import TextSource, prepare_text
from data_prep.progress import Progress
from data_prep.reading import Reading
from data_prep.segments import sample
from data_prep.tokenizers import StreamDecoder
from data_prep.tokens import prepare_tokens
from tests.helpers import story

LOSSLESS = ["bpe", "unigram", "char", "byte"]


def tokens(kind, text=None, size=None, existing=None, **source):
    Path("text.txt").write_text(text or story(), "utf-8")
    cleaned = prepare_text(TextSource(text=["text.txt"], **source), Reading(), Progress())
    return prepare_tokens(cleaned, kind, size, existing, Progress())


@pytest.mark.parametrize("kind", LOSSLESS)
def test_any_text_round_trips(kind):
    tokenizer, draw = tokens(kind).tokenizer, random.Random(0)
    awkward = [
        *" \t\n\r\0\u2581\u00a0\ufeff\u2047é고",
        "e\u0301",
        "<unk>",
        "</s>",
        "<0x41>",
        " the",
    ]
    for _ in range(400):
        anything = [chr(draw.choice([draw.randrange(0xD800), draw.randrange(0xE000, 0x110000)]))]
        text = "".join(draw.choices(awkward + anything * 5, k=draw.randrange(20)))
        assert tokenizer.decode(tokenizer.encode(text)) == text


@pytest.mark.parametrize("kind", LOSSLESS)
def test_a_text_on_one_line_is_spelled_whole(kind):
    prepared = tokens(kind, story(400).replace("\n", " "))
    stream = prepared.streams["train"]
    spelled = b"".join(prepared.tokenizer.spellings[i] for i in stream.ids[1:])
    assert spelled == prepared.text.path("train").read_bytes() and len(spelled) == stream.bytes


def test_streamed_text_never_breaks_a_character():
    tokenizer = tokens("byte").tokenizer
    decoder = StreamDecoder(tokenizer)
    assert [decoder.push(i) for i in tokenizer.encode("a고")] == ["a", "", "", "고"]


def test_the_default_size_adapts_to_a_large_alphabet():
    draw = random.Random(0)
    text = "\n".join(
        "".join(chr(0x4E00 + draw.randrange(3000)) for _ in range(40)) for _ in range(900)
    )
    assert tokens("bpe", text).tokenizer.vocab_size > 3259
    for kind in ("bpe", "char"):
        with pytest.raises(UserError, match="alphabet.*at least 3"):
            tokens(kind, text, size=1000)


def test_a_vocabulary_above_65535():
    text = "\n".join(" ".join(f"w{i + j}" for j in range(10)) for i in range(0, 70_000, 10))
    prepared = tokens("word", text, size=80_000, valid=["story.txt"])
    assert prepared.tokenizer.decode(prepared.streams["train"].ids[1:].tolist()) == text + "\n"
    assert prepared.streams["train"].ids.max() > 65_535


def test_words_outside_the_vocabulary_are_counted_and_never_top_a_leaderboard():
    Path("valid.txt").write_text("Ada sees the zebra\n")
    overrides = {"tokenizer.kind": "word", "data.valid": "valid.txt"}
    metrics = zoo.run("bigram", overrides, text="story.txt", offline=True).metrics
    assert metrics["valid/unknown_rate"] == 1 / 5
    assert "valid/bpb" not in metrics and "valid/bpb_lossy" in metrics


def test_words_split_on_ascii_space_alone():
    assert len(tokens("word").tokenizer.encode("a\u00a0b c")) == 2


def test_an_existing_sentencepiece_file():
    sentencepiece.SentencePieceTrainer.train(
        input="story.txt", model_prefix="own", vocab_size=36, minloglevel=3
    )
    tokenizer = tokens("bpe", existing=Path("own.model")).tokenizer
    theirs = sentencepiece.SentencePieceProcessor(model_file="own.model")
    assert tokenizer.encode("Ada sees the owl") == theirs.encode("Ada sees the owl")


def test_the_sample_is_bounded_and_from_the_whole_text():
    Path("long.txt").write_text("".join(f"line {i}\n" for i in range(200_000)))
    segments = list(sample(Path("long.txt"), 50_000))
    assert sum(map(len, segments)) <= 50_000
    assert {b"line 0", b"line 199999"} <= set(segments)

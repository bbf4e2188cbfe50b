"""On text whose source is known, the split costs the model nothing and does not flatter it."""

import json
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from data_prep.prepared_text import TextSource, prepare_text
from data_prep.progress import Progress
from data_prep.reading import Reading, TextReader
from data_prep.tokens import encode_stream, prepare_tokens
from tests.data_prep.known_texts import LETTERS, SOURCES, Language
from zoo import NGram
from zoo.evaluation.scorer import token_nats

QUICK = ["chats under a paragraph", "queries", "reposts", "six lines", "editions in a stream"]


@pytest.fixture(autouse=True)
def _fixed_discounts(monkeypatch):
    """Estimated from a text of repeats, they jump by luck between any two of its splits."""
    discounts = np.array([0, 0.75, 1.25, 1.75])
    monkeypatch.setattr("zoo.families.ngram.discounting._discounts", lambda counts: discounts)


def saved(name, records, between):
    if between is None:
        path, lines = Path(f"{name}.jsonl"), [json.dumps({"text": one.text}) for one in records]
    else:
        path, lines = Path(f"{name}.txt"), [one.text for one in records]
    path.write_text((between or "\n").join(lines) + "\n", "utf-8")
    return path


class Model:
    """Kneser-Ney on characters, with enough context to learn a line by heart."""

    def __init__(self, path, repeats):
        source = TextSource(text=[str(path)], repeats=repeats)
        self.text = prepare_text(source, Reading(), Progress())
        self.prepared = prepare_tokens(self.text, "char", None, None, Progress())
        settings, vocab_size = NGram(order=6), self.prepared.tokenizer.vocab_size
        arrays = settings.count(self.prepared, Progress())[0]
        self.predictor = settings.load_predictor(arrays, vocab_size, self.prepared.boundary_id)

    def score(self, path=None):
        """Nats a byte of a file or of the validation text, and their standard error."""
        stream = self.prepared.streams["valid"]
        if path:
            chunks = TextReader(self.text.reading).read([path])
            stream = encode_stream(chunks, self.prepared.tokenizer, self.text.reading)
        parts = [part.sum() for part in np.array_split(token_nats(self.predictor, stream.ids), 10)]
        return sum(parts) / stream.bytes, np.std(parts, ddof=1) * 10**0.5 / stream.bytes


def measured(name, script, count, seed=0):
    source, between = SOURCES[name]
    language = Language(script)
    records = source(language, random.Random(seed), count)
    fresh = source(language, random.Random(-1 - seed), min(count, 300))
    path, said = saved("mine", records, between), {one.says for one in records}
    ours, kept = Model(path, "drop"), Model(path, "keep")
    on_fresh = [model.score(saved("fresh", fresh, between))[0] for model in (ours, kept)]
    # Where nothing is new, the repeats are the text.
    new = [one for one in fresh if one.says not in said]
    on_new = ours.score(saved("new", new or fresh, between))
    return ours, path, bool(new), on_fresh, on_new


@pytest.mark.parametrize(
    ("name", "script", "count"),
    [
        pytest.param(name, script, count, marks=() if is_quick else pytest.mark.long)
        for name in SOURCES
        for script in LETTERS
        for count in ((100,) if name == "chats under a page" else (300, 1200))
        for is_quick in [name in QUICK and count == 300]
    ],
)
def test_the_model_is_as_good_and_its_score_is_that_of_new_text(name, script, count):
    ours, path, has_new, (fresh, fresh_if_kept), (new, new_error) = measured(name, script, count)
    valid, error = ours.score()
    assert fresh <= 1.03 * fresh_if_kept
    assert abs(valid - new) <= max(0.1 * new, 3 * np.hypot(error, new_error))
    assert ours.text.split.is_all_repeats == (not has_new)

    mark = b"\n" if ours.text.reading.documents == "stream" else b"\xff"
    whole = Counter(b"".join(TextReader(ours.text.reading).read([path])).split(mark)[:-1])
    sides = [ours.text.path(side).read_bytes() for side in ("train", "valid")]
    assert all(side.endswith(mark) for side in sides)
    assert Counter(b"".join(sides).split(mark)[:-1]) <= whole

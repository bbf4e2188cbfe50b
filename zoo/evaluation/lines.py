"""Scoring many short texts, each on its own: from a boundary, up to and including its end."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np

from data_prep.errors import UserError
from data_prep.files.cleaning import END_BYTE
from data_prep.tokens import Stream
from zoo.contract import Measure, Predictor
from zoo.evaluation.regions import Sentence
from zoo.evaluation.scorer import Score
from zoo.evaluation.words import WordScore, WordScorer, WorstWords
from zoo.text_model import TextModel, checked

_ROWS = 32  # short lines that are scored side by side
_LEAST_TOKENS_PER_CALL = Predictor.tokens_per_call // 4  # a quarter, to pad less
_LONG_LINE = 512  # tokens, past which a line is scored in a row of its own
# So much is held at once, to be sorted by length.
_MOST_LINES = 4096
_MOST_CHARACTERS = 1 << 20


@dataclass(frozen=True, kw_only=True)
class LineScore(Score):
    """The score of one text on its own, with whatever detail was asked for."""

    text: str
    log_probability: float = field(init=False)
    by_token: list[tuple[str, float]]  # each token and its log-probability
    by_word: list[WordScore] = field(default_factory=list)
    worst_word: str = ""  # the one whose tokens cost most
    worst_word_bits: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "log_probability", -self.nats)

    def worst(self) -> dict[str, object]:
        """The output's two columns for the worst word. Both are None if the text has no word."""
        if not self.worst_word:
            return {"worst_word": None, "worst_word_bits": None}
        return {"worst_word": self.worst_word, "worst_word_bits": self.worst_word_bits}

    def totals(self) -> dict[str, float]:
        return {"log_probability": self.log_probability, "tokens": self.tokens, "bytes": self.bytes}


def score_lines(
    model: TextModel,
    lines: Iterable[str],
    by_token: bool = True,
    *,
    by_word: bool = False,
    contexts: Iterable[str] | None = None,
    end: bool = True,
) -> Iterator[LineScore]:
    """Yields each line's score, in the order given. Its context is read first, and not scored."""
    sentences = ([line] for line in lines) if contexts is None else _with_contexts(lines, contexts)
    scored = score_regions(model, sentences, by_token, by_word=by_word, end=end)
    return (regions[-1] for regions in scored)


def score_regions(
    model: TextModel,
    sentences: Iterable[Sequence[str]],
    by_token: bool = True,
    *,
    by_word: bool = False,
    end: bool = True,
    worst_word: bool = True,
    ends_at_a_pause: bool = False,
) -> Iterator[list[LineScore]]:
    """Yields, for each sentence, a score for each of its regions: the parts that it came in.

    A sentence is scored whole, and its regions divide that score. Its end counts in the last one.
    The lists by token and by word are empty unless asked for, as they are many times the text.
    If someone waits for the answer, no time goes on padding, which may change a score's rounding.
    """
    predictor = model.predictor
    label = cache(model.tokenizer.label)
    word_scorer = WordScorer.of(model) if by_word else None
    worst_words = WorstWords(model)
    tokenize = word_scorer.stream if word_scorer else model.stream
    is_padded = predictor.needs_a_framework or not ends_at_a_pause

    def score_each_region(
        sentence: Sentence, stream: Stream, figures: np.ndarray
    ) -> list[LineScore]:
        ids = stream.ids[1:]
        edges = sentence.region_starts(ids, lambda text: tokenize(text).ids[1:])
        if end:
            edges.append((stream.bytes, stream.tokens))
        else:  # the end is one byte and one token
            edges.append((stream.bytes - 1, stream.tokens - 1))
        words_by_region = None
        if word_scorer:
            words_by_region = word_scorer.scores(sentence.encoded, figures, sentence.regions, edges)
        scores = []
        for at, ((first_byte, first), (last_byte, last)) in enumerate(pairwise(edges)):
            text = sentence.texts[at]
            own_ids = ids[first:last]
            nats = figures[first:last, 0]
            lost = stream.lost
            if lost and len(sentence.regions) > 1:
                lost = tokenize(sentence.encoded[first_byte:last_byte]).lost
            token_scores = []
            if by_token:
                costs = zip(own_ids.tolist(), nats.tolist(), strict=True)
                token_scores = [(label(token), -cost) for token, cost in costs]
            word, bits = worst_words.of(text, own_ids, nats) if worst_word else ("", 0)
            score = LineScore(
                nats=float(nats.sum()),
                tokens=last - first,
                bytes=last_byte - first_byte,
                lost=lost,
                folded=model.tokenizer.folds,
                text=text,
                by_token=token_scores,
                by_word=words_by_region[at] if words_by_region else [],
                worst_word=word,
                worst_word_bits=bits,
            )
            scores.append(score)
        return scores

    for group in _groups(model, sentences):
        texts = [sentence.encoded for sentence in group]
        if word_scorer:
            streams = [word_scorer.stream(text) for text in texts]
            measure = word_scorer.measure
        else:
            streams = _tokenize_together(model, texts)
            measure = Measure(predictor.nats, predictor.tokens_per_call)
        measured = _measure_lines(predictor, measure, [one.ids for one in streams], is_padded)
        for sentence, stream, figures in zip(group, streams, measured, strict=True):
            yield score_each_region(sentence, stream, figures)


def _with_contexts(lines: Iterable[str], contexts: Iterable[str]) -> Iterator[list[str]]:
    """Yields each line as a sentence, whose first region is its context if it has one."""
    missing: Any = object()
    for context, line in zip_longest(contexts, lines, fillvalue=missing):
        if line is missing or context is missing:
            raise UserError("the texts and their contexts differ in number: give one for each")
        yield [context, line] if checked(context) else [line]


def _groups(model: TextModel, sentences: Iterable[Sequence[str]]) -> Iterator[list[Sentence]]:
    group = []
    characters = 0
    for regions in sentences:
        group.append(Sentence(model, list(map(checked, regions))))
        characters += sum(map(len, regions))
        if len(group) == _MOST_LINES or characters >= _MOST_CHARACTERS:
            yield group
            group = []
            characters = 0
    yield group


def _tokenize_together(model: TextModel, blocks: list[bytes]) -> list[Stream]:
    """Tokenizes the texts as one, which is several times faster, and cuts it at their ends."""
    whole = model.stream(b"".join(blocks))
    if len(blocks) == 1:
        return [whole]
    ends = np.flatnonzero(np.isin(whole.ids, [model.tokenizer.newline_id, model.tokenizer.end_id]))
    ends_before = np.cumsum([0, *(block.count(b"\n") + block.count(END_BYTE) for block in blocks)])
    # Only a line alone tells which one lost a word, or spelled out <eos>.
    if whole.lost or len(ends) != ends_before[-1] + 1:
        return list(map(model.stream, blocks))
    spans = zip(pairwise(ends[ends_before].tolist()), blocks, strict=True)
    return [Stream(whole.ids[start : end + 1], len(block), 0) for (start, end), block in spans]


def _measure_lines(
    predictor: Predictor, measure: Measure, lines: list[np.ndarray], is_padded: bool
) -> list[np.ndarray]:
    """Returns an array [tokens, figures] for each line. Lines of like length share a batch."""
    by_length = sorted(range(len(lines)), key=lambda i: len(lines[i]))
    short = [i for i in by_length if len(lines[i]) <= _LONG_LINE]
    long = by_length[len(short) :]
    # A batch is the indices of its lines, and the number of rows that it may be padded to.
    batches = [(short[first : first + _ROWS], _ROWS) for first in range(0, len(short), _ROWS)]
    batches += [([i], 1) for i in long]
    found: dict[int, np.ndarray] = {}
    for chosen, rows in batches:
        some = [lines[i] for i in chosen]
        results = _measure_batch(predictor, measure, some, rows if is_padded else None)
        found.update(zip(chosen, results, strict=True))
    return [found[index] for index in range(len(lines))]


def _measure_batch(
    predictor: Predictor, measure: Measure, lines: list[np.ndarray], padded_rows: int | None
) -> list[np.ndarray]:
    """Reads the lines side by side, a row each, one window of tokens at a time."""
    longest = max(map(len, lines)) - 1
    rows = padded_rows or len(lines)
    # A compiled model gets one shape whatever the neighbours are, so that they cannot change even
    # a score's rounding. One that takes more tokens at once gets no more than the lines hold.
    tokens_per_call = min(measure.tokens_per_call // 16, longest * rows)
    window = max(tokens_per_call, _LEAST_TOKENS_PER_CALL) // rows
    if not padded_rows:
        window = min(window, longest)
    ids = np.zeros((rows, longest + window), np.int32)
    for row, line in enumerate(lines):
        ids[row, : len(line)] = line
    state = predictor.initial_state(rows)
    figures = np.empty(0)
    for start in range(0, longest, window):
        tokens = ids[:, start : start + window]
        targets = ids[:, start + 1 : start + 1 + window]
        part, state = measure.of(tokens, targets, state)
        part = part.reshape(rows, window, -1)
        if start == 0:  # only now is the number of figures for a token known
            figures = np.empty((*ids.shape, part.shape[2]))
        figures[:, start : start + window] = part
    return [figures[row, : len(line) - 1] for row, line in enumerate(lines)]

"""Token healing: a prompt may end anywhere, even in the middle of a token.

"Captain " ends in a lone space, which the model has hardly seen, since it knows " Marlowe" as one
token. So the end of a prompt is also taken back, and the next token must then begin with it.
"""

import re
from dataclasses import dataclass

import numpy as np

from zoo.inference.spellings import Spellings
from zoo.text_model import TextModel


@dataclass(frozen=True)
class Cut:
    """One way in which the tokens of a longer text could cover the prompt."""

    ids: list[int]  # what the model reads
    taken_back: str  # the rest of the prompt
    allowed: np.ndarray  # the tokens that begin with that rest, and add to it


def cuts_of(model: TextModel, prompt: str) -> list[Cut]:
    """The ways to cut the prompt into tokens to read and an end to take back, if any."""
    tokenizer = model.tokenizer
    text = model.normalized(prompt)
    whole = Cut(model.prompt_ids(text), "", np.arange(tokenizer.vocab_size))
    last_document = text.rpartition(model.reading.separator or "\n")[2]
    line = last_document.rpartition("\n")[2]
    if tokenizer.kind == "word":
        return [_cut_of_words(model, whole, line)]
    # Some tokenizers put a space before a line, and may drop one from its end.
    cuts = []
    longest_token = max(map(len, tokenizer.spellings))
    for length in range(1, min(len(line), longest_token) + 1):
        kept, rest = text[:-length], line[-length:]
        if tokenizer.adds_leading_space and length == len(line):
            rest = f" {rest}"
        allowed = _completions(model, rest)
        if len(allowed) and not (tokenizer.adds_leading_space and kept.endswith(" ")):
            cuts.append(Cut(model.prompt_ids(kept), rest, allowed))
    if cuts and tokenizer.adds_leading_space and line.endswith(" "):
        return cuts
    return [whole, *cuts]


def _cut_of_words(model: TextModel, whole: Cut, line: str) -> Cut:
    """A known last word stands as it is, and an unknown one may be the start of a known one."""
    word = re.split(r"\s", line, flags=re.ASCII)[-1]
    if not word or whole.ids[-1] != model.tokenizer.unknown_id:
        return whole
    taken_back = f" {model.tokenizer.folded(word)}"
    allowed = _completions(model, taken_back)
    return Cut(whole.ids[:-1], taken_back, allowed) if len(allowed) else whole


def _completions(model: TextModel, text: str) -> np.ndarray:
    """The tokens that begin with `text` and add to it, by id."""
    start = text.encode()
    spellings = model.tokenizer.spellings
    ids = Spellings.of(model).beginning_with(start).tolist()
    return np.array(sorted(token for token in ids if spellings[token] != start), np.int64)

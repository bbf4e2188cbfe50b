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
    tokenizer, text = model.tokenizer, model.normalized(prompt)
    whole = Cut(model.prompt_ids(text), "", np.arange(tokenizer.vocab_size))
    line = text.rpartition(model.reading.separator or "\n")[2].rpartition("\n")[2]
    if tokenizer.kind == "word":
        # A known word stands as it is, and an unknown one may be the start of a known one.
        is_unknown = whole.ids[-1] == tokenizer.unknown_id
        word = re.split(r"\s", line, flags=re.ASCII)[-1] if is_unknown else ""
        allowed = _completions(model, f" {tokenizer.folded(word)}") if word else np.array([])
        return [
            Cut(whole.ids[:-1], f" {tokenizer.folded(word)}", allowed) if len(allowed) else whole
        ]
    # A spaced tokenizer puts a space before a line, and may drop one from its end.
    cuts = []
    for length in range(1, min(len(line), max(map(len, tokenizer.spellings))) + 1):
        kept, rest = text[:-length], line[-length:]
        rest = f" {rest}" if tokenizer.spaced and length == len(line) else rest
        allowed = _completions(model, rest)
        if len(allowed) and not (tokenizer.spaced and kept.endswith(" ")):
            cuts.append(Cut(model.prompt_ids(kept), rest, allowed))
    return cuts if cuts and tokenizer.spaced and line.endswith(" ") else [whole, *cuts]


def _completions(model: TextModel, text: str) -> np.ndarray:
    """The tokens that begin with `text` and add to it, by id."""
    start, spellings = text.encode(), model.tokenizer.spellings
    ids = Spellings.of(model).beginning_with(start).tolist()
    return np.array(sorted(token for token in ids if spellings[token] != start), np.int64)

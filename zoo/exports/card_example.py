"""The code on an export's card, which scores and continues a text, and what it must print."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_prep.tokenizers import Tokenizer
from data_prep.tokenizers.pieces import PieceTokenizer
from data_prep.tokenizers.words import WORD_OR_MARK, WordTokenizer
from zoo.contract import Predictor, log_softmax
from zoo.store.model_source import ModelSource

SENTENCE = "It is the end ."  # the example scores this
PROMPT = "It is"  # and continues this
GENERATED_TOKENS = 12  # by so many tokens
_HEAD = """import json
import unicodedata

import numpy as np
{imports}
boundary = json.load(open("export.json"))["boundary_id"]
spellings = [bytes.fromhex(line) for line in open("spellings.txt")]  # by id
"""
_PIECES = """encode = sentencepiece.SentencePieceProcessor(model_file="tokenizer.model").encode
"""
_WORDS = """known = {{spelling.decode()[1:]: i for i, spelling in enumerate(spellings)}}


def encode(line):
    return [known.get(word, known["<unk>"]) for word in re.findall({pattern!r}, {line})]
"""
_CHARACTERS = """known = {s: [i] for i, s in enumerate(spellings) if len(s) > 1}


def encode(line):
    return [i for character in line for i in known.get(character.encode(), character.encode())]
"""
_CLEANING = """

def clean(line):  # as the training text was: composed accents, and no blanks at the end
    return unicodedata.normalize("NFC", line).rstrip(" \\t\\u00a0\\r\\n")
"""
_NO_CLEANING = """

def clean(line):  # the training text was read exactly as it was
    return line
"""
_USE = f"""

# A sentence is read from the boundary token, and its end is scored as that token again.
ids = [boundary, *encode(clean("{SENTENCE}")), boundary]
logits, _ = read(ids[:-1], first_state)
log_p = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
print(round(float(log_p[np.arange(len(log_p)), ids[1:]].sum()), 2))

ids = encode("{PROMPT}")
logits, state = read([boundary, *ids], first_state)
for _ in range({GENERATED_TOKENS}):
    ids.append(int(logits[-1].argmax()))
    logits, state = read(ids[-1:], state)
print(repr(b"".join(spellings[i] for i in ids).decode(errors="replace").strip()))
"""


@dataclass(frozen=True)
class CardExample:
    """What an export format adds to the README: code to run, and the lines that it prints."""

    code: str
    printed: list[str]
    notes: str = ""  # in Markdown
    language: str = "python"
    how_to_run: str = "Run this in the export's folder:"


def example_on_ids(
    source: ModelSource,
    predictor: Predictor,
    folder: Path,
    imports: str,
    reading: str,
    notes: str = "",
) -> CardExample:
    """The example for a format that reads token ids. This also writes spellings.txt for it.

    `reading` is code that defines `first_state`, and `read(ids, state)`, which gives logits and a
    state. What the example must print is worked out here, with `predictor`.
    """
    tokenizer = source.tokenizer
    boundary = source.card.boundary_id
    (folder / "spellings.txt").write_bytes(
        b"".join(s.hex().encode() + b"\n" for s in tokenizer.spellings)
    )
    library, encoder = _encoder(tokenizer)
    head = _HEAD.format(imports="".join(f"{line}\n" for line in (library, imports) if line))
    encoder += _NO_CLEANING if source.card.reading.exact else _CLEANING

    def logits_after(ids: list[int], state: object) -> tuple[np.ndarray, object]:
        rows = []
        for token in ids:  # one shape, and so one compilation
            logits, state = predictor.step(np.array([[token]], np.int32), state)
            rows.append(logits[0, 0])
        return np.array(rows), state

    ids = [boundary, *tokenizer.encode(SENTENCE), boundary]
    logits, _ = logits_after(ids[:-1], predictor.initial_state(1))
    log_p = log_softmax(logits)
    total = float(log_p[np.arange(len(log_p)), ids[1:]].sum())

    ids = tokenizer.encode(PROMPT)
    logits, state = logits_after([boundary, *ids], predictor.initial_state(1))
    for _ in range(GENERATED_TOKENS):
        ids.append(int(logits[-1].argmax()))
        logits, state = logits_after(ids[-1:], state)
    text = b"".join(tokenizer.spellings[i] for i in ids).decode(errors="replace").strip()
    code = f"{head}{encoder}\n\n{reading}{_USE}"
    return CardExample(code, printed=[str(round(total, 2)), repr(text)], notes=notes)


def _encoder(tokenizer: Tokenizer) -> tuple[str, str]:
    """Return the import, and the code, that define `encode` for one line of text."""
    if isinstance(tokenizer, PieceTokenizer):
        return "import sentencepiece", _PIECES
    if isinstance(tokenizer, WordTokenizer):
        pattern = WORD_OR_MARK if tokenizer.folding.split_punctuation else r"(?a)\S+"
        line = "line.lower()" if tokenizer.folding.fold_case else "line"
        return "import re", _WORDS.format(pattern=pattern, line=line)
    return "", _CHARACTERS

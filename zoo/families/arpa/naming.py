"""How the tokens of a run are named in its ARPA file, and the note that says how to read them."""

import json
import re
from collections import Counter
from typing import Any

from data_prep.errors import UserError
from data_prep.tokenizers import Tokenizer
from data_prep.tokenizers.words import WordTokenizer

# KenLM takes <UNK> for <unk>, and would give every unknown word that word's probability.
UPPER_UNKNOWN, ESCAPED_UPPER_UNKNOWN = "<UNK>", "<U+003C>UNK>"
NULL_BYTE = "<U+0000>"  # among the tokens of every tokenizer of ours but that of words
# White space but the space, controls, our own sign for a space, and the < of <s> or </s>.
_UNWRITABLE_IN_A_PIECE = r"[^\S ]|[\x00-\x1f\u2581]|^<(?=/?s>$)"
_NOTE = "# keras-lm-zoo tokenizer: "  # above the header, KenLM allows only lines that begin with #


def token_names(tokenizer: Tokenizer, boundary: int) -> list[str]:
    """Each token's name in the file, by id. No name has white space in it."""
    unwritable = r"\n" if tokenizer.kind == "word" else _UNWRITABLE_IN_A_PIECE
    names = list(map(tokenizer.label, range(tokenizer.vocab_size)))
    names = [re.sub(unwritable, lambda m: f"<U+{ord(m[0]):04X}>", name) for name in names]
    names = [ESCAPED_UPPER_UNKNOWN if name == UPPER_UNKNOWN else name for name in names]
    names = [name.replace(" ", "\u2581") for name in names]
    names[boundary] = "</s>"
    taken = [name for name, count in Counter([*names, "<s>"]).items() if count > 1]
    if taken:
        raise UserError(
            f"the text has the word {taken[0]}, which ARPA keeps for itself: take it out of the "
            "text, or train with tokenizer.kind=bpe"
        )
    return names


def note_on(tokenizer: Tokenizer) -> str:
    """A first line for the file, unless its words are just what stands between white space."""
    facts: dict[str, object] = {"kind": tokenizer.kind}
    if isinstance(tokenizer, WordTokenizer):
        if not tokenizer.folds:
            return ""
        facts["folding"] = tokenizer.folding._asdict()
    return f"{_NOTE}{json.dumps(facts)}\n"


def noted_in(head: bytes) -> dict[str, Any]:
    """What the first line of a file says of its tokenizer, under the keys of tokenizer.json."""
    line = head.partition(b"\n")[0]
    return dict(json.loads(line[len(_NOTE) :])) if line.startswith(_NOTE.encode()) else {}

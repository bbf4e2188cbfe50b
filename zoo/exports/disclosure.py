"""What a model gives away of its training text, for whoever is about to share it."""

from collections.abc import Sequence

from data_prep.word_list import WORD_LIST
from zoo.store.record import Record

_COUNTED = (
    "This model holds its training text: it is a table of that text's n-grams, from which whole "
    "sentences and records can be read back. Share it only with those who may read the text."
)
_COMBINED = (
    "This model holds its whole training text, to copy from, and anyone can read that back. Share "
    "it only with those who may read the text."
)
_NETWORK = "A network can memorise passages of its training text, and write them out again."
_WORDS = "Its vocabulary lists the words of that text, names and numbers included."
_PIECES = "Its vocabulary holds the commoner words of that text, which may be names."
_LIST = "For suggestions, {1} lists {0:,} words that stand in it twice or more, names included."
_VOCABULARIES = {"word": _WORDS, "bpe": _PIECES, "unigram": _PIECES}


def holds_its_text(record: Record) -> bool:
    """Whether the weights are the training text in another form, as counts and mixtures are."""
    return not (record.is_neural or record.is_yardstick)


def lists_every_word(record: Record) -> bool:
    """Such a vocabulary has the rare words in the order of the text, so phrases stand in it."""
    return record.tokenizer_kind == "word"


def disclosure(record: Record, words: Sequence[str] | None) -> str:
    model = _NETWORK if record.is_neural else _COMBINED if record.is_combined else _COUNTED
    listed = _LIST.format(len(words), WORD_LIST) if words else ""
    return " ".join(filter(None, [model, _VOCABULARIES.get(record.tokenizer_kind), listed]))

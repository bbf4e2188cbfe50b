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
_LIST = (
    "For suggestions, {file} lists {count:,} words that stand in it twice or more, names included."
)
_VOCABULARIES = {"word": _WORDS, "bpe": _PIECES, "unigram": _PIECES}


def holds_its_text(record: Record) -> bool:
    """Whether the weights are the training text in another form, as counts and mixtures are."""
    return not (record.is_neural or record.is_yardstick)


def lists_every_word(record: Record) -> bool:
    """Whether the vocabulary is of whole words, and so can give the text away.

    It has the rare words in the order of the text, so phrases stand in it.
    """
    return record.tokenizer_kind == "word"


def disclosure(record: Record, words: Sequence[str] | None) -> str:
    """A few sentences on what the weights, the vocabulary and the word list give away."""
    if record.is_neural:
        sentences = [_NETWORK]
    elif record.is_combined:
        sentences = [_COMBINED]
    else:
        sentences = [_COUNTED]
    if record.tokenizer_kind in _VOCABULARIES:
        sentences.append(_VOCABULARIES[record.tokenizer_kind])
    if words:
        sentences.append(_LIST.format(file=WORD_LIST, count=len(words)))
    return " ".join(sentences)

"""What counts as a word when someone types, and the words of a training text."""

import functools
import gzip
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import regex

from data_prep import cache
from data_prep.files.cleaning import END_BYTE
from data_prep.prepared_text import Text
from data_prep.segments import sample

WORD_LIST = "words.txt.gz"
MOST_WORDS = 50_000
# The letters of the scripts that are written without spaces. In them, each letter stands alone.
UNSPACED = (
    "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u0edc-\u0edf\u0f40-\u0fbc\u1000-\u103f\u1050-\u108f"
    "\u1780-\u17d3\u1950-\u19c9\u1a20-\u1a7f\u3005-\u3007\u3041-\u309f\u30a1-\u30fa\u30fc-\u312f"
    "\u31a0-\u31bf\u31f0-\u31ff\u3400-\u4dbf\u4e00-\u9fff\ua000-\ua48c\ua980-\ua9c0\uaa80-\uaadd"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
# Unicode's classes for word boundaries (UAX 29), tailored for typing: a hyphen joins, as in
# well-known, and a full stop, a colon or an underscore does not. model.js gets the same sets.
LETTERS = rf"[\p{{WB=ALetter}}\p{{WB=Hebrew_Letter}}\p{{WB=Numeric}}--[{UNSPACED}]]"
MARKS = rf"[\p{{WB=Extend}}\p{{WB=Format}}\p{{WB=ZWJ}}--[\p{{Bidi_Control}}{UNSPACED}]]"
JOINERS = r"[\p{WB=MidLetter}\p{WB=MidNumLet}\p{WB=Single_Quote}\-‐‑--[.․﹒．:︓﹕：]]"
HEBREW = r"[\p{WB=Hebrew_Letter}]"
LONGEST_WORD = 32  # characters
_SAMPLE_BYTES = 16 << 20
_RULES_VERSION = 2  # part of the cache's key: raise it when what counts as a word changes
_unspaced = re.compile(f"[{UNSPACED}]+")


def is_unspaced(text: str) -> bool:
    return bool(_unspaced.fullmatch(text))


@functools.cache
def word_pattern() -> regex.Pattern[str]:
    """Return the pattern of a word: letters with their marks, and joiners between them.

    In a script without spaces, each letter is a word.
    """
    letters = rf"(?:{LETTERS}(?!\ufe0f){MARKS}*)+"  # U+FE0F makes an emoji of what it follows
    joiner = rf'(?:{JOINERS}|(?<={HEBREW})"(?={HEBREW}))'
    word = rf"{letters}(?:{joiner}{letters})*(?:(?<={HEBREW})')?"
    return regex.compile(rf"{word}|[{UNSPACED}]", regex.VERSION1)


def last_word(text: str) -> str:
    """Return the word that the text ends inside, or "". Unspaced scripts never have one."""
    tail = text[-2 * LONGEST_WORD :]
    for match in word_pattern().finditer(tail):
        if not is_unspaced(match[0]) and _open_end().fullmatch(tail[match.end() - 1 :]):
            return tail[match.start() :]
    return ""


def may_be_in_a_word(character: str) -> bool:
    return bool(_in_a_word().match(character))


@functools.cache
def _open_end() -> regex.Pattern[str]:
    """Return the pattern of the last letter of a word that may go on, with any joiner after it."""
    return regex.compile(rf'.{JOINERS}?|{HEBREW}"', regex.VERSION1)


@functools.cache
def _in_a_word() -> regex.Pattern[str]:
    return regex.compile(rf"{LETTERS}|{MARKS}|{JOINERS}|[{UNSPACED}]", regex.VERSION1)


def words_of(text: Text) -> list[str]:
    """Return the words of the training text, the commonest first.

    A word that stands there only once, or has a digit, is left out: it might give away a name or a
    number.
    """

    def fill(folder: Path) -> None:
        write_words(folder, _commonest_words(sample(text.path("train"), _SAMPLE_BYTES)))

    folder = cache.entry(
        "tokens", cache.key_of(WORD_LIST, _RULES_VERSION, text.digests["train"]), fill
    )
    return words_in((folder / WORD_LIST).read_bytes())


def write_words(folder: Path, words: Sequence[str]) -> None:
    content = "".join(f"{word}\n" for word in words).encode()
    (folder / WORD_LIST).write_bytes(gzip.compress(content, 6, mtime=0))


def words_in(packed: bytes) -> list[str]:
    return gzip.decompress(packed).decode().split("\n")[:-1]


def _commonest_words(segments: Iterable[bytes]) -> list[str]:
    counts: Counter[str] = Counter()
    find = word_pattern().findall
    text = b" ".join(segments).replace(END_BYTE, b" ")
    for chunk, count in Counter(text.split()).items():
        for word in find(chunk.decode()):
            counts[word] += count
    repeated = (word for word, count in counts.most_common() if count > 1)
    plain = (w for w in repeated if len(w) <= LONGEST_WORD and not any(map(str.isdigit, w)))
    return [*plain][:MOST_WORDS]

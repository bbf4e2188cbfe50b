"""What counts as a word when someone types, and the words of a training text."""

import functools
import gzip
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from data_prep import cache
from data_prep.files.cleaning import END_BYTE
from data_prep.prepared_text import Text
from data_prep.segments import sample

WORD_LIST = "words.txt.gz"
MOST_WORDS = 50_000
JOINERS = "'’-"  # part of a word only inside it
# The letters of the scripts that are written without spaces. In them, each letter stands alone.
UNSPACED = (
    "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u0edc-\u0edf\u0f40-\u0fbc\u1000-\u103f\u1050-\u108f"
    "\u1780-\u17d3\u1950-\u19c9\u1a20-\u1a7f\u3005-\u3007\u3041-\u309f\u30a1-\u30fa\u30fc-\u312f"
    "\u31a0-\u31bf\u31f0-\u31ff\u3400-\u4dbf\u4e00-\u9fff\ua000-\ua48c\ua980-\ua9c0\uaa80-\uaadd"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
LONGEST_WORD = 32  # characters
_SAMPLE_BYTES = 16 << 20
_LAST_MARK = 0x1F000  # past this, only variation selectors are marks
_unspaced = re.compile(f"[{UNSPACED}]+")


def is_unspaced(text: str) -> bool:
    return bool(_unspaced.fullmatch(text))


@functools.cache
def word_pattern() -> re.Pattern[str]:
    """Letters, marks and digits, with joiners between them; or one letter of an unspaced script."""
    characters = map(chr, range(0x300, _LAST_MARK))
    marks = "".join(one for one in characters if unicodedata.category(one)[0] == "M")
    letters = rf"(?:[^\W_{UNSPACED}]|(?![\x00-\xff{UNSPACED}])[{marks}])+"
    return re.compile(rf"{letters}(?:[{JOINERS}]{letters})*|[{UNSPACED}]")


def words_of(text: Text) -> list[str]:
    """Those of the training text, the commonest first.

    One that stands there only once, or has a digit, might give away a name or a number.
    """

    def fill(folder: Path) -> None:
        write_words(folder, _counted(sample(text.path("train"), _SAMPLE_BYTES)))

    folder = cache.entry("tokens", cache.key_of(WORD_LIST, text.digests["train"]), fill)
    return words_in((folder / WORD_LIST).read_bytes())


def write_words(folder: Path, words: Sequence[str]) -> None:
    content = "".join(f"{word}\n" for word in words).encode()
    (folder / WORD_LIST).write_bytes(gzip.compress(content, 6, mtime=0))


def words_in(packed: bytes) -> list[str]:
    return gzip.decompress(packed).decode().split("\n")[:-1]


def _counted(segments: Iterable[bytes]) -> list[str]:
    counts: Counter[str] = Counter()
    find = word_pattern().findall
    for chunk, count in Counter(b" ".join(segments).replace(END_BYTE, b" ").split()).items():
        for word in find(chunk.decode()):
            counts[word] += count
    repeated = (word for word, count in counts.most_common() if count > 1)
    plain = (w for w in repeated if len(w) <= LONGEST_WORD and not any(map(str.isdigit, w)))
    return [*plain][:MOST_WORDS]

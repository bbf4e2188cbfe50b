"""Project Gutenberg's books without their head and licence, as the text streams by."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator

_REACH = 1 << 15  # characters: no head and no licence is longer
_FLAGS = re.MULTILINE | re.IGNORECASE
# A long title runs on to a second line.
_STARRED = r"\*{3} ?%s OF (?:THE |THIS )?(?:COPYRIGHTED )?PROJECT GUTENBERG"
_TO_THE_STARS = r"(?:.*\*[ \t]*$|.*\n.*\*{3}[ \t]*$|.*)"
_MARKER = re.compile(
    rf"^[ \t\ufeff]*(?:(?P<start>{_STARRED % 'START'}{_TO_THE_STARS}|\*END[* ]THE SMALL PRINT.*)"
    rf"|(?P<end>{_STARRED % 'END'}{_TO_THE_STARS})"
    r"|\**End of (?:the |this )?Project Gutenberg(?:['’]s| e-?book| e-?text)\b.*(?:\n.+(?=\n\n))?)",
    _FLAGS,
)
_HEAD = re.compile(
    r"^[^\w\n]*(?:(?:The |This is the )?Project Gutenberg(?:['’]s| e-?book| e-?text)\b|Title: "
    r"|This eBook is for the use of|Copyright laws are changing|START\W+THE SMALL PRINT)",
    _FLAGS,
)
_CREDIT = re.compile(
    r"\s*(?:Produced|(?:This )?e-?(?:text|book) (?:was )?(?:prepared|produced)) by .*"
    r"(?:\n.+){0,5}(?=\n\n)",
    _FLAGS,
)
_LAST_LINE_OF_LICENCE = re.compile(r"new eBooks\.|END: FULL LICENSE \*+|/GUTINDEX\.ALL")
_BLANK_LINES = re.compile(r"(?:[ \t]*\n)*")


def may_have_boilerplate(text: str) -> bool:
    return "GUTENBERG" in text or "Gutenberg" in text or "SMALL PRINT" in text


def without_boilerplate(
    chunks: Iterable[str], separator: str, on_found: Callable[[], None]
) -> Iterator[str]:
    """Yield the text without each book's head and licence, and call `on_found` for each.

    A file may join several books, and other text. Boilerplate never crosses a `separator`.
    """
    text = ""
    given = 0  # 1 where `text` opens with a character that has been yielded, to tell a line's start
    is_between_books = True  # whether `text` opens where a head may
    for chunk in itertools.chain(chunks, [None]):
        text += chunk or ""
        # A marker is acted on once all that may belong to it is in sight.
        unseen = 0 if chunk is None else 3 * _REACH
        while may_have_boilerplate(text) and (marker := _MARKER.search(text, given)):
            if marker.start() >= len(text) - unseen:
                break
            start, end = marker.span()
            if marker["start"]:
                start = _start_of_head(text, start, separator, is_between_books)
                if credit := _CREDIT.match(text, end):
                    end = credit.end()
            elif marker["end"]:
                end = _end_of_licence(text, end, separator)
            on_found()
            yield text[given:start]
            text = _BLANK_LINES.sub("", text[end:], count=1)
            given = 0
            is_between_books = not marker["start"]
        cut = len(text) - unseen - _REACH - 1
        if cut > 1:
            yield text[given:cut]
            text = text[cut - 1 :]
            given = 1
            is_between_books = False
    yield text[given:]


def _start_of_head(text: str, marker: int, separator: str, is_between_books: bool) -> int:
    earliest = max(marker - _REACH, 0)
    is_all_head = is_between_books and not earliest
    last_separator = text.rfind(separator, earliest, marker)
    if last_separator >= 0:
        earliest = last_separator + len(separator)
        is_all_head = True
    if head := _HEAD.search(text[earliest:marker]):
        return earliest + head.start()
    return earliest if is_all_head else marker


def _end_of_licence(text: str, start: int, separator: str) -> int:
    """Find the licence's end: its last line if that is known, or the next book or document."""
    after = text[start : start + 2 * _REACH].partition(separator)[0]
    following = next((m for m in _MARKER.finditer(after) if m["start"]), None)
    if following:
        after = after[: following.start()]
    if last_lines := list(_LAST_LINE_OF_LICENCE.finditer(after, 0, _REACH)):
        return start + last_lines[-1].end()
    if following or len(after) < _REACH:
        return start + len(after)
    mention = after.rfind("Gutenberg", 0, _REACH)  # other text follows, and is kept
    if mention < 0:
        return start
    return start + max(after.find("\n\n", mention), 0)

"""Whether a space stands between two parts of a sentence, as a writer would have it."""

import re
import unicodedata

from data_prep.word_list import is_unspaced

# A quotation mark, and those that it may close. Each language opens with other marks.
_CLOSES = {'"': '"', "'": "'", "”": "“„”", "’": "‘‚’", "“": "„", "‘": "‚"}
_CLOSES |= {"»": "«", "«": "»", "›": "‹", "‹": "›"}
_APOSTROPHE = re.compile(r"(?<=\w)['’](?=\w)")
_CLITIC = re.compile(r"(['’](s|d|m|t|re|ve|ll)|n['’]t)\b", re.IGNORECASE)
_ELIDED = re.compile(r"\b([cdjlmnst]|\w*qu|\w+ll|un)['’]$", re.IGNORECASE)  # l'eau, dell'arte
_TRAILING_MARK = re.compile(r"\.(?!\w)|\.\.|[,;:!?…%‰°′″،؛؟۔।॥։።፣]")  # but not .5 or .NET


def needs_space(left: str, right: str) -> bool:
    """Whether a writer would put a space between the two texts.

    Neither may be empty, or have white space where they meet.
    """
    if _is_wide_mark(left[-1]) or _is_wide_mark(right[0]):
        return False
    is_left_unspaced = is_unspaced(left[-1])  # as Chinese and Thai are
    is_right_unspaced = is_unspaced(right[0])
    if is_left_unspaced and is_right_unspaced:
        return False
    # One side alone may be a foreign word in a sentence that has spaces.
    if (is_left_unspaced or is_right_unspaced) and " " not in left + right:
        return False
    return not (_clings_to_next(left, right) or _clings_to_last(left, right))


def _clings_to_next(left: str, right: str) -> bool:
    """Whether `left` ends in a mark that takes no space after it, such as an opening bracket."""
    before, last = left[:-1], left[-1]
    stands_apart = not before[-1:].strip()
    if last in _CLOSES:
        if _closes(before, last):
            return False
        # Unicode's categories of opening brackets, opening quotation marks and dashes.
        follows_an_opening = stands_apart or unicodedata.category(before[-1]) in ("Ps", "Pi", "Pd")
        return follows_an_opening or bool(_ELIDED.search(left[-16:]))
    if _is_a_dash(last):
        return not stands_apart
    if unicodedata.category(last) == "Sc":  # a currency's sign
        return stands_apart and right[0].isdigit()
    return unicodedata.category(last) == "Ps" or last in "¿¡"


def _clings_to_last(left: str, right: str) -> bool:
    """Whether `right` begins with something that takes no space before it, such as a comma."""
    first, second = right[0], right[1:2]
    if _CLITIC.match(right) or _TRAILING_MARK.match(right):
        return True
    if first in _CLOSES:
        if _closes(left, first):
            return not second.isalnum()
        return first in "”’'" and not second.strip()  # as in "the dogs' bowls"
    if _is_a_dash(first):  # but not a minus sign, or a dash between spaces
        return right == "—" or right.lstrip(first)[:1].isalpha()
    return unicodedata.category(first) in ("Pe", "Mn", "Mc", "Me")  # a closing bracket or an accent


def _closes(before: str, mark: str) -> bool:
    """Whether `before` has a quotation that is still open, and that `mark` would close."""
    marks = [one for one in _APOSTROPHE.sub("", before) if one in _CLOSES[mark] + mark]
    return len(marks) % 2 == 1 and marks[-1] in _CLOSES[mark]


def _is_a_dash(character: str) -> bool:
    return unicodedata.category(character) == "Pd" or character == "/"


def _is_wide_mark(character: str) -> bool:
    """Whether it is East Asian punctuation, which has its space built in."""
    is_wide = unicodedata.east_asian_width(character) in ("W", "F", "H")
    return is_wide and unicodedata.category(character).startswith("P")

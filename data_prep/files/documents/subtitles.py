"""The lines of the cues in SubRip and WebVTT subtitles."""

import html
import itertools
import re
from collections.abc import Iterator

Cue = list[str]  # its lines

_TIME = r"-?\d+(?: ?[:.,] ?\d+)+"
_TIMING = re.compile(rf"\s*{_TIME}\s*--?\s?>\s*{_TIME}")
_WORD_TIME = re.compile(r"<\d+:\d[\d:.]*>")
# Only the tags that subtitles have, since any other "<" is text, as in "I <3 you".
_MARKUP = re.compile(
    r"<rt\b[^<>]*>.*?(?=</rt>|</ruby>|$)"  # a reading aid above a word
    r"|</?(?:[bcisu]|em|strong|ruby|rt)(?:\.[^\s<>]*)? ?>"
    r"|</?(?:v|lang|font|span)(?:[. \t][^<>]*)?>"
    rf"|{_WORD_TIME.pattern}"
    r"|\{\\[^{}]*\}|\{y:[biu]\}",  # the styles of other formats, as in {\an8}
    re.IGNORECASE,
)
_LINE_BREAK = re.compile(r"<br ?/?>|\\N")
_ENTITY = re.compile(r"&#?\w+;")  # html.unescape alone would also change "rock&copy"
_NOT_A_CUE = re.compile(r"WEBVTT|NOTE(\s|$)|(STYLE|REGION)\s*$")  # WebVTT's other blocks


def words(content: str, kind: str) -> str:
    # Files that were joined have a byte-order mark each.
    lines = content.replace("\ufeff", "").split("\n")
    has_no_cue = not any(map(_TIMING.match, lines))
    if has_no_cue and content.strip() and not content.lstrip().startswith("WEBVTT"):
        raise ValueError("these are not subtitles")
    cues = [_shown(cue) for cue in _cues(lines, is_webvtt=kind == "vtt")]
    if _WORD_TIME.search(content) or _rolls(cues):
        cues = [cue[_overlap(last, cue) :] for last, cue in itertools.pairwise([[], *cues])]
    return "".join(line + "\n" for cue in cues for line in cue if line)


def _cues(lines: list[str], is_webvtt: bool) -> Iterator[Cue]:
    """Yield the cues. Each runs to the next timing, so that a stray blank line loses nothing."""
    cue: Cue = []
    in_other_block = False
    for before, line, after in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        begins_block = not before.strip()
        if _TIMING.match(line):
            yield cue
            cue, in_other_block = [], False
        elif _TIMING.match(after) and _is_label(line, is_webvtt and begins_block):
            continue
        elif in_other_block:
            in_other_block = bool(line.strip())
        elif is_webvtt and begins_block and _NOT_A_CUE.match(line):
            in_other_block = True
        else:
            cue.append(line)
    yield cue


def _is_label(line: str, may_be_a_name: bool) -> bool:
    """Whether the line above a timing is the cue's number or name."""
    return may_be_a_name or line.strip().isdecimal()


def _shown(cue: Cue) -> Cue:
    """Return a cue's lines without markup, and without the blank ones at the end."""
    lines = (_MARKUP.sub("", part) for line in cue for part in _LINE_BREAK.split(line))
    shown = [_ENTITY.sub(lambda entity: html.unescape(entity[0]), line).strip() for line in lines]
    while shown and not shown[-1]:
        shown.pop()
    return shown


def _rolls(cues: list[Cue]) -> bool:
    """Whether most cues show the last one's lines again above a new one, as live captions do."""
    overlaps = [(_overlap(last, cue), len(cue)) for last, cue in itertools.pairwise(cues)]
    repeating = sum(overlap > 0 for overlap, _ in overlaps)
    return 2 * repeating > len(overlaps) and any(0 < overlap < size for overlap, size in overlaps)


def _overlap(last: Cue, cue: Cue) -> int:
    """How many lines a cue takes over from the end of the one before."""
    sizes = range(min(len(last), len(cue)), 0, -1)
    return next((size for size in sizes if last[-size:] == cue[:size]), 0)

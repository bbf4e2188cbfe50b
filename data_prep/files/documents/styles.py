"""What a page's styles say of each element: whether it is shown, and on a line of its own."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tinycss2
from selectolax.lexbor import LexborHTMLParser, SelectolaxError

Style = dict[str, str]  # each property's keyword
_HIDING = {"display": "none", "visibility": "hidden"}
_PROPERTIES = (*_HIDING, "white-space")


class _Rule(NamedTuple):
    selector: str
    style: Style


def styles_of(tree: LexborHTMLParser, linked: Callable[[str], str]) -> dict[int, Style]:
    """Return the styles by each element's `mem_id`. `linked` gives the sheet a link leads to.

    Rules are not ranked as a browser ranks them. Where two disagree, the one that shows wins.
    """
    styles: dict[int, Style] = {}
    for selector, style in _page_rules(tree, linked):
        with contextlib.suppress(SelectolaxError):  # as for p::before, which is no element
            for node in tree.css(selector):
                known = styles.get(node.mem_id, {})
                showing = _without_hiding(known) | _without_hiding(style)
                styles[node.mem_id] = known | style | showing
    for node in tree.css("[style]"):
        own = _declarations(node.attributes["style"] or "")
        styles[node.mem_id] = styles.get(node.mem_id, {}) | own
    return styles


def _page_rules(tree: LexborHTMLParser, linked: Callable[[str], str]) -> Iterator[_Rule]:
    for node in tree.css('style, link[rel="stylesheet" i]'):
        sheet = node.text() if node.tag == "style" else linked(node.attributes.get("href") or "")
        always = _is_for_any_screen(node.attributes.get("media") or "")
        yield from _sheet_rules(sheet, always)


@functools.lru_cache(maxsize=16)  # the chapters of a book share their sheets
def _sheet_rules(sheet: str, always: bool) -> list[_Rule]:
    return list(_rules(tinycss2.parse_stylesheet(sheet), always))


def _rules(parsed: list[Any], always: bool) -> Iterator[_Rule]:
    """Yield the rules of a parsed sheet. `always` says that the sheet holds on any screen.

    A rule that holds only on some devices may show an element, but never hides one.
    """
    for rule in parsed:
        if rule.type == "qualified-rule":
            style = _declarations(rule.content)
            if not always:
                style = _without_hiding(style)
            if style:
                yield _Rule(tinycss2.serialize(rule.prelude), style)
        elif rule.type == "at-rule" and rule.content:
            holds = always and _is_for_any_screen(tinycss2.serialize(rule.prelude))
            yield from _rules(tinycss2.parse_rule_list(rule.content), holds)


def _is_for_any_screen(media: str) -> bool:
    return media.strip().lower() in ("", "all", "screen")


def _declarations(content: str | list[Any]) -> Style:
    return {
        one.lower_name: tinycss2.serialize(one.value).strip().lower()
        for one in tinycss2.parse_blocks_contents(content)
        if one.type == "declaration" and one.lower_name in _PROPERTIES
    }


def _without_hiding(style: Style) -> Style:
    return {name: value for name, value in style.items() if value != _HIDING.get(name)}

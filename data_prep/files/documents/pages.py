"""The words that a browser shows of a web page, or of a book's chapter."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from data_prep.errors import UserError
from data_prep.files.decoding import whole_bytes, whole_text
from data_prep.files.documents import xhtml
from data_prep.files.documents.styles import Style, styles_of

_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_PARAGRAPHS = {"p", "pre", *_HEADINGS}  # a blank line sets them apart
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "caption", "center", "dd", "details", "dialog"),
    *("dir", "div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "header"),
    *("hgroup", "hr", "legend", "li", "listing", "main", "menu", "nav", "ol", "plaintext"),
    *("search", "section", "summary", "table", "text", "tr", "ul", "xmp"),  # text is SVG's
}
_PREFORMATTED = {"pre", "listing", "plaintext", "xmp"}
_NO_TEXT = {
    *("title", "script", "style", "template", "desc", "metadata", "defs"),
    *("annotation", "annotation-xml"),  # the source of a formula
    *("noscript", "noframes", "noembed", "iframe", "audio", "video", "canvas"),  # stand-ins
    *("select", "datalist", "textarea"),
    *("rt", "rp", "rtc"),  # reading aids above a word
}
_BOXES = {"nav", "button", "select", "textarea", "iframe"}  # left out, but they part two words
_BLOCK_DISPLAYS = ("block", "flex", "grid", "flow-root", "list-item", "table", "table-row")
_MARKS = ("pagebreak", "noteref", "backlink")  # roles: a printed page's number, and a note's
_SPACES = re.compile("[ \t\n\r\f\u00a0]+")


class _Inherited(NamedTuple):
    """What an element hands down to its children."""

    is_displayed: bool = True
    is_visible: bool = True  # unlike the first, a child may undo this
    keeps_lines: bool = False
    has_block_children: bool = False


class _Layout:
    """Text in lines. Of the gaps that meet between two words, only the widest is written."""

    _GAPS = ("", " ", "\t", "\n", "\n\n")

    def __init__(self) -> None:
        self.hidden_characters = 0
        self._parts: list[str] = []
        self._gap = ""

    def leave_gap(self, gap: str) -> None:
        self._gap = max(self._gap, gap, key=self._GAPS.index)

    def break_line(self) -> None:
        self.leave_gap("\n\n" if "\n" in self._gap else "\n")

    def write(self, text: str, keeps_lines: bool) -> None:
        text = text.replace("\u00ad", "")  # a soft hyphen
        if keeps_lines:
            lines = text.rstrip("\n")
            self._put(lines)
            for _ in text[len(lines) :]:
                self.break_line()
            return
        text = _SPACES.sub(" ", text)
        if text.startswith(" "):
            self.leave_gap(" ")
        self._put(text.strip(" "))
        if text.endswith(" "):
            self.leave_gap(" ")

    def text(self) -> str:
        return "".join(self._parts[1:]) + "\n"

    def _put(self, text: str) -> None:
        if text:
            self._parts += (self._gap, text)
            self._gap = ""


def of_file(path: Path, encoding: str, tell: Callable[[str], None]) -> str:
    try:
        page = whole_text(path, encoding)
    except UserError:
        if encoding != "utf-8":
            raise
        declared = xhtml.declared_encoding(whole_bytes(path))
        if not declared:
            raise
        page = whole_text(path, declared)
    if xhtml.is_xhtml(page) or ".xhtml" in path.name.lower():
        page = xhtml.as_html(page)
    return words(page, tell)


def words(
    page: str, tell: Callable[[str], None], linked: Callable[[str], str] = lambda _: ""
) -> str:
    """Return a page's text, with a blank line between paragraphs and a tab between cells.

    It has no bullets or indents. `linked` returns the style sheet that a link leads to.
    """
    tree = LexborHTMLParser(page, scripting=True)
    styles = styles_of(tree, linked)
    layout = _laid_out(tree, styles, hides=True)
    if not layout.text().strip():  # it waits for a script to show it
        return _laid_out(tree, styles, hides=False).text()
    if layout.hidden_characters > len(layout.text()):
        tell("a page hides most of its words, and those are left out")
    return layout.text()


def _laid_out(tree: LexborHTMLParser, styles: dict[int, Style], hides: bool) -> _Layout:
    layout = _Layout()
    # A stack and not recursion, since old pages open thousands of tags and close none.
    # A string on it is the gap that an element leaves behind it.
    pending = [(tree.body or "", _Inherited())]
    while pending:
        node, outer = pending.pop()
        is_shown = not hides or (outer.is_displayed and outer.is_visible)
        if isinstance(node, str):
            layout.leave_gap(node)
        elif node.is_text_node and is_shown:
            layout.write(node.text_content or "", outer.keeps_lines)
        elif node.is_text_node:
            layout.hidden_characters += len((node.text_content or "").strip())
        elif node.is_element_node and (node.tag in _NO_TEXT or _is_navigation(node)):
            if node.tag in _BOXES:
                layout.leave_gap(" ")
        elif node.is_element_node:
            style = styles.get(node.mem_id, {})
            inner = _handed_down(node, style, outer)
            takes_room = inner.is_displayed or not hides
            if takes_room and node.tag == "br":
                layout.break_line()
            elif takes_room:
                gap = _gap_around(node, style, outer)
                layout.leave_gap(gap)
                pending.append((gap, outer))
            pending += [(child, inner) for child in reversed([*node.iter(include_text=True)])]
    return layout


def _handed_down(node: LexborNode, style: Style, outer: _Inherited) -> _Inherited:
    is_visible = outer.is_visible
    keeps_lines = outer.keeps_lines or node.tag in _PREFORMATTED
    if "visibility" in style and style["visibility"] != "inherit":
        is_visible = style["visibility"] not in ("hidden", "collapse")
    if "white-space" in style and style["white-space"] != "inherit":
        keeps_lines = style["white-space"].startswith(("pre", "break-spaces"))
    return _Inherited(
        is_displayed=outer.is_displayed and not _is_hidden(node, style),
        is_visible=is_visible,
        keeps_lines=keeps_lines,
        has_block_children=style.get("display") in ("flex", "grid"),
    )


def _is_hidden(node: LexborNode, style: Style) -> bool:
    """Whether an element is hidden. One that a reader can unfold, as in <details>, is not."""
    if "display" in style:
        return style["display"] == "none"
    if node.tag == "dialog":
        return "open" not in node.attributes
    return node.attributes.get("hidden", "until-found") != "until-found"


def _is_navigation(node: LexborNode) -> bool:
    """Whether an element is a menu, a button, or a mark such as the number of a note."""
    if node.tag == "nav":  # one that was never closed has the rest of the page in it
        return node.css_first("main, article") is None
    if node.tag == "button":  # one that is a whole heading is a title that unfolds its section
        heading = node.parent if node.parent and node.parent.tag in _HEADINGS else None
        return heading is None or heading.text().strip() != node.text().strip()
    attributes = node.attributes
    role = attributes.get("role") or attributes.get("epub:type")
    is_mark = role is not None and role.removeprefix("doc-") in _MARKS
    # A note's link may be on a word of the sentence.
    return is_mark and not any(map(str.isalpha, node.text()))


def _gap_around(node: LexborNode, style: Style, outer: _Inherited) -> str:
    display = style.get("display")
    if node.tag in _PARAGRAPHS:
        return " " if display == "inline" else "\n\n"
    if node.tag in ("td", "th") or display == "table-cell":
        return "\t"
    if node.tag in ("mi", "mn", "mo", "mtext"):  # the signs of a formula
        return " "
    if node.tag in _BLOCKS:
        return " " if display == "inline" else "\n"
    return "\n" if display in _BLOCK_DISPLAYS or outer.has_block_children else ""

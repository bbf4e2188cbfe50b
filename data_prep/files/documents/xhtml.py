"""Making a page ready for a parser of HTML: its encoding, and what XHTML writes otherwise."""

import html
import re
from html.parser import HTMLParser

import webencodings

from data_prep.files.decoding import marked_encoding

_HEAD = 4096  # what a page declares, it declares in so many bytes
_DECLARATION = re.compile(
    rb"""<(?:\?xml|meta)\s[^>]*(?:encoding|charset)\s*=\s*["']?([\w-]+)""", re.I
)


def declared_encoding(page: bytes) -> str | None:
    """Python's name for the encoding that a page says it has, as a browser understands that."""
    if marked := marked_encoding(page):
        return marked
    declaration = _DECLARATION.search(page, 0, _HEAD)
    known = webencodings.lookup(declaration[1].decode()) if declaration else None
    return known.codec_info.name if known else None


def is_xhtml(page: str) -> bool:
    return page.lstrip().startswith("<?xml") or "www.w3.org/1999/xhtml" in page[:_HEAD]


def as_html(page: str) -> str:
    """Rewrite XHTML so that a parser of HTML reads it as it was meant.

    In HTML, <title/> never ends and so takes the rest of the page, and CDATA is a comment.
    """
    rewriter = _Rewriter()
    rewriter.feed(page)
    rewriter.close()
    return "".join(rewriter.parts)


class _Rewriter(HTMLParser):
    """Copies a page tag by tag, since many that claim to be XML would fail a parser of XML."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._is_in_code = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.parts.append(self.get_starttag_text() or "")
        self._is_in_code = tag in ("script", "style")

    def handle_endtag(self, tag: str) -> None:
        if tag != "br":  # which HTML would take for a second break
            self.parts.append(f"</{tag}>")
        self._is_in_code = False

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.parts.append((self.get_starttag_text() or "").removesuffix("/>") + ">")
        self.handle_endtag(tag)

    def handle_data(self, data: str) -> None:
        self.parts.append(data if self._is_in_code else html.escape(data, quote=False))

    def unknown_decl(self, data: str) -> None:
        if data.startswith("CDATA["):
            self.handle_data(data.removeprefix("CDATA["))

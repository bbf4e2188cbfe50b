"""The readers of documents in version 3 of the rules, for the runs that began with them.

Such a run must find the very same text again, faults included, so nothing here may change.
"""

import contextlib
import html
import re
from pathlib import Path
from typing import Any

from data_prep.errors import UserError
from data_prep.files.decoding import whole_bytes, whole_text
from data_prep.files.documents.packages import package

_TIMING = re.compile(r"^ *\d+:.*-->", re.MULTILINE)
_CLOSING_OR_FONT = re.compile(r"</(body|html)\s*>|</?font\b[^<>]*>", re.IGNORECASE)
_EMPTY_XML_ELEMENT = re.compile(r"<(?!br\b)(\w+)(\s[^<>]*)?/>")


def words(path: Path, kind: str, encoding: str) -> str:
    try:
        if kind == "html":
            return _of_page(whole_text(path, encoding))
        if kind in ("srt", "vtt"):
            return _of_subtitles(whole_text(path, encoding), kind)
        if kind == "pdf":
            return _of_pdf(path)
        return _of_word_document(path) if kind == "docx" else _of_book(path)
    except ImportError:
        raise UserError(
            f"{path} was read by an earlier release, whose readers are not installed: run "
            "`pip install '.[earlier-readers]'` in the project"
        ) from None


def _of_page(page: str) -> str:
    """Return a page's text, with a blank line between paragraphs and no bullets or indents."""
    import lxml.html
    from inscriptis import Inscriptis
    from inscriptis.css_profiles import STRICT_CSS_PROFILE
    from inscriptis.html_properties import Display
    from inscriptis.model.config import ParserConfig
    from inscriptis.model.html_element import HtmlElement
    from inscriptis.model.tag import CustomHtmlTagHandlerMapping

    blocks = ["ul", "ol", "li", "table", "tr", "td", "th", "caption", "dt", "dd", "hr", "section"]
    hidden = ["nav", "noscript", "template", "svg", "select", "button", "iframe", "rt", "rp"]
    css = {tag: HtmlElement(display=Display.block) for tag in blocks}
    css |= {tag: HtmlElement(display=Display.none) for tag in hidden}
    no_layout = dict.fromkeys(blocks, lambda *_: None)
    config = ParserConfig(
        css=STRICT_CSS_PROFILE | css,
        custom_html_tag_handler_mapping=CustomHtmlTagHandlerMapping(no_layout, no_layout),
    )
    # To a parser of HTML, the <title/> of XHTML never ends, and nothing follows </html>.
    # Old pages open thousands of fonts, and close none.
    page = _CLOSING_OR_FONT.sub("", _EMPTY_XML_ELEMENT.sub(r"<\1\2></\1>", page))
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)  # or it stops without a word
    tree = lxml.html.document_fromstring(f"{page}<br>".encode(), parser)
    text = Inscriptis(tree, config).get_text()
    return text.replace("\u00ad", "").strip("\n") + "\n"


def _of_subtitles(content: str, kind: str) -> str:
    import webvtt

    # Automatic captions open with a line of one space, which would end the cue.
    content = re.sub(r"(-->.*\n) \n(?=.*<c>)", r"\1", content).strip()
    lines = [line.rstrip() for line in content.split("\n")]
    cues = webvtt.from_buffer(lines, format=kind).captions if content else []
    if len(cues) < len(_TIMING.findall(content)):
        raise ValueError("a cue was passed over")
    is_rolling = "<c>" in content  # each line is shown again, above the next
    said: list[str] = []
    for cue in cues:
        text = html.unescape(re.sub(r"\{\\[^{}]*\}", "", cue.text))  # as in {\an8}
        shown = [line.strip() for line in text.split("\n") if line.strip()]
        said += shown[1:] if is_rolling and shown[:1] == said[-1:] else shown
    return "".join(line + "\n" for line in said)


def _of_word_document(path: Path) -> str:
    import mammoth

    # Its plain text would lose line breaks and footnotes.
    page = mammoth.convert_to_html(package(path), convert_image=lambda _: []).value
    return _of_page(re.sub(r'<a href="#(foot|end)note-[^>]*>[^<]*</a>', "", page))


def _of_book(path: Path) -> str:
    from fast_ebook import epub

    book: Any = epub.read_epub(package(path), {"ignore_ncx": True, "ignore_nav": True})
    chapters = (book.get_item_with_id(name) for name, _ in book.get_spine())
    try:
        pages = [chapter.get_content().decode("utf-8-sig") for chapter in chapters]
    except UnicodeError:
        raise UserError(f"{path} has chapters that are locked (DRM): give an open copy") from None
    return "\n".join(filter(str.strip, map(_of_page, pages)))


def _of_pdf(path: Path) -> str:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(whole_bytes(path))
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise UserError(f"{path} needs a password: save a copy without one") from None
        raise
    with contextlib.closing(document):
        text = "".join(page.get_textpage().get_text_bounded() + "\n" for page in document)
    if not text.strip():
        raise UserError(f"{path} holds no text, as with scanned pages: run OCR on it first")
    # PDFium marks the hyphen of a word that a line's end has split.
    return re.sub("[\0\2\ufffe]", "", text.replace("\r\n", "\n"))

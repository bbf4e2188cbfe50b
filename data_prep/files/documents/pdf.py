"""The text of each page of a PDF file."""

import contextlib
import re
from collections.abc import Callable
from pathlib import Path

import pypdfium2

from data_prep.errors import UserError, listed
from data_prep.files.decoding import whole_bytes

# PDFium joins the halves of a word that a line's end has split, and marks the hyphen's place.
_SPLIT_WORD = re.compile(r"\b(\w*)[\2\ufffe](\w*)")
_COMPOUND = re.compile(r"\b(?=(\w+-\w+))")
_NO_LETTER = re.compile(r"[\0-\10\16-\37\ufffe]")  # for a glyph that its font does not explain


def words(path: Path, tell: Callable[[str], None]) -> str:
    try:
        document = pypdfium2.PdfDocument(whole_bytes(path))
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise UserError(f"{path} needs a password: save a copy without one") from None
        raise
    pages, scanned = [], []
    with contextlib.closing(document):
        for number, page in enumerate(document, 1):
            pages.append(page.get_textpage().get_text_bounded().replace("\r\n", "\n") + "\n")
            if not pages[-1].strip() and any(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])):
                scanned.append(number)
    text, unexplained = _NO_LETTER.subn("", _with_whole_words("".join(pages)))
    if not text.strip():
        raise UserError(f"{path} holds no text, as with scanned pages: run OCR on it first")
    if scanned:
        tell(f"page(s) {listed(scanned)} hold only pictures; if those are scans, run OCR on it")
    if unexplained:
        tell("its fonts do not say what some of their signs are, so those are left out")
    return text


def _with_whole_words(text: str) -> str:
    """Join split words. One keeps its hyphen if the text has it so elsewhere, as "well-known"."""
    compounds = set(_COMPOUND.findall(text.lower()))

    def whole(halves: re.Match[str]) -> str:
        compound = "-".join(halves.groups())
        is_seen_elsewhere = compound.lower() in compounds
        follows_a_letter = halves[1][-1:].isalpha()  # in 1914-18, the hyphen does not
        return compound if is_seen_elsewhere or not follows_a_letter else "".join(halves.groups())

    return _SPLIT_WORD.sub(whole, text)

"""Which reader takes a document, and what is said when it fails."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from data_prep.errors import UserError
from data_prep.files.decoding import whole_text
from data_prep.rules import Rules

_KINDS = {
    "html": "a web page",
    "srt": "SubRip subtitles",
    "vtt": "WebVTT subtitles",
    "docx": "a Word document",
    "epub": "an EPUB book",
    "pdf": "a PDF file",
    "xlsx": "a workbook",
}
_MARKUP = {"html": "tags", "srt": "timings", "vtt": "timings"}


def words(path: Path, kind: str, encoding: str, rules: Rules, tell: Callable[[str], None]) -> str:
    """Return the text of a document. `tell` gets remarks on how it is read and what it lacks."""
    way_out = f"; --format text keeps the {_MARKUP[kind]}" if kind in _MARKUP else ""
    tell(f"reading the words of {_KINDS[kind]}{way_out}")
    with parsing(path, kind):
        if rules.reads_every_word:
            return _words(path, kind, encoding, tell)
        from data_prep.files.documents import earlier

        return earlier.words(path, kind, encoding)


@contextlib.contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a library raises on a file that it cannot parse into a one-line error."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and the like
            yield
    except ImportError:
        raise UserError(
            f"{path} is {_KINDS[kind]}, whose reader is not installed: run "
            "`pip install '.[documents]'` in the project"
        ) from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply: save it as plain text") from None
    except (MemoryError, PermissionError, UserError):
        raise
    except Exception:
        if not path.stat().st_size:
            raise UserError(f"{path} is empty: give a file with text in it") from None
        way_out = "copy or save it again, or give --format if it is something else"
        raise UserError(f"{path} is damaged, or is not {_KINDS[kind]}: {way_out}") from None


def _words(path: Path, kind: str, encoding: str, tell: Callable[[str], None]) -> str:
    # Each reader is imported when it is needed, since every command imports this module.
    if kind == "html":
        from data_prep.files.documents import pages

        return pages.of_file(path, encoding, tell)
    if kind == "docx":
        from data_prep.files.documents import word

        return word.words(path)
    if kind == "epub":
        from data_prep.files.documents import epub

        return epub.words(path, tell)
    if kind == "pdf":
        from data_prep.files.documents import pdf

        return pdf.words(path, tell)
    from data_prep.files.documents import subtitles

    return subtitles.words(whole_text(path, encoding), kind)

"""Files that are a zip archive of parts inside, as .docx, .xlsx and .epub files are."""

import io
import posixpath
import unicodedata
import zipfile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from data_prep.errors import UserError
from data_prep.files.archives import check_unpacked_size, name_in_zip
from data_prep.files.decoding import whole_bytes

_OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # a new file that has a password is wrapped in this form too
Element = Any  # of lxml


def package(path: Path) -> io.BytesIO:
    """Return the file's content, if it unpacks within the limits of an archive."""
    content = whole_bytes(path)
    if content.startswith(_OLD_OFFICE):
        raise UserError(
            f"{path} has a password, or is in an old Office format: save it again as .docx or "
            ".xlsx, without a password"
        )
    check_unpacked_size(path, io.BytesIO(content))
    return io.BytesIO(content)


class Parts:
    """The parts inside a .docx or .epub file, by their names."""

    def __init__(self, path: Path) -> None:
        self._archive = zipfile.ZipFile(package(path))
        self._members = {name_in_zip(member): member for member in self._archive.infolist()}
        self._loose_names = {_loosely(name): name for name in self._members}

    def find(self, link: str, source: str = "") -> str | None:
        """The name of the part that a link in the part `source` leads to, if it is there."""
        # A link is a URL, but some programs write the bare name, which may hold a % or a #.
        for target in (unquote(link.partition("#")[0]), link):
            name = posixpath.join(posixpath.dirname(source), target.replace("\\", "/"))
            name = posixpath.normpath(name).lstrip("/")
            found = name if name in self._members else self._loose_names.get(_loosely(name))
            if found:
                return found
        return None

    def read(self, name: str) -> bytes:
        return self._archive.read(self._members[name])

    def xml(self, name: str) -> Element:
        from lxml import etree

        parser = etree.XMLParser(huge_tree=True, remove_comments=True, remove_pis=True)
        return etree.fromstring(self.read(name).lstrip(), parser)


def _loosely(name: str) -> str:
    """A name as the file systems of macOS and Windows compare it."""
    return unicodedata.normalize("NFC", name).casefold()

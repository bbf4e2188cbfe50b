"""The words of an EPUB book's chapters, in reading order."""

from collections.abc import Callable, Iterator
from pathlib import Path

from data_prep.errors import UserError, listed
from data_prep.files.documents import pages, xhtml
from data_prep.files.documents.packages import Element, Parts

_CONTAINER = "META-INF/container.xml"
_ENCRYPTION = "META-INF/encryption.xml"


def words(path: Path, tell: Callable[[str], None]) -> str:
    parts = Parts(path)
    container = parts.xml(parts.find(_CONTAINER) or _CONTAINER)
    contents = parts.find(container.find(".//{*}rootfile").get("full-path")) or ""
    chapters = {link: parts.find(link, contents) for link in _chapter_links(parts.xml(contents))}
    if missing := [link for link, name in chapters.items() if name is None]:
        tell(f"the book lacks {len(missing):,} of the chapters that it lists: {listed(missing)}")
    # Two links may lead into one file.
    names = dict.fromkeys(name for name in chapters.values() if name)
    if _encrypted(parts) & names.keys():
        raise UserError(f"{path} has chapters that are locked (DRM): give an open copy")
    texts = (_chapter(path, parts, name, tell) for name in names)
    return "\n".join(filter(str.strip, texts))


def _chapter_links(contents: Element) -> Iterator[str]:
    """Yield the links of the spine, then of other pages, where older books keep their notes."""
    items = {item.get("id"): item for item in contents.iterfind("{*}manifest/{*}item")}
    for reference in contents.iterfind("{*}spine/{*}itemref"):
        item = items.get(reference.get("idref"))
        if item is None:
            yield reference.get("idref", "")
        elif _has_text(item):
            yield item.get("href", "")
        else:
            fallback = items.get(item.get("fallback", ""))
            if fallback is not None and _has_text(fallback):
                yield fallback.get("href", "")
    for item in items.values():
        if "html" in item.get("media-type", "") and "nav" not in item.get("properties", "").split():
            yield item.get("href", "")


def _has_text(item: Element) -> bool:
    kind = item.get("media-type", "")
    return "svg" in kind or not kind.startswith(("image/", "audio/", "video/", "application/pdf"))


def _encrypted(parts: Parts) -> set[str | None]:
    """Return the names of the encrypted parts. Many open books encrypt their fonts."""
    name = parts.find(_ENCRYPTION)
    if not name:
        return set()
    return {parts.find(one.get("URI", "")) for one in parts.xml(name).iter("{*}CipherReference")}


def _chapter(path: Path, parts: Parts, name: str, tell: Callable[[str], None]) -> str:
    def sheet(link: str) -> str:
        found = parts.find(link, name)
        return parts.read(found).decode("utf-8-sig", "replace") if found else ""

    try:
        page = _decoded(parts.read(name))
    except UnicodeError:
        raise UserError(
            f"{path}: its chapter {name} is locked (DRM), or is not in the encoding that it "
            "declares: give an open copy, or convert the book again"
        ) from None
    return pages.words(xhtml.as_html(page), tell, sheet)


def _decoded(page: bytes) -> str:
    try:
        return page.decode("utf-8-sig")
    except UnicodeError:
        return page.decode(xhtml.declared_encoding(page) or "utf-8")

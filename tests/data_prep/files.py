"""Making files of each format, and reading them."""

import io
import zipfile
from pathlib import Path

import pyarrow
import xlsxwriter

from data_prep.files.sources import finding
from data_prep.reading import Reading, TextReader, merge_remarks


def zipped(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


def zipped_with_raw_names(files):
    """Return a zip archive whose names are these bytes, with no flag that they are UTF-8."""
    stand_ins = {name: bytes([65 + i]) * len(name) for i, name in enumerate(files)}
    content = zipped({stand_ins[name].decode(): text for name, text in files.items()})
    for name, stand_in in stand_ins.items():
        content = content.replace(stand_in, name)
    return content


def zstandard(content):
    return pyarrow.compress(content, "zstd", asbytes=True)


def workbook(sheets, corner="A1", hidden=()):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"default_date_format": "d mmm yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.hide() if name in hidden else sheet.activate()
            for number, row in enumerate(rows, int(corner[1:])):
                sheet.write_row(f"{corner[0]}{number}", row)
    return out.getvalue()


def with_escapes(cell):
    """A workbook of one record, whose XML has `cell` as it stands."""
    with zipfile.ZipFile(io.BytesIO(workbook({"Items": [["text"], ["HERE"]]}))) as plain:
        parts = {name: plain.read(name) for name in plain.namelist()}
    return zipped({name: xml.replace(b"HERE", cell.encode()) for name, xml in parts.items()})


_OFFICE = "http://schemas.openxmlformats.org"
_SPACES = (
    f'xmlns:w="{_OFFICE}/wordprocessingml/2006/main" xmlns:m="{_OFFICE}/officeDocument/2006/math" '
    f'xmlns:mc="{_OFFICE}/markup-compatibility/2006" xmlns:a="{_OFFICE}/drawingml/2006/main" '
    f'xmlns:r="{_OFFICE}/officeDocument/2006/relationships"'
)


def docx(body, **parts):
    """`parts` are the contents of other parts by their types, which are their ids too."""
    kind = f"{_OFFICE}/officeDocument/2006/relationships"
    links = "".join(f'<Relationship Id="{p}" Type="{kind}/{p}" Target="{p}.xml"/>' for p in parts)
    files = {
        f"word/{name}.xml": f"<w:{name} {_SPACES}>{xml}</w:{name}>" for name, xml in parts.items()
    }
    files["word/_rels/document.xml.rels"] = (
        f'<Relationships xmlns="{_OFFICE}/package/2006/relationships">{links}</Relationships>'
    )
    document = f"<w:document {_SPACES}><w:body>{body}</w:body></w:document>"
    return zipped(files | {"word/document.xml": document})


def book(manifest, spine, files):
    """An EPUB book whose list of contents is b/book.opf."""
    package = (
        '<package xmlns="http://www.idpf.org/2007/opf" version="3.0"><metadata/>'
        f"<manifest>{manifest}</manifest><spine>{spine}</spine></package>"
    )
    container = (
        '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles>'
        '<rootfile full-path="b/book.opf" media-type="application/oebps-package+xml"/>'
        "</rootfiles></container>"
    )
    own = {"mimetype": "application/epub+zip", "META-INF/container.xml": container}
    return zipped(own | {"b/book.opf": package} | files)


def item(name, link, more=""):
    return f'<item id="{name}" href="{link}" media-type="application/xhtml+xml" {more}/>'


def epub(*chapters, files=None):
    """Return a book whose chapters are stored and listed backwards: only the spine is in order."""
    numbers = range(len(chapters))
    manifest = "".join(item(f"c{i}", f"{i}.xhtml") for i in numbers[::-1])
    spine = "".join(f'<itemref idref="c{i}"/>' for i in numbers)
    pages = {f"b/{i}.xhtml": chapters[i] for i in numbers[::-1]}
    return book(manifest, spine, pages | (files or {}))


def chapter(text):
    head = '<?xml version="1.0" encoding="utf-8"?>\n<html><head><title/></head>'
    return f'{head}<body><a id="top"/><p>{text.replace("&", "&amp;")}</p></body></html>'


def pdf(*pages, trailer=""):
    font = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
    kids = " ".join(f"{3 + 2 * i} 0 R" for i in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for page in pages:
        drawn = (
            "BT /F 12 Tf 14 TL 50 700 Td " + "".join(f"({s})' " for s in page.split("\n")) + "ET"
        )
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F {font}>>>>"
            f"/Contents {len(objects) + 2} 0 R>>"
        )
        objects.append(f"<</Length {len(drawn)}>>stream\n{drawn}\nendstream")
    body = "".join(f"{i} 0 obj\n{content}\nendobj\n" for i, content in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R{trailer}>>\n%%EOF\n".encode("cp1252")


def save(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)
    return name


def read(name, **settings):
    """The lines that have text, and what was said."""
    reading = Reading(**settings)
    with finding(Path("scratch"), reading.version) as finder:
        files = finder.files([name])
        reader = TextReader(reading.decided_for(files))
        text = b"".join(reader.read(files)).replace(b"\xff", b"\n").decode()
    said = [*finder.remarks, *merge_remarks(files, reader.remarks(files))]
    return [*filter(None, text.split("\n"))], "\n".join(said)

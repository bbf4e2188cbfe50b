"""Workbooks, web pages, subtitles, Word documents, EPUB books and PDF files."""

import datetime
import gzip
import io
import sys
import zipfile
from pathlib import Path

import pytest
import xlsxwriter

from data_prep.errors import UserError
from data_prep.files import archives
from data_prep.files.sources import finding
from data_prep.reading import Reading, TextReader, merge_remarks
from tests.helpers import json_lines, story

LINES = ["Zoé sees a cat & an owl.", "Bo finds the old boat."]


def zipped(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


def workbook(sheets, corner="A1", hidden=()):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"default_date_format": "d mmm yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.hide() if name in hidden else sheet.activate()
            for number, row in enumerate(rows, int(corner[1:])):
                sheet.write_row(f"{corner[0]}{number}", row)
    return out.getvalue()


def docx(body):
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    document = f'<w:document xmlns:w="{space}"><w:body>{body}</w:body></w:document>'
    return zipped({"word/document.xml": document})


def epub(*chapters):
    """Stored and listed backwards: only the spine has the order."""
    numbers = range(len(chapters))
    item = '<item id="c{0}" href="{0}.xhtml" media-type="application/xhtml+xml"/>'.format
    package = (
        '<package xmlns="http://www.idpf.org/2007/opf" version="3.0"><metadata/>'
        f"<manifest>{''.join(map(item, numbers[::-1]))}</manifest><spine>"
        + "".join(f'<itemref idref="c{i}"/>' for i in numbers)
        + "</spine></package>"
    )
    container = (
        '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles>'
        '<rootfile full-path="b/book.opf" media-type="application/oebps-package+xml"/>'
        "</rootfiles></container>"
    )
    files = {"mimetype": "application/epub+zip", "META-INF/container.xml": container}
    pages = {f"b/{i}.xhtml": chapters[i] for i in numbers[::-1]}
    return zipped(files | {"b/book.opf": package} | pages)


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


PAGE = """<!DOCTYPE html><html><head><title>Owls</title><style>p { margin: 0 }</style></head>
<body><nav><a href="/">Home</a></nav><script>let a = "<p>";</script><!-- a note -->
<div><p><span>Z</span>o&eacute; <b>sees</b> a cat
   &amp; an <a href="owl.html">owl</a>.</p></div>
<table><tr><td><ul><li>Bo finds the old boat.</li></ul></td></tr></table></body></html>
"""
SRT = """1
00:00:01,000 --> 00:00:02,500
{\\an8}<i>Zoé sees</i> a cat & an owl.

2
00:00:03,000 --> 00:00:04,000
<font color="red">Bo finds the old boat.</font>
"""
VTT = """WEBVTT
Kind: captions

NOTE made by hand

STYLE
::cue { color: red }

opening
00:01.000 --> 00:02.500 align:start
<v Ada>Zoé sees a cat &amp; an owl.</v>

closing
00:03.000 --> 00:04.000
Bo finds the old boat.
"""
ROLLING = "WEBVTT\n\n" + "\n\n".join(
    f"00:00:0{i}.000 --> 00:00:0{i + 1}.000\n{text}"
    for i, text in enumerate(
        [
            " \nZoé<00:00:00.500><c> sees a cat &amp; an owl.</c>",
            f"{LINES[0]}\n ",
            f"{LINES[0]}\nBo<00:00:02.500><c> finds the old boat.</c>",
            f"{LINES[1]}\n ",
        ]
    )
)
WORD = (
    "<w:p><w:r><w:t>Zoé se</w:t></w:r><w:r><w:rPr><w:b/></w:rPr><w:t>es a cat &amp; an owl.</w:t>"
    "</w:r><w:del><w:r><w:delText>No.</w:delText></w:r></w:del>"
    "<w:ins><w:r><w:br/><w:t>Bo finds the old boat.</w:t></w:r></w:ins></w:p>"
)
FILES = {
    "a.html": PAGE.encode(),
    "b.HTM.gz": gzip.compress(PAGE.encode(), mtime=0),
    "c.srt": SRT.encode(),
    "d.srt": ("\ufeff\n" + SRT).replace("\n", " \r\n").encode(),
    "e.vtt": VTT.encode(),
    "f.vtt": ROLLING.encode(),
    "g.docx": docx(WORD),
    "h.epub": epub(*map(chapter, LINES)),
    "i.pdf": pdf(*LINES),
    "j.xlsx": workbook({"Items": [["n", "text"], *enumerate(LINES)]}),
}


def save(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content)
    return name


def read(name, **settings):
    """The lines that have text, and what was said."""
    reading = Reading(**settings)
    with finding(Path("scratch"), reading.version) as finder:
        files = finder.files([name])
        reader = TextReader(reading.decided_for(files))
        text = b"".join(reader.read(files)).replace(b"\xff", b"\n").decode()
    return [*filter(None, text.split("\n"))], "\n".join(merge_remarks(files, reader.remarks(files)))


@pytest.mark.parametrize("name", FILES)
def test_the_words_are_read_scored_and_evaluated(cli, stored, name):
    lines, said = read(save(name, FILES[name]))
    assert lines == LINES and said.startswith(f"{name}: reading the ")
    results = json_lines(cli("score", "bigram", name, "--json").out)
    assert [result["text"] for result in results if result["text"]] == LINES
    (result,) = json_lines(cli("eval", "bigram", name, "--json").out)
    assert 0 <= result["bytes"] - len("\n".join(LINES).encode()) <= 2


@pytest.mark.parametrize("name", ["shelf", "shelf/[a-j]*", "shelf.zip"])
def test_a_folder_yields_every_format(name):
    files = FILES | {"README.pdf": pdf("About"), "~$j.xlsx": b"\1Ada"}
    save("shelf.zip", zipped(files))
    for file, content in files.items():
        save(f"shelf/{file}", content)
    assert read(name)[0] == LINES * len(FILES)


@pytest.mark.parametrize(("name", "content"), [("a.html", PAGE), ("a.srt", SRT), ("a.vtt", VTT)])
def test_markup_is_kept_as_text_and_in_version_2(name, content):
    save(name, content.encode())
    lines = [*filter(None, content.split("\n"))]
    assert read(name, format="text") == read(name, version=2) == (lines, "")
    assert (
        read(save("unnamed", content.encode("utf-16")), format=name[2:], encoding="utf-16")[0]
        == LINES
    )


def test_a_folder_of_version_2_yields_no_new_format():
    for file, content in (FILES | {"own.json": b'["Cy sings."]'}).items():
        save(f"shelf/{file}", content)
    assert read("shelf", version=2)[0] == ["Cy sings."]


@pytest.mark.parametrize(
    ("part", "count"),
    [("<font>Ada<br>", 3000), ("<div>Ada", 400), ("<html><body><p>Ada</p></body></html>", 2)],
)
def test_an_untidy_page_is_read_to_its_end(part, count):
    assert read(save("a.html", (part * count).encode()))[0] == ["Ada"] * count


def test_a_word_that_a_pdf_line_split_is_whole():
    assert read(save("a.pdf", pdf("Bo finds the har-\nbour.")))[0] == ["Bo finds the harbour."]


@pytest.mark.parametrize("header", [["n", "text"], ["n", "Satz"], None])
@pytest.mark.parametrize("corner", ["A1", "C4"])
def test_the_sheet_with_the_text_is_read_and_named(header, corner):
    texts = [*dict.fromkeys(story(9).splitlines()), 'said "yes"; left\r\nat noon']
    table = [["Spring study"], [], header] if header else []
    sheets = {
        "Old": [["text"], ["Not this."]],
        "Notes": [["Made in May"]],
        "Items": [*table, *enumerate(texts)],
        "Empty": [],
    }
    lines, said = read(save("a.xlsx", workbook(sheets, corner, hidden=["Old"])))
    assert lines == "\n".join(texts).splitlines()
    assert "reading the sheet 'Items', and not 'Notes'\n" in said + "\n"


def test_a_column_finds_its_sheet_and_cells_read_as_they_are_shown():
    row = [7, 2.5, datetime.date(2020, 5, 1), True, None, " Ada; Bo"]
    sheets = {"Long": [["review"], [story(9)]], "Short": [[*"abcde", "said"], row]}
    reader = TextReader(Reading(column="said"))
    (found,) = reader.entries(Path(save("a.xlsx", workbook(sheets))), whole=True)
    assert [*found.fields.values()] == ["7", "2.5", "2020-05-01", "TRUE", "", " Ada; Bo"]
    assert not reader.begins_with_mark(Path("a.xlsx"))


LOCK = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O({'o' * 32})/U({'u' * 32})>>/ID[(a)(a)]"
OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        *((name, FILES[name][:90], "damaged") for name in ("g.docx", "h.epub", "i.pdf", "j.xlsx")),
        ("a.docx", FILES["j.xlsx"], "not a Word document"),
        ("a.epub", FILES["g.docx"], "not an EPUB book"),
        ("a.vtt", b"Only words.\n", "not WebVTT"),
        ("a.srt", SRT.replace("00:00:03,000", "00:03").encode(), "damaged"),
        ("a.html", "<p>é".encode("cp1252"), "--encoding"),
        ("a.html", b"<div>Ada" * 3000, "nested too deeply"),
        ("a.html", b"<!-- nothing -->", "empty"),
        ("a.epub", epub(b"\x9c\xfe\x01"), "locked"),
        ("a.pdf", pdf(""), "scanned"),
        ("a.pdf", pdf("Ada", trailer=LOCK), "needs a password"),
        ("a.xlsx", OLD_OFFICE, "has a password"),
        ("a.xlsx", workbook({"Empty": []}), "empty"),
        ("a.xls", OLD_OFFICE, "save it as .xlsx"),
        ("a.doc", OLD_OFFICE, "save it as .docx"),
        ("a.JPG", b"\xff\xd8\xff\xe0", "an image"),
        ("a.7z", b"7z\xbc\xaf", "unpack it"),
        ("a.csv", FILES["j.xlsx"], "--format xlsx"),
        ("a", b"%PDF-1.7\n%\xe2\xe3", "--format pdf"),
        ("a.bin", b"\x93\x01\0\0\0", "binary file in no format"),
    ],
    ids=range(23),
)
def test_a_file_that_cannot_be_read_gets_its_cause(cli, name, content, cause):
    refusal = cli("prepare", "--text", save(name, content), refused=True).err
    assert cause in refusal and ("--encoding" in refusal) == (cause == "--encoding")


@pytest.mark.parametrize("name", ["g.docx", "h.epub", "j.xlsx"])
def test_a_document_unpacks_within_the_limit_of_archives(monkeypatch, name):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(UserError, match="the limit is 100 bytes"):
        read(save(name, FILES[name]))


@pytest.mark.parametrize(
    ("name", "module"), [("g.docx", "mammoth"), ("h.epub", "fast_ebook"), ("i.pdf", "pypdfium2")]
)
def test_a_missing_reader_names_its_extra(monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=r"pip install '\.\[documents\]'"):
        read(save(name, FILES[name]))

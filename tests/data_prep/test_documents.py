"""Workbooks, web pages, subtitles, Word documents, EPUB books and PDF files."""

import datetime
import gzip
import sys
from pathlib import Path

import pytest

from data_prep.errors import UserError
from data_prep.files import archives
from data_prep.reading import Reading, TextReader
from tests.data_prep.files import (
    chapter,
    docx,
    epub,
    pdf,
    read,
    save,
    with_escapes,
    workbook,
    zipped,
)
from tests.helpers import json_lines, story

LINES = ["Zoé sees a cat & an owl.", "Bo finds the old boat."]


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
    [("<font>Ada<br>", 3000), ("<div>Ada", 3000), ("<html><body><p>Ada</p></body></html>", 2)],
)
def test_an_untidy_page_is_read_to_its_end(part, count):
    assert read(save("a.html", (part * count).encode()))[0] == ["Ada"] * count


def test_a_word_that_a_pdf_line_split_is_whole():
    assert read(save("a.pdf", pdf("Bo finds the har-\nbour.")))[0] == ["Bo finds the harbour."]
    lines, _ = read(save("a.pdf", pdf("A well-known owl is well-\nknown.")))
    assert lines == ["A well-known owl is well-known."]


def test_a_page_of_a_pdf_that_may_be_a_scan_is_named():
    picture = "x)' ET BI /W 1 /H 1 /BPC 8 /CS /G ID a EI BT ("
    content = pdf("Ada", "", picture).replace(b"(x)'", b"    ")
    lines, said = read(save("a.pdf", content))
    assert lines == ["Ada"] and "page(s) 3 hold only pictures" in said


def test_a_book_whose_fonts_alone_are_encrypted_is_open():
    files = {"META-INF/encryption.xml": DRM.format("b/font.otf"), "b/font.otf": "Qx7"}
    assert read(save("a.epub", epub(chapter("Ada"), files=files)))[0] == ["Ada"]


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
DRM = '<encryption><EncryptedData><CipherReference URI="{}"/></EncryptedData></encryption>'
OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        *((name, FILES[name][:90], "damaged") for name in ("g.docx", "h.epub", "i.pdf", "j.xlsx")),
        ("a.docx", FILES["j.xlsx"], "not a Word document"),
        ("a.epub", FILES["g.docx"], "not an EPUB book"),
        ("a.vtt", b"Only words.\n", "not WebVTT"),
        ("a.srt", b"Only words.\n", "not SubRip"),
        ("a.html", "<p>é".encode("cp1252"), "--encoding"),
        ("a.docx", docx('<w:altChunk r:id="a"/>'), "open it in Word"),
        ("a.epub", epub("Qx7", files={"META-INF/encryption.xml": DRM.format("b/0.xhtml")}), "DRM"),
        ("a.xlsx", with_escapes("_xD83D_ alone"), "a.xlsx, row 2: half"),
        ("a.arrow", b"ARROW1 and no more", "not a whole Arrow file"),
        ("a.html", b"<!-- nothing -->", "empty"),
        ("a.epub", epub(b"\x9c\xfe\x01"), "locked"),
        ("a.pdf", pdf(""), "scanned"),
        ("a.pdf", pdf("Ada", trailer=LOCK), "needs a password"),
        ("a.xlsx", OLD_OFFICE, "has a password"),
        ("a.xlsx", workbook({"Empty": []}), "empty"),
        ("a.docx", b"", "is empty"),
        ("a.json", b"```json\n[]\n```", "column 1, by '```json"),
        ("a.xls", OLD_OFFICE, "save it as .xlsx"),
        ("a.doc", OLD_OFFICE, "save it as .docx"),
        ("a.JPG", b"\xff\xd8\xff\xe0", "an image"),
        ("a.7z", b"7z\xbc\xaf", "unpack it"),
        ("a.csv", FILES["j.xlsx"], "--format xlsx"),
        ("a", b"%PDF-1.7\n%\xe2\xe3", "--format pdf"),
        ("a.bin", b"\x93\x01\0\0\0", "binary file in no format"),
    ],
    ids=range(28),
)
def test_a_file_that_cannot_be_read_gets_its_cause(cli, name, content, cause):
    refusal = cli("prepare", "--text", save(name, content), refused=True).err
    assert cause in refusal and ("--encoding" in refusal) == (cause == "--encoding")


@pytest.mark.parametrize("name", ["g.docx", "h.epub", "j.xlsx"])
def test_a_document_unpacks_within_the_limit_of_archives(monkeypatch, name):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(UserError, match="the limit is 100 bytes"):
        read(save(name, FILES[name]))


def test_a_missing_reader_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    monkeypatch.delitem(sys.modules, "data_prep.files.documents.pdf", raising=False)
    monkeypatch.delattr("data_prep.files.documents.pdf", raising=False)
    with pytest.raises(UserError, match=r"pip install '\.\[documents\]'"):
        read(save("a.pdf", FILES["i.pdf"]))


MAILBOX = b"From ada@example.org Mon Mar  2 10:00:00 2026\nSubject: Owls\n\nQW4gb3ds\n"


@pytest.mark.parametrize(
    ("name", "content", "what"),
    [
        ("a.mbox", MAILBOX, "a mailbox"),
        ("Inbox", MAILBOX, "a mailbox"),
        ("a.ipynb", b'{"cells": []}', "a Jupyter notebook"),
        ("a.warc.gz", gzip.compress(b"WARC/1.0\r\n", mtime=0), "WARC"),
        ("a.txt", b"{\\rtf1 Ada}", "Rich Text"),
        ("a.doc", b"<html>Ada</html>", "save it as .docx"),
        ("a", FILES["i.pdf"].replace(b"\xe9", b"e"), "--format pdf"),
    ],
    ids=range(7),
)
def test_a_format_that_would_pass_for_text_is_named(name, content, what):
    with pytest.raises(UserError, match=f"^{name} is .*{what}.*--format text"):
        read(save(name, content))
    assert read(name, format="text")[0] == read(name, version=3)[0] != []


def test_a_text_may_begin_with_from():
    text = "From noon to 12:30 we sat.\nThen we left.\n"
    assert read(save("a.txt", text.encode()))[0] == text.splitlines()

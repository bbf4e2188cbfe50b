"""A run that began under version 3 of the rules finds its very same text, faults included."""

import hashlib
import json
import sys
import zipfile
from pathlib import Path

import pytest

from data_prep.errors import UserError
from data_prep.files.sources import finding
from data_prep.reading import Reading, TextReader
from tests.data_prep import files
from tests.data_prep.files import save

CUE = "00:00:01.000 --> 00:00:02.000\n"
LINK = zipfile.ZipInfo("link.txt")
LINK.external_attr = 0o120777 << 16
TURNS = [{"role": "user", "content": [{"type": "input_text", "text": word} for word in "ab"]}]
FIELD = "<w:r><w:t>See </w:t></w:r><w:fldSimple><w:r><w:t>the table</w:t></w:r></w:fldSimple>"

# Today's rules read each of these otherwise, or refuse it.
CASES = {
    "a.html": b"<article>Ada</article><aside>Bo</aside><p hidden>Cy</p><td>a<td>b",
    "a.srt": f"1\n{CUE.replace('.', ',')}I <3 you, and 2 > 1\n".encode(),
    "a.vtt": f"WEBVTT\n\n{CUE} \nAda\n\n{CUE}Bo\n".encode(),
    "a.docx": files.docx(f"<w:p>{FIELD}<w:r><w:t> below.</w:t></w:r></w:p>"),
    "a.epub": files.book(
        files.item("a", "a.xhtml") + files.item("b", "b%20c.xhtml"),
        '<itemref idref="a"/><itemref idref="b"/>',
        {"b/a.xhtml": files.chapter("Ada"), "b/b c.xhtml": files.chapter("Bo")},
    ),
    "a.pdf": files.pdf("A well-known owl is well-\nknown."),
    "a.xlsx": files.workbook({"Items": [["text"], ["img_x1024_a"]]}),
    "a.mbox": b"From ada Mon Mar  2 10:00:00 2026\nSubject: Owls\n",
    "a.arrow": b"Plain text.\n",
    "titles.json": json.dumps(
        [{"title": f"Owl {w}", "turns": {w: "Ada sees"}, "more": {w: "Bo sees"}} for w in "ab"]
    ).encode(),
    "parts.jsonl": json.dumps({"text": TURNS}).encode(),
    "names.zip": files.zipped_with_raw_names({"é1.txt".encode(): "Ada", "고1.txt".encode(): "Bo"}),
    "link.zip": files.zipped({LINK: "a.txt", "a.txt": "Ada", "b\\README": "Bo"}),
    "shelf.zip": files.zipped({"a.json": '["Ada"]', "b.txt.zst": files.zstandard(b"Bo")}),
}
# Taken from the release that had version 3.
DIGESTS = {
    "a.html": "b40fd5d8c99a8bf5",
    "a.srt": "126322e2d34237bf",
    "a.vtt": "881159da90c6f286",
    "a.docx": "e05f7071ad68cc63",
    "a.epub": "c4b7d45359e10813",
    "a.pdf": "d95481c33620302b",
    "a.xlsx": "220b890d27d138e7",
    "a.mbox": "c742c57c87b40b1c",
    "a.arrow": "f03dbaa1a314d01d",
    "titles.json": "eb1427ab3dbc98be",
    "parts.jsonl": "09f228d5f39b04fd",
    "names.zip": "8a1309b356c82f59",
    "link.zip": "8a0d78f2b4d3700d",
    "shelf.zip": "f95bafbdd342b60e",
}


def digest(name, version):
    with finding(Path("scratch"), version) as finder:
        found = finder.files([save(name, CASES[name])])
        text = b"".join(TextReader(Reading(version=version).decided_for(found)).read(found))
    return hashlib.sha256(text).hexdigest()[:16]


@pytest.mark.parametrize("name", CASES)
def test_the_text_is_as_it_was(name):
    assert digest(name, 3) == DIGESTS[name]
    try:
        today = digest(name, Reading.version)
    except UserError:
        today = None
    assert today != DIGESTS[name]


def test_such_a_run_scores_by_todays_rules():
    reading = Reading("stream", version=3)
    rows = TextReader(reading, trained_on=reading).entries(Path(save("a.srt", CASES["a.srt"])))
    assert [row.text for row in rows] == ["I <3 you, and 2 > 1"]


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("a.html", "inscriptis"),
        ("a.vtt", "webvtt"),
        ("a.docx", "mammoth"),
        ("a.epub", "fast_ebook"),
    ],
)
def test_only_such_a_run_needs_the_earlier_libraries(monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert digest(name, Reading.version)
    with pytest.raises(UserError, match=r"pip install '\.\[earlier-readers\]'"):
        digest(name, 3)

"""Seeded documents of each format: the words that went in come out, in order, and no others."""

import html
import io
import json
import random
import struct
import tarfile
import unicodedata
import zipfile
import zlib
from pathlib import Path
from urllib.parse import quote

import pyarrow
import pyarrow.feather
import pytest

from data_prep.files.documents import pages
from tests.data_prep.files import (
    book,
    chapter,
    docx,
    epub,
    item,
    pdf,
    read,
    save,
    with_escapes,
    workbook,
    zipped,
    zipped_with_raw_names,
    zstandard,
)

STEMS = ["owl", "Zoé", "고래", "船", "😀", "<3", "a>b", "R&copy", "x<y", "it's", "-->", "{a}", "7"]


@pytest.fixture(params=range(12))
def draw(request):
    return random.Random(request.param)


class Words:
    """Deals out words that all differ, and remembers them."""

    def __init__(self, draw, stems=STEMS):
        self.dealt, self._draw, self._stems = [], draw, stems

    def __call__(self, most=4):
        count, first = self._draw.randint(1, most), len(self.dealt)
        self.dealt += [f"{self._draw.choice(self._stems)}{first + i}q" for i in range(count)]
        return " ".join(self.dealt[first:])


def words_of(name, content, **settings):
    content = content.encode() if isinstance(content, str) else content
    return " ".join(read(save(name, content), **settings)[0]).split()


SHEET = """<style>.gone, .tab { display: none } .tab.open { display: block }
.verse > u { display: block } p::before { display: none } .row { display: flex }
@media print { .screen { display: none } }</style>"""
BLOCKS = [
    *(f"<{tag}>{{}}</{tag}>" for tag in ("div", "article", "aside", "main", "header", "footer")),
    *(f"<{tag}>{{}}</{tag}>" for tag in ("section", "address", "blockquote", "center", "figure")),
    "<ul><li>{}<li>{}</ul>",
    "<dl><dt>{}<dd>{}</dl>",
    "<table><caption>{}</caption><tr><th>{}<td>{}<tr><td>{}</table>",
    "<details open><summary>{}</summary>{}</details>",
    "<fieldset><legend>{}</legend>{}</fieldset>",
    "<div>{}<br>{}<hr>{}</div>",
    "<div class='tab open'>{}</div>",
    "<div class=screen>{}</div>",
    "<div class=verse><u>{}</u><u>{}</u></div>",
    "<div class=row><i>{}</i><i>{}</i></div>",
    "<div hidden style='display: block'>{}</div>",
    "<div style='visibility:hidden'>NO<div style='visibility:visible'>{}</div></div>",
    "<section><p hidden>NO<section>{}</section></section>",
    "<section><aside hidden><div>NO</aside>{}</section>",
]
UNSHOWN = [
    *(f"<{tag}>NO</{tag}>" for tag in ("script", "template", "dialog", "noscript", "video")),
    "<!-- NO -->",
    "<span hidden>NO</span>",
    "<span style='color: red; DISPLAY : None !important'>NO</span>",
    "<span class=gone>NO</span>",
    "<span class=tab>NO</span>",
    "<img alt=NO>",
]


def page_of(draw, words, depth=3):
    if not depth or draw.random() < 0.2:
        text = words()
        cut = draw.randrange(len(text))  # markup may stand inside a word
        first, rest = html.escape(text[:cut]), html.escape(text[cut:])
        return f"{first}{draw.choice(UNSHOWN)}<b>{rest}</b>"
    start, *pieces = draw.choice(BLOCKS).split("{}")
    return start + "".join(page_of(draw, words, depth - 1) + piece for piece in pieces)


def whole_page(draw, words):
    body = "".join(f"<div>{page_of(draw, words)}</div>" for _ in range(8))
    return f"<!DOCTYPE html><title>NO</title>{SHEET}{body}"


def test_a_web_page(draw):
    words = Words(draw)
    assert words_of("a.html", whole_page(draw, words)) == words.dealt


@pytest.mark.long
def test_a_web_page_has_the_words_that_chromium_shows(page):
    for seed in range(20):
        draw = random.Random(seed)
        page.set_content(content := whole_page(draw, Words(draw)))
        assert words_of("a.html", content) == page.evaluate("document.body.innerText").split()


@pytest.mark.parametrize(
    ("page", "lines"),
    [
        ("<details><summary>Fares</summary>Two coins.</details>", ["Fares", "Two coins."]),
        ("<p>Ada</p><p hidden=until-found>Bo</p>", ["Ada", "Bo"]),
        ("<body style='display:none'>Ada", ["Ada"]),
        ("<nav><a>Home</a><main>Ada</main>", ["Home", "Ada"]),
        ("<h2><button>Why?</button></h2><h2>So<button>Copy</button></h2>", ["Why?", "So"]),
        ("<ruby>漢<rt>かん<rb>字<rp>(<rt>じ<rp>)</ruby>だ", ["漢字だ"]),
        ("<p>har&shy;bour<a role=doc-noteref>[1]</a> <a role=doc-noteref>owl</a>", ["harbour owl"]),
        ("<table><tr><td>a<td>b<tr><td>c</table><pre>d\n  e</pre>", ["a\tb", "c", "d", "  e"]),
        ("<p style='white-space: pre-wrap'>Ada\nBo", ["Ada", "Bo"]),
        ("<?xml version='1.0'?><script/><p>a<br></br>b<![CDATA[<c>]]></p>", ["a", "b<c>"]),
        ("<meta charset=iso-8859-1>“Zoé”".encode("cp1252"), ["“Zoé”"]),
        ("<meta charset=iso-8859-1>“Zoé”", ["“Zoé”"]),
        ("<p>고래".encode("utf-16"), ["고래"]),
    ],
    ids=range(13),
)
def test_what_is_odd_in_a_page(page, lines):
    assert read(save("a.html", page if isinstance(page, bytes) else page.encode()))[0] == lines


def test_the_gaps_in_a_page():
    page = "<h1>a</h1><p>b<button>NO</button>c<br>d<ul><li>e<li>f</ul>"
    page += "<pre><b>g</b>\n\n<b> h</b>\n</pre>"
    assert pages.words(page, print) == "a\n\nb c\nd\n\ne\nf\n\ng\n\n h\n"


def test_a_page_that_hides_most_of_its_words_says_so():
    lines, said = read(save("a.html", b"Loading<div hidden>Ada sees a cat and an owl.</div>"))
    assert lines == ["Loading"] and "hides most of its words" in said


@pytest.mark.parametrize("kind", ["srt", "vtt"])
def test_subtitles(draw, kind):
    words = Words(draw)
    tags = ["{}", "{}", "<i>{}</i>", '<font color="red">{}</font>', r"{{\an8}}{}", "<v Ada>{}"]
    tags += ["<c.loud>{}</c>", "<ruby>{}<rt>NO</rt></ruby>", " \n{}"]
    timings = ["00:00:01,000 --> 00:00:02,000", "00:01.000 --> 00:02.000 line:0", "0:0:1,5-->0:0:2"]
    blocks = ["WEBVTT NO\nKind: NO", "STYLE\n::cue { NO }"] if kind == "vtt" else []
    for number in range(20):
        texts = (words() for _ in range(draw.randrange(3)))
        lines = [draw.choice(tags).format(html.escape(t) if kind == "vtt" else t) for t in texts]
        label = draw.choice([f"{number}\n", "", "NO name\n" if kind == "vtt" else f" {number} \n"])
        blocks.append(label + "\n".join([draw.choice(timings), *lines]))
        if draw.random() < 0.2:
            blocks.append("NOTE NO\nNO" if kind == "vtt" else words())  # a blank line in a cue
    content = draw.choice(["\n\n", "\n\n\n", "\n \n"]).join(blocks)
    assert words_of(f"a.{kind}", content.replace("\n", draw.choice(["\n", "\r\n"]))) == words.dealt


@pytest.mark.parametrize(
    ("cues", "lines"),
    [
        (["42", "1984\n7"], ["42", "1984", "7"]),
        (["No.", "No.", "<c>No.</c>"], ["No.", "No.", "No."]),
        (["a", "a\nb", "a\nb\nc", "b\nc\nd", "d"], [*"abcd"]),
        (["a<br>b\\Nc"], [*"abc"]),
    ],
)
def test_what_is_odd_in_a_cue(cues, lines):
    content = "".join(f"{i}\n00:00:01,000 --> 00:00:02,000\n{c}\n\n" for i, c in enumerate(cues))
    assert read(save("a.srt", content.encode()))[0] == lines
    assert read(save("a.srt", content.replace("\n\n", "\n").encode()))[0] == lines


def run(text, look=""):
    text = f'<w:t xml:space="preserve">{html.escape(text)}</w:t>'
    return f"<w:r><w:rPr>{look}</w:rPr>{text}</w:r>"


def either(newer, older):
    choices = f"<mc:Choice>{newer}</mc:Choice><mc:Fallback>{older}</mc:Fallback>"
    return f"<mc:AlternateContent>{choices}</mc:AlternateContent>"


BEGIN, RESULT, END = (
    f'<w:r><w:fldChar w:fldCharType="{mark}"/></w:r>' for mark in ("begin", "separate", "end")
)
CODE = "<w:r><w:instrText>NO</w:instrText></w:r>"
CONTROL = "<w:sdt><w:sdtPr/><w:sdtContent>{}</w:sdtContent></w:sdt>"
AROUND_RUNS = [
    *(f"<w:{tag}>{{}}</w:{tag}>" for tag in ("fldSimple", "hyperlink", "smartTag", "customXml")),
    *(f"<w:{tag}>{{}}</w:{tag}>" for tag in ("ins", "moveTo", "bdo", "dir")),
    CONTROL,
    f"{BEGIN}{CODE}{BEGIN}{CODE}{RESULT}{run('NO')}{END}{RESULT}{{}}{END}",
    f"<w:r><w:ruby><w:rt>{run('NO')}</w:rt><w:rubyBase>{{}}</w:rubyBase></w:ruby></w:r>",
    either("<w:drawing/>", "{}"),
    either("{}", run("NO")),
    f"<w:moveFrom>{run('NO')}</w:moveFrom>{{}}",
    "<w:del><w:r><w:tab/><w:delText>NO</w:delText></w:r></w:del>{}",
    run("NO", "<w:vanish/>") + run("NO", '<w:rStyle w:val="Secret"/>') + "{}",
    f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{run('NO')}</w:sdtContent></w:sdt>{{}}",
]
AROUND_PARAGRAPHS = [
    "{}",
    CONTROL,
    "<w:tbl><w:tr><w:tc>{}</w:tc></w:tr></w:tbl>",
    f"<w:tbl><w:tr><w:trPr><w:del/></w:trPr><w:tc><w:p>{run('NO')}</w:p></w:tc></w:tr></w:tbl>{{}}",
]


def word_paragraph(draw, words, marks=""):
    text = words()
    cut = draw.randrange(len(text))
    halves = [run(text[:cut]), run(text[cut:], '<w:vanish w:val="0"/>')]
    for _ in range(2):
        halves = [draw.choice(AROUND_RUNS).format(half) for half in halves]
    box = ""
    if draw.random() < 0.2:  # its words follow the paragraph's
        inside = f"<w:txbxContent>{word_paragraph(draw, words)}</w:txbxContent>"
        box = f"<w:r>{either(inside, inside)}</w:r>"
    look = "<w:pPr><w:tabs><w:tab/></w:tabs></w:pPr>"
    return draw.choice(AROUND_PARAGRAPHS).format(f"<w:p>{look}{box.join(halves)}{marks}</w:p>")


def test_a_word_document(draw):
    words, kinds = Words(draw), draw.choices(["footnote", "endnote"], k=12)
    marks = (f'<w:r><w:{kind}Reference w:id="{i}"/></w:r>' for i, kind in enumerate(kinds))
    body = "".join(word_paragraph(draw, words, mark) for mark in marks)
    notes = {f"{k}s": f'<w:{k} w:id="99"><w:p>{run("NO")}</w:p></w:{k}>' for k in kinds}
    for i, kind in enumerate(kinds):
        notes[f"{kind}s"] += f'<w:{kind} w:id="{i}">{word_paragraph(draw, words)}</w:{kind}>'
    styles = '<w:style w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>'
    assert words_of("a.docx", docx(body, styles=styles, **notes)) == words.dealt


def formula(tag, **parts):
    inside = "".join(f"<m:{p}><m:r><m:t>{text}</m:t></m:r></m:{p}>" for p, text in parts.items())
    return f"<m:oMath><m:{tag}>{inside}</m:{tag}></m:oMath>"


@pytest.mark.parametrize(
    ("paragraph", "lines"),
    [
        (
            f"<w:pPr><w:rPr><w:del/></w:rPr></w:pPr>{run('har')}</w:p><w:p>{run('bour')}",
            ["harbour"],
        ),
        ("<w:r><w:t>a</w:t><w:tab/><w:t>b</w:t><w:noBreakHyphen/><w:t>c</w:t></w:r>", ["a\tb-c"]),
        (f'<w:r><w:sym w:font="Symbol" w:char="F061"/></w:r>{run("-helix")}', ["α-helix"]),
        (formula("f", num="a+b", den="2") + formula("d", e="x"), ["(a+b)/2(x)"]),
        (formula("sSup", e="x", sup="2") + formula("rad", e="y"), ["x^2√(y)"]),
        (f'{run("Ada")}<w:r><a:relIds r:dm="diagramData"/></w:r>', ["Ada", "Bo"]),
        (f"{BEGIN}{CODE}</w:p><w:p>{run('Ada')}", ["Ada"]),
    ],
    ids=range(7),
)
def test_what_is_odd_in_a_word_document(paragraph, lines):
    content = docx(f"<w:p>{paragraph}</w:p>", diagramData="<a:p><a:r><a:t>Bo</a:t></a:r></a:p>")
    assert read(save("a.docx", content))[0] == lines


def test_a_book(draw):
    words, manifest, spine = Words(draw), [item("nav", "nav.xhtml", 'properties="nav"')], ""
    files = {"b/nav.xhtml": chapter("NO"), "b/a.css": ".gone { display: none }"}
    for i in range(10):
        name = f"{draw.choice(['part ', 'café', '고래', '100%', 'a+b', 'sub/'])}{i}.xhtml"
        link = draw.choice([quote(name), name, f"./{quote(name)}#top", f"../b/{quote(name)}"])
        encoding = draw.choice(["utf-8", "utf-8-sig", "utf-16", "iso-8859-1", "shift_jis"])
        page = (
            f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?><html><head><title/>'
            '<script src="a.js"/><link rel="stylesheet" href="/b/a.css"/></head><body>'
            f'<a hidden=""/><p class="gone">NO</p><p>{html.escape(words())}&nbsp;</p></body></html>'
        )
        stored = draw.choice([name, name.upper(), unicodedata.normalize("NFD", name)])
        files[f"b/{stored}"] = page.encode(encoding, "xmlcharrefreplace")
        manifest.append(item(f"c{i}", link))
        if i < 9:  # the last is of notes, outside the spine
            linear = draw.choice(["yes", "no"])
            spine += f'<itemref idref="c{i}" linear="{linear}"/>' * draw.randint(1, 2)
    draw.shuffle(manifest)
    assert words_of("a.epub", book("".join(manifest), spine, files)) == words.dealt


def test_a_chapter_that_a_book_lacks_is_named():
    manifest = item("a", "a.xhtml") + item("b", "b.xhtml")
    manifest += '<item id="cover" href="a.png" media-type="image/png"/>'
    spine = "".join(f'<itemref idref="{name}"/>' for name in ("cover", "a", "b", "c"))
    files = {"b/b.xhtml": chapter("Bo"), "b/a.png": b"\x89PNG"}
    lines, said = read(save("a.epub", book(manifest, spine, files)))
    assert lines == ["Bo"] and "lacks 2 of the chapters that it lists: a.xhtml, c" in said
    assert "lacks" not in read(save("a.epub", epub(chapter("Bo"))))[1]


def test_a_pdf_file(draw):
    words = Words(draw, ["owl", "Zoé", "<3", "well-known", "it’s", "€"])
    texts = ["\n".join(words() for _ in range(draw.randint(1, 9))) for _ in range(4)]
    assert words_of("a.pdf", pdf(*texts)) == words.dealt


def test_a_workbook(draw):
    words = Words(draw, [*STEMS, "img_x1024_", "x005F_", '"', ",", "_x000D_"])
    cells = [words().replace(" ", draw.choice([" ", "\n", "\r\n"])) for _ in range(20)]
    content = workbook({"Items": [["n", "text"], *enumerate(cells)]})
    assert words_of("a.xlsx", content) == words.dealt


def test_an_emoji_that_a_workbook_has_as_two_escapes():
    assert words_of("a.xlsx", with_escapes("an _xD83D__xDE00_ owl")) == ["an", "😀", "owl"]


def as_a_tree(draw, texts):
    nodes = [("root", {"message": None, "parent": None, "children": ["0"]})]
    for i, text in enumerate(texts):
        content = draw.choice([{"parts": [{"picture": "NO"}, text]}, {"text": text}])
        message = {"id": "NO", "author": {"role": "user"}, "content": content}
        parent, children = nodes[-1][0], [str(i + 1)]
        nodes.append((str(i), {"message": message, "parent": parent, "children": children}))
    return {"mapping": dict(draw.sample(nodes, len(nodes)))}


def as_blocks(text, **kind):
    return [{**kind, "text": word} for word in text.split()]


CHATS = [
    lambda _, texts: {"conversations": [{"from": "human", "value": t} for t in texts]},
    lambda _, texts: {"log": {"turns": [{"speaker": "A", "utterance": t} for t in texts]}},
    lambda _, texts: {"contents": [{"role": "user", "parts": as_blocks(t)} for t in texts]},
    lambda _, texts: {
        "chat_messages": [
            {"sender": "human", "text": t, "content": [{"type": "text", "text": t}]} for t in texts
        ]
    },
    lambda draw, texts: {
        "messages": [
            {"role": "user", "content": draw.choice([t, as_blocks(t, type="input_text")])}
            for t in texts
        ]
    },
    as_a_tree,
]


@pytest.mark.parametrize("chat", CHATS, ids=range(len(CHATS)))
@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_chats(chat, name):
    words = Words(draw := random.Random(name))
    talks = ([words(9) for _ in range(draw.randint(1, 5))] for _ in range(30))
    chats = [{"id": f"NO{i}", "title": f"NO {i}", **chat(draw, t)} for i, t in enumerate(talks)]
    content = json.dumps(chats) if name == "a.json" else "\n".join(map(json.dumps, chats))
    assert words_of(name, content) == words.dealt


def tarred(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name.decode("utf-8", "surrogateescape"))
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    return out.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "cp949", "shift_jis"])
@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.zip", zipped_with_raw_names),
        ("a.tar", tarred),
        ("a.tar.zst", lambda files: zstandard(tarred(files))),
    ],
)
def test_an_archive_whose_names_are_readable_or_said_not_to_be(name, pack, encoding):
    words = Words(random.Random(encoding))
    files = {f"{i}船.txt".encode(encoding): words().encode() for i in range(5)}
    assert words_of(name, pack(files)) == words.dealt
    said = read(name)[1].encode().decode()
    assert ("0船.txt" in said) == (encoding == "utf-8") == ("not in UTF-8" not in said)


def test_a_zip_archive_with_a_second_name_a_link_and_backslashes():
    second, link = zipfile.ZipInfo("_.txt"), zipfile.ZipInfo("link.txt")
    name = struct.pack("<BL", 1, zlib.crc32(b"_.txt")) + "船.txt".encode()
    second.extra, link.external_attr = struct.pack("<HH", 0x7075, len(name)) + name, 0o120777 << 16
    content = zipped({second: "Bo", link: "NO", "a\\b.txt": "Ada", "a\\README.md": "NO"})
    lines, said = read(save("a.zip", content))
    assert lines == ["Ada", "Bo"] and "船.txt" in said and "as links or devices: link.txt" in said


def test_a_folder_that_hugging_faces_datasets_saved():
    save("set/dataset_info.json", b'{"description": "NO"}')
    save("set/more.jsonl.zst", zstandard(b'{"text": "Bo"}\n'))
    for name, text in {"data-00000-of-00001": "Ada", "cache-0123456789abcdef": "NO"}.items():
        pyarrow.feather.write_feather(pyarrow.table({"text": [text]}), Path(f"set/{name}.arrow"))
    assert read("set")[0] == ["Ada", "Bo"]

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import random
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow
import pyarrow.ipc
import pyarrow.parquet
import pytest

from data_prep import cache
from data_prep.errors import UserError
from data_prep.files import decoding
from data_prep.files.cleaning import END, clean, split_at_marker
from data_prep.prepared_text import TextSource, prepare_text
from data_prep.progress import Progress
from data_prep.reading import Reading, TextReader
from data_prep.tables import records
from tests.data_prep.files import zstandard
from tests.helpers import data_path, find_run, json_lines, shell, story

TEXT = "Zoé sees 고래,\n\nand a café.\n"
DOCUMENTS = ["Zoé, a cat", 'said "고래"\nand left', "the; end"]
AS_DOCUMENTS = b"".join(document.encode() + b"\xff" for document in DOCUMENTS)


def cleaned(name, content, **reading):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return b"".join(TextReader(Reading(**reading).decided_for([Path(name)])).read([Path(name)]))


def table(rows=None, **dialect):
    out = io.StringIO()
    rows = rows or [["id", "Text", "label"], *([i, d, "x"] for i, d in enumerate(DOCUMENTS))]
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return out.getvalue()


def prepared(*names, **source):
    return prepare_text(TextSource(text=names, **source), Reading(), Progress())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeff" + TEXT),
        ("a.txt", TEXT.replace("\n", "\r\n")),
        ("a.txt", TEXT.replace("\n", "\r")),
        ("a.txt", unicodedata.normalize("NFD", TEXT)),
        ("a.txt", TEXT + "\n \n\n"),
        ("a.txt", TEXT.replace("\n", " \t\n")),
        ("a.TXT", TEXT.rstrip()),
        ("a.txt.gz", gzip.compress(TEXT.encode(), mtime=0)),
        ("a.txt.BZ2", bz2.compress(TEXT.encode())),
        ("a.txt.zst", zstandard(TEXT[:9].encode()) + zstandard(TEXT[9:].encode())),
        ("a.xz", lzma.compress(TEXT.encode())),
    ],
)
def test_unclean_text_reads_as_the_clean_file(name, content):
    assert cleaned(name, content) == TEXT.encode()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", table()),
        ("a.CSV", "\ufeff" + table().replace("\n", "\r\n")),
        ("a.csv", table(delimiter=";")),
        ("a.csv", table(delimiter="|", quoting=csv.QUOTE_ALL).replace("|", ", ")),
        ("a.csv", "Export of May\n\n" + table() + ",,\n9,,x\n\n"),
        ("a.csv", "Export of May;;\n" + table(delimiter=";")),
        ("a.csv", table([["n", "review"], *enumerate(DOCUMENTS)])),
        ("a.tsv", table(delimiter="\t")),
        ("a.jsonl", "".join(json.dumps({"n": 1, "TEXT": d}) + "\n\n" for d in DOCUMENTS)),
        ("a.txt", "\n<|endoftext|>\n".join(DOCUMENTS)),
    ],
)
def test_records_read_alike_in_every_format(name, content):
    assert cleaned(name, content) == AS_DOCUMENTS


def test_parquet():
    out = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"n": [1, 2, 3, 4], "body": [*DOCUMENTS, None]}), out)
    assert cleaned("a.parquet", out.getvalue()) == AS_DOCUMENTS


@pytest.mark.parametrize("writer", [pyarrow.ipc.new_stream, pyarrow.ipc.new_file])
@pytest.mark.parametrize("compression", [None, "zstd"])
def test_arrow(writer, compression):
    out, table = io.BytesIO(), pyarrow.table({"n": range(900), "text": DOCUMENTS * 300})
    options = pyarrow.ipc.IpcWriteOptions(compression=compression)
    with writer(out, table.schema, options=options) as file:
        file.write_table(table, max_chunksize=500)
    assert cleaned("a.arrow", out.getvalue()) == AS_DOCUMENTS * 300
    with pytest.raises(UserError, match="not a whole Arrow file"):
        cleaned("a.arrow", out.getvalue()[:-99])


def test_exact_keeps_every_byte():
    raw = "\ufeffe\u0301 \r\n\n"
    assert cleaned("a.txt", raw, exact=True) == raw.encode()


@pytest.mark.parametrize(("encoding", "text"), [("cp949", "고래\n"), ("cp1252", "é€\n")])
def test_an_encoding_is_named_and_never_guessed(encoding, text):
    assert cleaned("a.txt", text.encode(encoding), encoding=encoding) == text.encode()
    with pytest.raises(UserError, match=r"a\.txt.*line 1, byte 0.*--encoding"):
        cleaned("a.txt", text.encode(encoding))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("given", ["utf-8", "latin-1"])
def test_a_byte_order_mark_names_the_one_encoding_to_give(encoding, given):
    content, named = ("\ufeff" + TEXT).encode(encoding), encoding[:6]
    with pytest.raises(UserError, match=f"give --encoding {named}$"):
        cleaned("a.txt", content, encoding=given)
    assert cleaned("a.txt", content, encoding=named) == TEXT.encode()


def test_where_chunks_end_changes_nothing():
    draw = random.Random(0)
    for _ in range(300):
        parts = ["e", "\u0301", "\n", " ", END, "\u1100", "\u1161", "<m>", "x" * 70]
        text = "".join(draw.choices(parts, k=30)) + END
        cuts = sorted(draw.sample(range(len(text)), 8))
        chunks = [text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert "".join(clean(chunks)) == "".join(clean([text]))
        assert "".join(split_at_marker(chunks, "<m>")) == "".join(split_at_marker([text], "<m>"))


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("a.txt", b"\x7fELF\x00\x00", [], "binary"),
        ("a.txt", b"", [], "empty"),
        ("a.jsonl", b'{"text": "a"}\n{"text": \n', [], "line 2"),
        ("a.csv", b'text\nfine\n"never closed\nmore\n', [], "line 3"),
        ("a.csv", b"a,b\nsome words,more words\n", [], "'a', 'b'"),
        ("a.csv", b"a,b\nsome words,more words\n", ["--column", "c"], "no column 'c'"),
        ("a.txt.gz", gzip.compress(story().encode(), mtime=0)[:-40], [], "truncated"),
        ("a.txt.zst", zstandard(story().encode())[:-40], [], "truncated"),
        ("a.txt.zst", b"\x28\xb5\x2f\xfd\0\xa8\x09\0\0a", [], "--long=31"),
        ("a.parquet", b"PAR1 and no more", [], "Parquet"),
        ("a.jsonl", b'{"text": "' + b"a" * 2000 + b'"}\n', [], "limit"),
        ("a.txt", b"words", ["--encoding", "klingon"], "unknown encoding"),
    ],
    ids=range(12),
)
def test_a_bad_file_gets_one_line_and_leaves_nothing(
    cli, monkeypatch, name, content, flags, message
):
    monkeypatch.setenv("ZOO_CACHE_DIR", "cache")
    for module in (decoding, records):
        monkeypatch.setattr(module, "MAX_RECORD_CHARACTERS", 1000)
    Path(name).write_bytes(content)
    assert message in cli("run", "bigram", "--text", name, *flags, refused=True).err
    assert not Path("runs").exists()
    assert all(path.suffix == ".lock" for path in Path("cache").glob("*/*"))


def test_documents_are_held_out_whole():
    documents = [f"document {i} of several words" for i in range(500)]
    Path("a.jsonl").write_text("".join(json.dumps({"text": d}) + "\n" for d in documents))
    text = prepared("a.jsonl", valid_fraction=0.2)
    train, valid = (text.path(s).read_bytes().split(b"\xff")[:-1] for s in ("train", "valid"))
    assert sorted(train + valid) == sorted(map(str.encode, documents))
    assert len(valid) == pytest.approx(100, abs=2)


def test_a_stream_gives_up_its_tail():
    text = prepared("story.txt")
    assert text.path("train").read_bytes() + text.path("valid").read_bytes() == story().encode()


@pytest.mark.parametrize("documents", ["stream", "lines"])
@pytest.mark.parametrize("valid", [(), ("other.txt",)])
def test_max_bytes_cuts_the_training_text_alone(documents, valid):
    Path("other.txt").write_text("Another text altogether.\n")

    def splits(max_bytes):
        source = TextSource(text=["story.txt"], valid=valid, max_bytes=max_bytes)
        text = prepare_text(source, Reading(documents), Progress())
        return text.path("train").read_bytes(), text.path("valid").read_bytes()

    train, validation = splits(None)
    whale = train.index("고".encode(), 1000)
    assert splits(whale + 1) == (train[:whale], validation)
    assert splits(5) == (train[:5], validation)
    assert splits(10**9) == (train, validation)


def test_a_run_on_its_own_text_names_no_corpus(cli, stored):
    cli("run", "bigram", "--text", "story.txt", "--name", "own", "--offline")
    record = json.loads(Path("runs/own/run.json").read_text())
    assert record["settings"]["data.corpus"] is None
    assert record["overrides"] == {"data.text": ["story.txt"]}
    assert find_run("lstm").record.settings["data.corpus"] is None


def test_a_folder_is_a_split_or_a_shelf():
    for folder, names in (("split", ["train", "dev", "test"]), ("shelf", ["one", "two"])):
        Path(folder).mkdir()
        for seed, name in enumerate(names):
            Path(folder, f"{name}.txt").write_text(story(20, seed))
    assert prepared("split").path("valid").read_text() == story(20, 1)
    assert prepared("shelf").reading.documents == "files"
    assert prepared("shelf/*.txt").splits == prepared("shelf").splits


def test_standard_input_reads_as_the_file(cli):
    piped = shell("prepare", "--text", "-", "--json", input=story()).stdout
    assert piped == cli("prepare", "--text", "story.txt", "--json").out


def test_the_cache_follows_content_and_is_filled_once():
    first = prepared("story.txt").folder
    os.rename("story.txt", "renamed.txt")
    assert prepared("renamed.txt").folder == first
    Path("renamed.txt").write_text(story(seed=1))
    assert prepared("renamed.txt").folder != first
    fills = []
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: cache.entry("texts", "shared", fills.append), range(4)))
    assert len(fills) == 1


def test_clearing_the_cache_spares_other_files(cli, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE_DIR", ".")
    folder = prepared("story.txt").folder
    assert "0.0 MB" in cli("cache", "--clear").out
    assert not folder.exists() and Path("story.txt").exists()


@pytest.mark.parametrize(
    ("name", "documents"),
    [("pride_and_prejudice_bom_crlf.txt", "stream"), ("banking77_train.csv", "records")],
)
def test_real_files_need_no_flags(cli, name, documents):
    path = data_path(f"own-text/{name}")
    (result,) = json_lines(cli("prepare", "--text", path, "--json").out)
    assert result["documents"] == documents
    if documents == "records":
        assert sum(1 for _ in TextReader(Reading()).entries(Path(path))) == 10_003

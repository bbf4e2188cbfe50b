import functools
import hashlib
import http.server
import threading
from pathlib import Path

import pytest

from data_prep import corpora
from data_prep.errors import UserError
from data_prep.progress import Progress
from tests.helpers import data_path, json_lines, story


@pytest.fixture
def served(monkeypatch, tmp_path):
    """Makes `shakespeare` stand for story.txt on a server of our own."""

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    digests = {"train": hashlib.sha256(story().encode()).hexdigest()}
    corpus = corpora.Corpus(f"http://127.0.0.1:{server.server_port}/story.txt", "stream", digests)
    monkeypatch.setitem(corpora.CORPORA, "shakespeare", corpus)
    monkeypatch.setenv("ZOO_CACHE_DIR", "cache")
    monkeypatch.delenv("ZOO_DATA_DIR", raising=False)
    yield
    server.shutdown()


def test_a_download_is_kept(served):
    assert corpora.fetch("shakespeare", Progress())["train"].read_text() == story()
    Path("story.txt").unlink()
    assert corpora.fetch("shakespeare", Progress())["train"].read_text() == story()


def test_a_damaged_download_is_fetched_again(served):
    corpora.fetch("shakespeare", Progress())["train"].write_text("cut")
    assert corpora.fetch("shakespeare", Progress())["train"].read_text() == story()


def test_a_wrong_or_failed_download_makes_no_run(served, cli):
    Path("story.txt").write_text("something else")
    assert "checksum" in cli("run", "shakespeare-lstm", refused=True).err
    Path("story.txt").unlink()
    assert "ZOO_DATA_DIR" in cli("run", "shakespeare-lstm", refused=True).err
    assert not Path("runs").exists() and not list(Path("cache").rglob("*.txt"))


def test_the_data_folder_comes_first_and_is_checked(served, monkeypatch):
    Path("data/shakespeare").mkdir(parents=True)
    local = Path("story.txt").rename("data/shakespeare/story.txt")
    monkeypatch.setenv("ZOO_DATA_DIR", "data")
    assert corpora.fetch("shakespeare", Progress()) == {"train": local}
    local.write_text("altered")
    with pytest.raises(UserError, match="checksum"):
        corpora.fetch("shakespeare", Progress())


def test_the_built_in_text_repeats_no_paragraph():
    paragraphs = corpora.fetch(corpora.BUILT_IN, Progress())["train"].read_text().split("\n\n")
    assert len(paragraphs) == len(set(paragraphs)) > 1000


@pytest.mark.parametrize(
    ("folder", "recipe", "vocabulary", "tokens", "test_bytes"),
    [
        ("ptb", "ptb-lstm", 10_000, [929_589, 73_760, 82_430], 449_945),
        ("wikitext-2", "wikitext2-lstm", 33_278, [2_088_628, 217_646, 245_569], 1_256_449),
    ],
)
def test_benchmarks_have_their_published_sizes(cli, folder, recipe, vocabulary, tokens, test_bytes):
    data_path(folder)
    (result,) = json_lines(cli("prepare", recipe, "--json").out)
    assert [split["tokens"] for split in result["splits"].values()] == tokens
    assert (result["vocab_size"], result["splits"]["test"]["bytes"]) == (vocabulary, test_bytes)

"""`zoo score` on a pipe that stays open."""

import contextlib
import json
import os
import queue
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import pytest

import zoo
from tests.helpers import STORED, json_lines, start, story
from zoo.evaluation.entries import ScoreOptions, score_entries
from zoo.evaluation.input_files import InputFiles

pytestmark = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
RUN = STORED / "kneser-ney"
ODD = "the the a sees sees ."


@contextlib.contextmanager
def talking(*arguments, fifo=None):
    """The command's input, and queues of the lines of its output and of its remarks."""
    buffered = {key: value for key, value in os.environ.items() if key != "PYTHONUNBUFFERED"}
    with start("score", *arguments, stdin=subprocess.PIPE, env=buffered) as process:
        heard = queue.SimpleQueue(), queue.SimpleQueue()
        for pipe, lines in zip((process.stdout, process.stderr), heard, strict=True):
            threading.Thread(target=list, args=[map(lines.put, pipe)], daemon=True).start()
        with open(fifo, "wb") if fifo else process.stdin.buffer as pipe:

            def send(data):
                pipe.write(data if isinstance(data, bytes) else data.encode())
                pipe.flush()

            yield send, *(lambda lines=lines: lines.get(timeout=60) for lines in heard)
        assert process.wait(60) == 0


def test_a_program_asks_line_by_line():
    model = zoo.load(RUN)
    with talking(RUN, "-", "--json") as (send, answer, _):
        # A blank line is answered too. The start of a line, or of a letter, holds nothing back.
        whale = "고래".encode()
        asked = [b"\xef\xbb\xbfAda sees\r\n", b"\n", b"Bo finds\na " + whale[:2], whale[2:] + b"\n"]
        for number, text in enumerate(["Ada sees", "", "Bo finds", "a 고래"]):
            send(asked[number])
            found = json.loads(answer())
            assert (found["line"], found["text"]) == (number + 1, text)
            assert found["log_probability"] == pytest.approx(model.score(text).log_probability)


def test_a_named_pipe_of_json_lines_is_watched():
    os.mkfifo("app.jsonl")
    usual, odd = (json.dumps({"level": 1, "message": m}) + "\n" for m in (story(1), ODD))
    with talking(RUN, "app.jsonl", "--rarer-than", "10%", fifo="app.jsonl") as (send, answer, _):
        for lines in (usual + odd + "\n", odd, usual * 300 + odd + usual):
            send(lines)
            assert answer() == odd


def test_what_needs_the_whole_input_says_so():
    with talking(RUN, "-", "--worst", 1) as (send, answer, remark):
        send(story(5) + ODD + "\n")
        assert remark().startswith("--worst needs the whole input")
    assert answer() == ODD + "\n"


@pytest.mark.long
def test_after_a_flood_on_workers_a_single_line_is_still_answered():
    with talking(RUN, "-", "--min-bpb", 1.5, "--workers", 2) as (send, answer, _):
        send("Bo sees the red cat\n".replace("\n", " and Bo sees a cat .\n") * 30_000 + ODD + "\n")
        assert answer() == ODD + "\n"
        send(f"a {ODD}\n")
        assert answer() == f"a {ODD}\n"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (b"\xef\xbb\xbfAda sees\r\n\r\nBo\rCy \n\n \n", []),
        ("Zoé\n고래".encode("utf-16"), ["--encoding", "utf-16"]),
        (b"", []),
        (b'{"text": "Ada"}\n\n{"id": 2}\n{"text": "Bo"}', ["--format", "jsonl"]),
        (b'id,text\n1,"Ada\nsees"\n', ["--format", "csv"]),
        (story(3000).encode(), []),
    ],
    ids=["untidy", "utf-16", "empty", "jsonl", "csv", "long"],
)
def test_a_pipe_that_does_not_pause_is_scored_as_its_file(cli, monkeypatch, content, options):
    Path("input").write_bytes(content)
    with Path("input").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        piped = cli("score", RUN, "-", "--json", *options).out
    assert json_lines(piped) == json_lines(cli("score", RUN, "input", "--json", *options).out)


@pytest.mark.parametrize(
    ("content", "cause"), [(b"\x1f\x8b\x08\0\n", "gzip"), (b"caf\xe9\n", "not utf-8 text (line 1")]
)
def test_a_pipe_that_is_not_text_is_refused(cli, monkeypatch, content, cause):
    Path("input").write_bytes(content)
    with Path("input").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        said = cli("score", RUN, "-", refused=True).err
    assert "standard input" in said and cause in said


def test_standard_input_that_is_closed_or_named_twice(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert "standard input is closed" in cli("score", RUN, "-", refused=True).err
    Path("input").write_text("Ada sees\n")
    with Path("input").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        done = cli("score", RUN, "-", "-", "--json")
    assert [row["text"] for row in json_lines(done.out)] == ["Ada sees"] and not done.err


def test_memory_does_not_grow_with_the_lines(monkeypatch):
    reading, writing = os.pipe()
    with open(reading) as pipe, open(writing, "wb", buffering=0) as log:
        monkeypatch.setattr(sys, "stdin", pipe)
        models, files = (
            {"run": zoo.load(RUN).source.text_model()},
            InputFiles(["-"], format="jsonl"),
        )
        scored, held = score_entries(models, files, ScoreOptions(), print), []
        tracemalloc.start()
        for _ in range(8):
            log.write(b'{"text": "Ada sees"}\n{"id": 1}\n' * 100)
            assert [next(scored).entry.row.text for _ in range(200)] == ["Ada sees", ""] * 100
            held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        log.close()
        assert list(scored) == []
    assert held[-1] - held[3] < 20_000

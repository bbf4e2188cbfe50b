"""Preparing large texts and training from them: time and private memory, beside SentencePiece."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import psutil
import sentencepiece

from data_prep import corpora
from data_prep.progress import Progress
from zoo.cli.output import print_table
from zoo.comparison.table import Table


@click.command()
@click.option("--megabytes", default=1000, show_default=True, help="The larger of two sizes.")
def main(megabytes: int) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["ZOO_CACHE_DIR"] = "cache"
        for size, ending in ((megabytes // 10, " "), (megabytes // 10, "\n"), (megabytes, "\n")):
            _write_text(size, ending)
            title = f"{size} MB" + (" on one line" if ending == " " else "")
            seconds, peak = measured("prepare", "--text", "text.txt")
            rows.append([title, "zoo prepare", f"{seconds:.1f}", f"{size / seconds:.2f}", peak])
            if ending == "\n" and size < megabytes:
                seconds = _bare_sentencepiece()
                rows.append(
                    [title, "SentencePiece alone", f"{seconds:.1f}", f"{size / seconds:.2f}", ""]
                )
            if size == megabytes:
                train = ["run", "lstm", "train.max_steps=300", "--offline", "--text", "text.txt"]
                seconds, peak = measured(*train)
                rows.append([title, "zoo run lstm, 300 steps", f"{seconds:.1f}", "", peak])
            shutil.rmtree("cache")
    print_table(Table(["text", "work", "seconds", "MB/s", "peak private memory"], rows))


def _write_text(megabytes: int, ending: str) -> None:
    """Lines of 20 words, drawn from the built-in text."""
    words = np.array(
        corpora.fetch(corpora.BUILT_IN, Progress())["train"].read_text().split(), object
    )
    random = np.random.default_rng(0)
    with Path("text.txt").open("w", encoding="utf-8") as file:
        while file.tell() < megabytes * 1e6:
            file.writelines(
                " ".join(line) + ending for line in random.choice(words, (5000, 20)).tolist()
            )


def measured(*arguments: str) -> tuple[float, str]:
    """Private memory leaves out mapped files, whose pages the system takes back at will."""
    began, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "zoo", *arguments]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        memory = process.memory_info()
        peak = max(peak, memory.rss - memory.shared)
        time.sleep(0.05)
    if process.returncode:
        raise click.ClickException(f"zoo {' '.join(arguments)} failed")
    return time.perf_counter() - began, f"{peak / 1e6:,.0f} MB"


def _bare_sentencepiece() -> float:
    """Encoding alone, on all cores, with the tokenizer that was just learnt."""
    (model,) = Path("cache").glob("tokens/*/tokenizer.model")
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(model))
    began = time.perf_counter()
    with Path("text.txt").open("rb") as file:
        while lines := file.readlines(1 << 20):
            pieces.encode(lines, num_threads=-1)
    return time.perf_counter() - began


if __name__ == "__main__":
    main()

"""`zoo score`: time and private memory on 1 MB and 10 MB, whatever the length of the lines."""

import contextlib
import os
import tempfile
from pathlib import Path

import click
import numpy as np

from benchmarks.prepare import measured
from data_prep import corpora
from data_prep.progress import Progress
from zoo.cli.output import print_table
from zoo.comparison.table import Table

# The network is small so that this is quick. A larger one multiplies the time of every row alike.
_MODELS = {"kneser-ney": [], "lstm": ["model.hidden_size=16", "train.max_steps=20"]}
_WORDS_A_LINE = {"10 words": 10, "300 words": 300, "one line": None}


@click.command()
@click.option("--megabytes", default=10, show_default=True, help="The larger of two sizes.")
def main(megabytes: int) -> None:
    rows = []
    words = corpora.fetch(corpora.BUILT_IN, Progress())["train"].read_text("utf-8").split()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["ZOO_CACHE_DIR"] = "cache"
        for model, settings in _MODELS.items():
            measured("run", model, *settings, "--name", model, "--offline")
            cases = [("one word", "", 1, None)] + [  # the first shows the cost of starting
                (f"{size / 1e6:g} MB", name, size, length)
                for size in (megabytes * 10**5, megabytes * 10**6)
                for name, length in _WORDS_A_LINE.items()
            ]
            for text, lines, size, length in cases:
                _write_text(words, size, length)
                seconds, peak = measured("score", model, "text.txt")
                rows.append([model, text, lines, f"{seconds:.1f}", peak])
        _write_text(words, megabytes * 10**6, 10)
        for flags in (["--workers=0"], [], ["--workers=0", "--by-word"], ["--by-word"]):
            seconds, peak = measured("score", "kneser-ney", "text.txt", *flags)
            text = f"{megabytes} MB {' '.join(flags)}"
            rows.append(["kneser-ney", text, "10 words", f"{seconds:.1f}", peak])
    print_table(Table(["model", "text", "lines", "seconds", "peak private memory"], rows))


def _write_text(words: list[str], size: int, words_a_line: int | None) -> None:
    """About `size` bytes of the same words in the same order, however the lines are broken."""
    count = max(round(size * len(words) / len(" ".join(words).encode())), 1)
    chosen, step = np.resize(np.array(words, object), count).tolist(), words_a_line or count
    lines = (" ".join(chosen[start : start + step]) + "\n" for start in range(0, count, step))
    Path("text.txt").write_text("".join(lines), "utf-8")


if __name__ == "__main__":
    main()

"""How well `zoo score` decides: the share that --rarer-than flags, and the accuracy of --best.

python -m benchmarks.decisions rare FILE...
python -m benchmarks.decisions best banking77_train.csv

Both train `kneser-ney` in a temporary folder, on lines that are shuffled with a fixed seed.
"""

import contextlib
import csv
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import numpy as np

import zoo

_MOST_LINES = 24_000
_AS_LINES = {"data.documents": "lines"}


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(path_type=Path, resolve_path=True)
)
def rare(files: tuple[Path, ...]) -> None:
    """45% of each file's lines train, 20% validate, and the rest are fresh."""
    print("| text | validation lines | flagged | short | middle | long |\n" + "|---" * 6 + "|")
    for file in files:
        lines = [line for line in file.read_text("utf-8-sig").split("\n") if line.strip()]
        lines = random.Random(1).sample(lines, min(len(lines), _MOST_LINES))
        first, second = (len(lines) * percent // 100 for percent in (45, 65))
        fresh = sorted(lines[second:], key=lambda line: len(line.encode()))
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            text, valid = _file("train", lines[:first]), _file("valid", lines[first:second])
            zoo.run("kneser-ney", _AS_LINES, text=text, valid=valid, offline=True, quiet=True)
            rows = _scored("latest", _file("fresh", fresh), "--rarer-than", "1%")
        flags = np.isin(np.arange(len(fresh)) + 1, [row["line"] for row in rows])
        shares = " | ".join(f"{part.mean():.2%}" for part in (flags, *np.array_split(flags, 3)))
        print(f"| {file.parent.name}/{file.name} | {second - first:,} | {shares} |", flush=True)


@main.command()
@click.argument("table", type=click.Path(path_type=Path))
def best(table: Path) -> None:
    """The columns are a text and its class. A tenth of the rows are kept for the test."""
    with table.open(encoding="utf-8-sig", newline="") as file:
        _, *rows = ((" ".join(text.split()), label) for text, label in csv.reader(file))
    random.Random(0).shuffle(rows)
    test, train = rows[: len(rows) // 10], rows[len(rows) // 10 :]
    runs = {label: f"class-{n}" for n, label in enumerate(sorted({label for _, label in rows}))}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for label, name in runs.items():
            text = _file(name, (text for text, own in train if own == label))
            settings = _AS_LINES | {"tokenizer.kind": "char"}
            zoo.run("kneser-ney", settings, text=text, name=name, offline=True, quiet=True)
        found = _scored(*runs.values(), _file("test", (text for text, _ in test)), "--best")
    right = sum(row["best"] == runs[label] for row, (_, label) in zip(found, test, strict=True))
    print(f"{right:,} of {len(test):,} right among {len(runs)} classes: {right / len(test):.1%}")


def _file(name: str, lines: Iterable[str]) -> str:
    Path(f"{name}.txt").write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return f"{name}.txt"


def _scored(*arguments: str) -> list[dict[str, Any]]:
    command = [sys.executable, "-m", "zoo", "score", *arguments, "--json"]
    return [*map(json.loads, subprocess.check_output(command).splitlines())]


if __name__ == "__main__":
    main()

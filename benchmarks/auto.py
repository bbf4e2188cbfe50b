"""`zoo run auto` against the clock, and against the best single recipes given the same time.

    python -m benchmarks.auto shakespeare music --minutes 5
    python -m benchmarks.auto my.txt --minutes 1 --against lstm,gru

A name is one of the texts under ZOO_DATA_DIR. Each command starts with an empty cache, and is
tracked. Runs are named after their text, so it carries on where it stopped.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import click

from benchmarks.mixture import TEXTS


@click.command()
@click.argument("texts", nargs=-1)
@click.option("--minutes", default=5.0, show_default=True)
@click.option("--against", default="", help="Recipes to race for the same time and cores.")
def main(texts: tuple[str, ...], minutes: float, against: str) -> None:
    print("| text | minutes | took | `auto` | its tokens | its best network | others |")
    for text in texts or TEXTS:
        name, keys = f"{Path(text).stem}-{minutes:g}", [f"train.minutes={minutes}", *_keys(text)]
        began = time.monotonic()
        *tried, winner = _runs("auto", *keys, "--name", name)
        took = (time.monotonic() - began) / 60
        record = json.loads(Path("runs", winner["name"], "run.json").read_bytes())
        networks = [one for one in tried if "train/loss" in one["metrics"]]
        others = _runs(*against.split(","), *keys, "--name", f"race-{name}") if against else []
        cells = [text, f"{minutes:g}", f"{took:.2f}", f"{_score(winner):.3f}"]
        cells += [f"{record['vocab_size']:,} {record['tokenizer_kind']}"]
        cells += [_listed(sorted(networks, key=_score)[:1]), _listed(others)]
        print(f"| {' | '.join(cells)} |", flush=True)


def _keys(text: str) -> list[str]:
    if text not in TEXTS:
        return ["--text", text]
    folder = Path(os.environ["ZOO_DATA_DIR"])
    return [f"{k}={folder / v if k == 'data.text' else v}" for k, v in TEXTS[text].items()]


def _runs(*arguments: str) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "zoo", "run", *arguments, "--json"]
        environment = os.environ | {"ZOO_CACHE_DIR": cache}
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return [*map(json.loads, done.stdout.splitlines())]


def _score(run: dict[str, Any]) -> float:
    return float(run["metrics"].get("valid/bpb", "inf"))


def _listed(runs: list[dict[str, Any]]) -> str:
    return ", ".join(f"`{run['recipe']}` {_score(run):.3f}" for run in runs)


if __name__ == "__main__":
    main()

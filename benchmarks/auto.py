"""`zoo run auto` against the clock under load, and against single recipes given the same time.

    python -m benchmarks.auto shakespeare music --minutes 5 --against lstm
    python -m benchmarks.auto small.txt shakespeare large.txt --minutes 1.5 --load all

A name is one of the texts under ZOO_DATA_DIR. Each command starts with an empty cache, and is
tracked. Runs are named after their text and load, so a row cannot be measured twice in one folder.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import psutil

from benchmarks.mixture import TEXTS

_SPIN = "import sys, time\ntime.sleep(float(sys.argv[1]))\nwhile True: pass"


@dataclass(frozen=True)
class Load:
    busy_processes: int = 0
    from_share: float = 0  # of the budget, at which they start
    is_on_one_core: bool = False


LOADS = {
    "idle": Load(),
    "one-core": Load(is_on_one_core=True),
    "two-busy": Load(busy_processes=2),
    "four-from-half-way": Load(busy_processes=4, from_share=0.5),
}


@click.command()
@click.argument("texts", nargs=-1)
@click.option("--minutes", default=5.0, show_default=True)
@click.option("--load", "loads", type=click.Choice([*LOADS, "all"]), multiple=True)
@click.option("--against", default="", help="Recipes to race for the same time and cores.")
def main(texts: tuple[str, ...], minutes: float, loads: tuple[str, ...], against: str) -> None:
    print("| text | load | minutes | took | `auto` | winner | tokens | its best network | others |")
    for text in texts or TEXTS:
        for load in LOADS if "all" in loads else loads or ["idle"]:
            print(f"| {' | '.join(_row(text, load, minutes, against))} |", flush=True)


def _row(text: str, load: str, minutes: float, against: str) -> list[str]:
    """A * marks a command that left MLflow to finish in the background."""
    name, keys = f"{Path(text).stem}-{load}-{minutes:g}", [f"train.minutes={minutes}", *_keys(text)]
    if [*Path("runs").glob(f"{name}-*")]:
        raise click.ClickException(f"{name} was measured here before: use an empty folder")
    with _under(LOADS[load], 60 * minutes):
        (*tried, winner), seconds, was_logged = _runs("auto", *keys, "--name", name)
    others = []
    if against:
        others = _runs(*against.split(","), *keys, "--name", f"race-{name}")[0]
    record = json.loads(Path("runs", winner["name"], "run.json").read_bytes())
    networks = [one for one in tried if "train/loss" in one["metrics"]]
    took = f"{seconds / 60:.2f}" if was_logged else f"{seconds / 60:.2f}*"
    return [
        *(text, load, f"{minutes:g}", took, f"{_score(winner):.3f}"),
        f"{winner['name'].removeprefix(f'{name}-')}, {len(record['members'])} members",
        f"{record['vocab_size']:,} {record['tokenizer_kind']}",
        *(_listed(sorted(networks, key=_score)[:1]), _listed(others)),
    ]


@contextlib.contextmanager
def _under(load: Load, seconds: float) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        if load.is_on_one_core:  # which the command inherits; macOS has no such thing
            this = psutil.Process()
            undo.callback(this.cpu_affinity, cores := this.cpu_affinity())
            this.cpu_affinity(cores[:1])
        for _ in range(load.busy_processes):
            busy = subprocess.Popen([sys.executable, "-c", _SPIN, str(load.from_share * seconds)])
            undo.enter_context(busy)
            undo.callback(busy.kill)
        yield


def _keys(text: str) -> list[str]:
    if text not in TEXTS:
        return ["--text", text]
    folder = Path(os.environ["ZOO_DATA_DIR"])
    return [f"{k}={folder / v if k == 'data.text' else v}" for k, v in TEXTS[text].items()]


def _runs(*arguments: str) -> tuple[list[dict[str, Any]], float, bool]:
    """Their summaries, the command's seconds, and whether MLflow had it all by then."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "zoo", "run", *arguments, "--json"]
        environment = os.environ | {"ZOO_CACHE_DIR": f"{scratch}/cache", "TMPDIR": scratch}
        began = time.monotonic()
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
        seconds, was_logged = time.monotonic() - began, True
        while [*Path(scratch).glob("zoo-mirror-*")]:  # it would take time from the next command
            was_logged = False
            time.sleep(0.2)
    return [*map(json.loads, done.stdout.splitlines())], seconds, was_logged


def _score(run: dict[str, Any]) -> float:
    return float(run["metrics"].get("valid/bpb", "inf"))


def _listed(runs: list[dict[str, Any]]) -> str:
    return ", ".join(f"`{run['recipe']}` {_score(run):.3f}" for run in runs)


if __name__ == "__main__":
    main()

"""Kills one run again and again, half of the times inside a checkpoint, and checks what is left."""

import contextlib
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from zoo.store.files import read_arrays
from zoo.store.journal import read_journal

_STEPS_A_LIFE = 30


@click.command()
@click.option("--kills", default=50, show_default=True)
@click.option("--backend", type=click.Choice(["tensorflow", "jax"]), default="tensorflow")
def main(kills: int, backend: str) -> None:
    zoo = [sys.executable, "-m", "zoo"]
    new = [*zoo, "run", "lstm", "model.hidden_size=32", "model.dropout=0.3", "train.batch_size=4"]
    new += [f"train.max_steps={(kills + 4) * _STEPS_A_LIFE}", "train.checkpoint_seconds=0"]
    new += ["train.log_every=1", "train.patience=none", "--offline", "--backend", backend]
    resume, draw, torn = [*zoo, "resume", "cut", "--offline"], random.Random(0), 0
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        subprocess.run([*new, "--name", "whole"], check=True, capture_output=True)
        for kill in range(kills):
            command = resume if kill else [*new, "--name", "cut"]
            process = subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            moment = _last_step() + draw.randrange(1, _STEPS_A_LIFE)
            while _last_step() < moment and process.poll() is None:
                time.sleep(0.02)
            while kill % 2 and not _writing(process.pid) and process.poll() is None:
                pass
            if process.poll() is not None:
                raise click.ClickException(f"the run ended by itself after {kill} kills")
            process.kill()
            process.wait()
            torn += _writing(process.pid)
        subprocess.run(resume, check=True, capture_output=True)
        if _outcome("cut") != _outcome("whole"):
            raise click.ClickException("the killed run differs from the whole one")
    print(f"{kills} kills, {torn} of them inside a checkpoint: the same weights and losses")


def _last_step() -> int:
    return max((int(p.stem) for p in Path("runs/cut/checkpoints").glob("0*.npz")), default=0)


def _writing(pid: int) -> bool:
    return any(Path("runs/cut/checkpoints").glob(f".*.{pid}.partial"))


def _outcome(name: str) -> list[object]:
    folder = Path("runs", name)
    files = (folder / "weights.npz", max(folder.glob("checkpoints/0*.npz")))
    arrays = [array.tobytes() for file in files for array in read_arrays(file)[0].values()]
    entries = read_journal(folder / "journal.jsonl")[0]
    return [
        *arrays,
        *((e.step, e.metrics["train/loss"]) for e in entries if "train/loss" in e.metrics),
    ]


if __name__ == "__main__":
    main()

"""A race of four runs, with one worker and side by side: python -m benchmarks.workers"""

import json
import subprocess
import sys
import tempfile
import time

import click

RACE = ["lstm", "gru", "--seeds", "2", "data.corpus=shakespeare"]


@click.command()
@click.option("--steps", type=int, help="Of each run.  [default: the recipes' own]")
def main(steps: int | None) -> None:
    length = [f"train.max_steps={steps}"] if steps else []
    (alone, expected), (together, found) = (raced(*length, *w) for w in (["--workers", "1"], []))
    print(f"one worker {alone:.0f} s, side by side {together:.0f} s: {alone / together:.2f} times")
    print("The scores are " + ("the same." if found == expected else f"{expected} and {found}."))


def raced(*arguments: str) -> tuple[float, list[float]]:
    """The whole command's seconds, with MLflow's part, and the runs' scores."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "zoo", "run", *RACE, *arguments, "--json"]
        began = time.perf_counter()
        lines = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
        seconds = time.perf_counter() - began
    return seconds, sorted(json.loads(line)["metrics"]["valid/bpb"] for line in lines.splitlines())


if __name__ == "__main__":
    main()

"""What it costs to extend a beam by a letter, after texts of several lengths.

python -m benchmarks.prefix [RUN...] [--beam 32]

Each text of the beam is a sample of the model's own, so they share no step. Times are the
process's CPU time.
"""

import itertools
import time

import click

import zoo

_LETTERS = 150
_LENGTHS = (0, 1000, 100_000)


@click.command()
@click.argument("runs", nargs=-1)
@click.option("--beam", default=32)
def main(runs: tuple[str, ...], beam: int) -> None:
    print("| model | characters before | ms for each extension |\n|---|---|---|")
    for model in map(zoo.load, runs or ["zoo:stories"]):
        for number, length in enumerate(_LENGTHS):
            # New texts each time, so that little of their tokenizing is remembered.
            seeds = range(number * beam, (number + 1) * beam)
            texts = [model.generate(tokens=_LETTERS, seed=seed)[:_LETTERS] for seed in seeds]
            before = "".join(itertools.islice(itertools.cycle(" ".join(texts)), length))
            prefixes, began = [model.prefix(before)] * beam, time.process_time()
            for letters in zip(*texts, strict=False):
                prefixes = model.extend(prefixes, letters)
            each = (time.process_time() - began) / (beam * min(map(len, texts)))
            print(f"| {model.name} | {length:,} | {1e3 * each:.3f} |", flush=True)


if __name__ == "__main__":
    main()

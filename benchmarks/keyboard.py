"""How long suggestions take for each key, and how much typing they save.

python -m benchmarks.keyboard RUN... [--text PATH]
"""

import time

import click
import numpy as np

import zoo
from data_prep.files.cleaning import END_BYTE
from data_prep.progress import Progress
from zoo.api.keystrokes import held_out_text
from zoo.api.texts import files_of

_KEYS = 3000


@click.command()
@click.argument("runs", nargs=-1, required=True)
@click.option("--text", metavar="PATH", help="[default: each run's validation text]")
def main(runs: tuple[str, ...], text: str | None) -> None:
    print("| model | keystrokes saved | top-1 | top-3 | median ms | 95% ms |\n" + "|---" * 6 + "|")
    for model in map(zoo.load, runs):
        figures = model.evaluate_typing(text, split=None if text else "valid")
        milliseconds = 1e3 * np.quantile(_seconds_a_key(model, text), [0.5, 0.95])
        cells = [
            *(f"{share:.1%}" for share in figures.values()),
            *map("{:.1f}".format, milliseconds),
        ]
        print(f"| {model.name} | {' | '.join(cells)} |", flush=True)


def _seconds_a_key(model: zoo.TrainedModel, path: str | None) -> list[float]:
    """Every character of the text's opening is typed, into one prompt."""
    source, seconds = model.source, []
    if path:
        opening = files_of(path).first_bytes(source.card.reading, 4 * _KEYS)
    else:
        opening = held_out_text(source, "valid", Progress())
    text = opening.replace(END_BYTE, b"\n").decode(errors="ignore")[:_KEYS]
    for length in range(len(text)):
        began = time.perf_counter()
        model.next_words(text[:length], 3)
        seconds.append(time.perf_counter() - began)
    return seconds


if __name__ == "__main__":
    main()

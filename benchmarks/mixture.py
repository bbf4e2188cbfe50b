"""The mixture against PPMd and against its member, on the same splits; and what it costs to use.

    python -m benchmarks.mixture                  # every text, with and without `lstm`
    python -m benchmarks.mixture music --alone    # one text, and no network
    python -m benchmarks.mixture --speed RUN

The texts lie under ZOO_DATA_DIR. Runs are named after them, so it carries on where it stopped.
"""

import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import pyppmd

import zoo
from data_prep.progress import Progress
from zoo.contract import Predictor
from zoo.evaluation.scorer import token_nats
from zoo.inference.quick import quick_predictor
from zoo.inference.sampling import Sampling, continuations
from zoo.store.model_source import ModelSource
from zoo.store.run_text import prepare_again

TEXTS = {
    "shakespeare": {"data.corpus": "shakespeare"},
    "ptb": {"data.corpus": "ptb"},
    "code": {"data.text": "varied/code-python.txt"},
    "music": {"data.text": "varied/music-abc.txt"},
    "queries": {"data.text": "varied/queries-en.txt", "data.documents": "lines"},
    "wikitext": {"data.corpus": "wikitext-2"},
    "korean": {"data.text": "korean"},
    "stories": {"data.text": "tinystories-sample"},
    "pride": {"data.text": "own-text/pride_and_prejudice_bom_crlf.txt"},
    "banking": {"data.text": "own-text/banking77_train.csv"},
    "legal": {"data.text": "varied/legal-en.txt"},
    "russian": {"data.text": "varied/novel-ru.txt"},
    **{log: {"data.text": f"varied/logs/{log}.txt"} for log in ("bgl", "hdfs", "hadoop")},
}
PPMD_ORDERS = (4, 6, 8, 12, 16, 32)
_ROUNDS, _SCORED, _DRAWN = 5, 20_000, 500


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*TEXTS]))
@click.option("--alone", is_flag=True, help="Train no network.")
@click.option("--speed", metavar="RUN", help="Time this mixture against its members.")
def main(names: tuple[str, ...], alone: bool, speed: str | None) -> None:
    if speed:
        compare_speeds(zoo.load(speed).source)
        return
    columns = ["text", "PPMd", "`mixture`", "without recent", "seconds"]
    columns += [] if alone else ["`lstm`", "`mixture` with it", "without recent"]
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for name in names or TEXTS:
        print(f"| {name} | " + " | ".join(figures(name, alone)) + " |", flush=True)


def figures(name: str, alone: bool) -> list[str]:
    keys = dict(TEXTS[name])
    if "data.text" in keys:
        keys["data.text"] = str(Path(os.environ["ZOO_DATA_DIR"], keys["data.text"]))
    run = partial(zoo.run, offline=True, quiet=True)
    counted = run("mixture", keys, name=f"mixture-{name}")
    found = [f"{ppmd_bits_per_byte(counted.source):.3f}", *_scores(counted)]
    found += [f"{counted.source.record.seconds:.0f}"]
    if not alone:
        network = run("lstm", keys, name=f"lstm-{name}")
        both = run("mixture", {"model.members": network}, name=f"mixture-lstm-{name}")
        found += [*_scores(network), *_scores(both)]
    return found


def ppmd_bits_per_byte(source: ModelSource) -> float:
    """What the validation text adds to the size of the training text, at the best order."""
    text = prepare_again(source, source.recipe.data, Progress()).text
    train, valid = (text.path(split).read_bytes() for split in ("train", "valid"))

    def added(order: int) -> int:
        size = partial(pyppmd.compress, max_order=order, mem_size=1 << 30)
        return len(size(train + valid)) - len(size(train))

    return 8 * min(map(added, PPMD_ORDERS)) / source.record.splits["valid"].bytes


def compare_speeds(source: ModelSource) -> None:
    """They take turns, and each ratio is the median of the rounds'."""
    mixture = quick_predictor(source, print)
    ids = source.held_out("valid").ids[: _SCORED + 1]

    def score(predictor: Predictor) -> None:
        token_nats(predictor, ids[1:], 1)  # less its first token, it is a text like any other

    def generate(predictor: Predictor) -> None:
        continuations(source.text_model(predictor), "", Sampling(tokens=_DRAWN, seed=0))

    for job, tokens in ((score, len(ids) - 2), (generate, _DRAWN)):
        whole, parts = [], []
        for _ in range(_ROUNDS):
            whole.append(_microseconds(job, mixture) / tokens)
            parts.append(sum(_microseconds(job, one) for one in mixture.predictors) / tokens)
        ratio = statistics.median(a / b for a, b in zip(whole, parts, strict=True))
        print(
            f"{job.__name__}: {statistics.median(whole):,.0f} µs a token, {ratio:.1f} times the "
            f"{statistics.median(parts):,.0f} of its counts and members together"
        )


def _microseconds(job: Callable[[Predictor], None], predictor: Predictor) -> float:
    began = time.perf_counter()
    job(predictor)
    return (time.perf_counter() - began) * 1e6


def _scores(model: zoo.TrainedModel) -> list[str]:
    keys = ("valid/bpb", "without_recent/valid/bpb")
    return [f"{model.metrics[key]:.3f}" for key in keys if key in model.metrics]


if __name__ == "__main__":
    main()

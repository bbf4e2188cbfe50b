"""The end of a run: exact scores of its best model, samples, and the verdict on its target."""

import contextlib
import itertools
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from data_prep.progress import Progress
from data_prep.tokens import Prepared
from zoo.comparison.comparability import WITHOUT_RECENT
from zoo.comparison.significance import block_nats
from zoo.contract import Predictor
from zoo.evaluation.scorer import summed, token_nats
from zoo.inference.sampling import Sampling, continuations
from zoo.machine import system
from zoo.machine.threads import one_blas_thread, run_in_threads
from zoo.machine.timing import OutOfTime, StopIfLate
from zoo.settings import Target
from zoo.store.files import write_arrays
from zoo.store.run import Run
from zoo.text_model import TextModel


def final_results(
    run: Run,
    predictor: Predictor,
    prepared: Prepared,
    figures: Mapping[str, float],
    due: float,
    progress: Progress,
) -> dict[str, Any]:
    """The changes that complete `run`'s record, given the `figures` of its training.

    A score without the recent text is left out if it would not be ready by the time `due`.
    """
    metrics = dict(figures)
    without_recent = predictor.without_recent_text()
    splits = [split for split in prepared.streams if split != "train"]
    passes = [(split, "") for split in splits]  # each with the prefix of its metrics
    works: list[Callable[[Progress], np.ndarray | None]] = [
        partial(token_nats, predictor, prepared.streams[split].ids, None) for split in splits
    ]
    if without_recent:
        for split in splits:
            ids = prepared.streams[split].ids
            passes.append((split, f"{WITHOUT_RECENT}/"))
            works.append(partial(_nats_unless_late, due, without_recent, ids))
    # A model that must read a text in one row leaves the other cores idle.
    threads = system.cores() if predictor.needs_one_row and without_recent else 1
    sizes = [prepared.streams[split].tokens for split, _ in passes]
    with one_blas_thread() if without_recent else contextlib.nullcontext():
        found = run_in_threads(works, sizes, threads, progress)
    for (split, prefix), nats in zip(passes, found, strict=True):
        if nats is None:
            continue
        stream = prepared.streams[split]
        metrics |= summed(nats, stream).figures(f"{prefix}{split}/")
        if (split, prefix) == ("valid", ""):
            blocks = block_nats(nats, stream.ids, prepared.tokenizer, stream.bytes)
            write_arrays(run.folder / "valid_blocks.npz", {"nats": blocks}, {})
    model = TextModel(predictor, prepared.tokenizer, prepared.text.reading)
    samples = []
    # With one seed for all, the samples would draw the same draws and soon run together.
    for seed, prompt in enumerate(_prompts(prepared)):
        (text,) = continuations(model, prompt, Sampling(tokens=80, temperature=0.8, seed=seed))
        samples.append({"prompt": prompt, "continuation": text})
    target = Target(**run.record.target) if run.record.target else None
    met = None
    if target and target.metric in metrics:
        met = target.is_met_by(metrics[target.metric])
    return {"metrics": metrics, "samples": samples, "reproduced": met}


def _nats_unless_late(
    due: float, predictor: Predictor, ids: np.ndarray, progress: Progress
) -> np.ndarray | None:
    try:
        return token_nats(predictor, ids, None, StopIfLate(due, progress))
    except OutOfTime:
        return None


def _prompts(prepared: Prepared) -> list[str]:
    """The empty prompt and the openings of two validation lines, alike for all runs on a text."""
    with prepared.text.path("valid").open("rb") as file:
        head = file.read(1 << 14).replace(b"\xff", b"\n").decode(errors="ignore")
    lines = (line for line in head.split("\n") if len(line.strip()) >= 20)
    openings = (" ".join(re.findall(r"[^ \t\r]+", line)[:3])[:24].strip() for line in lines)
    return ["", *itertools.islice(dict.fromkeys(openings), 2)]

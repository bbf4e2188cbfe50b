"""The end of a run: exact scores of its best model, samples, and the verdict on its target."""

import itertools
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from data_prep.progress import Progress
from data_prep.tokens import Prepared
from zoo import system
from zoo.comparison.comparability import WITHOUT_RECENT
from zoo.comparison.significance import block_nats
from zoo.contract import Predictor
from zoo.evaluation.scorer import summed, token_nats
from zoo.inference.sampling import Sampling, continuations
from zoo.settings import Target
from zoo.store.files import write_arrays
from zoo.store.run import Run
from zoo.text_model import TextModel
from zoo.threads import at_once


def final_results(
    run: Run,
    predictor: Predictor,
    prepared: Prepared,
    figures: Mapping[str, float],
    progress: Progress,
) -> dict[str, Any]:
    """The changes that complete `run`'s record, given the `figures` of its training."""
    metrics, forgetful = dict(figures), predictor.without_recent_text()
    scorers = {"": predictor, **({f"{WITHOUT_RECENT}/": forgetful} if forgetful else {})}
    passes = [(split, key) for split in prepared.streams if split != "train" for key in scorers]
    works = [
        partial(token_nats, scorers[key], prepared.streams[split].ids, None)
        for split, key in passes
    ]
    # What reads in one row leaves the other cores idle.
    threads = system.cores() if predictor.needs_one_row and forgetful else 1
    for (split, key), nats in zip(passes, at_once(works, threads, progress), strict=True):
        stream = prepared.streams[split]
        metrics |= summed(nats, stream).figures(f"{key}{split}/")
        if (split, key) == ("valid", ""):
            blocks = block_nats(nats, stream.ids, prepared.tokenizer, stream.bytes)
            write_arrays(run.folder / "valid_blocks.npz", {"nats": blocks}, {})
    model = TextModel(predictor, prepared.tokenizer, prepared.text.reading)
    samples = []
    # With one seed for all, the samples would draw the same draws and soon run together.
    for seed, prompt in enumerate(_prompts(prepared)):
        (text,) = continuations(model, prompt, Sampling(tokens=80, temperature=0.8, seed=seed))
        samples.append({"prompt": prompt, "continuation": text})
    target = Target(**run.record.target) if run.record.target else None
    met = target.is_met_by(metrics[target.metric]) if target and target.metric in metrics else None
    return {"metrics": metrics, "samples": samples, "reproduced": met}


def _prompts(prepared: Prepared) -> list[str]:
    """None, then openings of validation lines: the same for every run on this text."""
    with prepared.text.path("valid").open("rb") as file:
        head = file.read(1 << 14).replace(b"\xff", b"\n").decode(errors="ignore")
    lines = (line for line in head.split("\n") if len(line.strip()) >= 20)
    openings = (" ".join(re.findall(r"[^ \t\r]+", line)[:3])[:24].strip() for line in lines)
    return ["", *itertools.islice(dict.fromkeys(openings), 2)]

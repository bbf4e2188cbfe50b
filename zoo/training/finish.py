"""The end of a run: exact scores of its best model, samples, and the verdict on its target."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

from data_prep.progress import Progress
from data_prep.tokens import Prepared
from zoo.comparison.comparability import WITHOUT_RECENT
from zoo.comparison.significance import block_nats
from zoo.contract import Predictor
from zoo.evaluation.scorer import summed, token_nats
from zoo.inference.sampling import Sampling, continuations
from zoo.settings import Target
from zoo.store.files import write_arrays
from zoo.store.run import Run
from zoo.text_model import TextModel


def final_results(
    run: Run,
    predictor: Predictor,
    prepared: Prepared,
    figures: Mapping[str, float],
    progress: Progress,
) -> dict[str, Any]:
    """The changes that complete `run`'s record, given the `figures` of its training."""
    metrics = dict(figures)
    for split in (split for split in prepared.streams if split != "train"):
        stream = prepared.streams[split]
        nats = token_nats(predictor, stream.ids, progress=progress)
        metrics |= summed(nats, stream).figures(f"{split}/")
        if forgetful := predictor.without_recent_text():
            plain = summed(token_nats(forgetful, stream.ids, progress=progress), stream)
            metrics |= plain.figures(f"{WITHOUT_RECENT}/{split}/")
        if split == "valid":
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

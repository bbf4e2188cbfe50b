"""Runs side by side: their figures, the settings that differ, and what cannot be compared."""

import math
from collections.abc import Sequence
from typing import Any

from zoo.evaluation.bootstrap import paired_interval
from zoo.insight.plots import Curve, Panel
from zoo.store.files import DamagedFile, read_arrays
from zoo.store.journal import read_journal
from zoo.store.run import Run


def summary(run: Run) -> dict[str, Any]:
    """A run as `--json` gives it."""
    record, status = run.record, run.status
    return {
        "name": run.name,
        "run_id": run.link.get("run_id"),
        "recipe": record.recipe,
        "experiment": record.experiment,
        "status": status,
        "parameters": record.parameters,
        "seconds": record.seconds,
        "reproduced": record.reproduced,
        "metrics": run.metrics(),
    }


def ranked(summaries: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """By experiment, best first. A tokenizer that loses text ranks below any that does not."""
    return sorted(
        summaries,
        key=lambda s: (
            s["experiment"],
            *(s["metrics"].get(key, math.inf) for key in ("valid/bpb", "valid/bpb_lossy")),
        ),
    )


def differing_settings(runs: Sequence[Run]) -> dict[str, list[Any]]:
    """Keys on which the runs that have them disagree. A run without the key has "" for it."""
    settings = [{"model.family": run.record.family, **run.record.settings} for run in runs]
    keys = dict.fromkeys(key for values in settings for key in values)
    return {
        key: [values.get(key, "") for values in settings]
        for key in keys
        if len({repr(values[key]) for values in settings if key in values}) > 1
    }


def cautions(runs: Sequence[Run]) -> list[str]:
    tokenizers: dict[str, set[str]] = {}
    for run in runs:
        tokenizers.setdefault(_valid_text(run), set()).add(run.record.tokenizer_digest)
    found = []
    if len(tokenizers) > 1:
        found.append(
            "These runs are scored on different texts; scores compare only on the same one."
        )
    if any(len(digests) > 1 for digests in tokenizers.values()):
        found.append("Perplexity does not compare across tokenizers; bits per byte does.")
    if any(run.record.splits["valid"].lost for run in runs):
        found.append("Scores marked * leave out the spelling of unknown words, and so flatter.")
    return found


def difference(first: Run, second: Run) -> dict[str, Any] | None:
    """Validation bits per byte of `second` less `first`, with a 95% interval, if they compare."""
    records = first.record, second.record
    is_lossy = any(record.splits["valid"].lost for record in records)
    same_tokens = records[0].tokenizer_digest == records[1].tokenizer_digest
    if _valid_text(first) != _valid_text(second) or (is_lossy and not same_tokens):
        return None
    if any(record.status in ("running", "stopped", "failed") for record in records):
        return None
    try:
        a, b = (read_arrays(run.folder / "valid_blocks.npz")[0]["nats"] for run in (first, second))
    except DamagedFile:
        return None
    gap, low, high = paired_interval(a, b, records[0].splits["valid"].bytes)
    return {"run": second.name, "against": first.name, "bpb": gap, "low": low, "high": high}


def curves(runs: Sequence[Run], names: Sequence[str] | None = None) -> list[Panel]:
    """Validation and training against tokens seen. A counted model is one point."""
    valid: dict[str, Curve] = {}
    train: dict[str, Curve] = {}
    for run, name in zip(runs, names or [run.name for run in runs], strict=True):
        lossy = "_lossy" * bool(run.record.splits["valid"].lost)
        latest = curve(run, f"valid/latest_bpb{lossy}")
        valid[name + " *" * bool(lossy)] = latest if latest[0] else curve(run, f"valid/bpb{lossy}")
        tokens, losses = curve(run, "train/loss")
        split = run.record.splits["train"]
        scale = split.tokens / split.bytes / math.log(2)
        train[name] = tokens[1:], [loss * scale for loss in losses[1:]]  # the first is untrained
    highest = max((max(y, default=0) / (min(y, default=1) or 1) for _, y in train.values()))
    return [
        Panel("tokens seen", "validation bits per byte", valid, log_y=highest > 5),
        Panel("tokens seen", "training bits per byte", train, log_y=highest > 5),
    ]


def curve(run: Run, key: str) -> Curve:
    entries = [entry for entry in read_journal(run.journal_path)[0] if key in entry.metrics]
    return [entry.tokens for entry in entries], [entry.metrics[key] for entry in entries]


def _valid_text(run: Run) -> str:
    return run.record.splits["valid"].digest

"""Rebuilds the trained models that ship in recipes/trained/, with their cards.

    python -m benchmarks.shipped_models [NAME]...

It trains in the working folder, and carries on from any run that it finds there. ZOO_DATA_DIR must
hold korean/ and tinystories-sample/, each with train.txt and valid.txt.
"""

import os
import shutil
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import zoo
from data_prep.word_list import write_words
from zoo.comparison.significance import block_nats
from zoo.evaluation.scorer import summed, token_nats
from zoo.exports.disclosure import disclosure
from zoo.exports.public_record import OWN_TEXT, public_record
from zoo.store.files import write_arrays, write_json
from zoo.store.model_source import ModelSource
from zoo.store.record import Record, write_record
from zoo.store.run import RUNS
from zoo.store.shipped import PREFIX
from zoo.terminal.formatting import duration

TRAINED = Path(__file__).absolute().parents[1] / "recipes" / "trained"
# The regularisers and the schedule of ptb-fast-cpu, at a size that can ship.
_SHARED = {
    "model.hidden_size": 384,
    "model.embedding_size": 160,
    "model.change_penalty": 2,
    "train.batch_size": 32,
    "train.window": 24,
    "train.learning_rate": 6e-3,
    "train.warmup": 0.02,
    "train.restart_every": 64,
    "train.patience": None,
}


@dataclass(frozen=True)
class Shipped:
    summary: str
    folder: str | None  # of its text under ZOO_DATA_DIR, if that is no named corpus
    settings: dict[str, object]
    data: str
    limits: str
    prompt: str


def _regularised(tokens: float, vectors: float, weights: float, decay: float) -> dict[str, object]:
    rates = {"token_dropout": tokens, "input_dropout": vectors, "dropout": vectors}
    rates["weight_drop"] = weights
    return {f"model.{key}": rate for key, rate in rates.items()} | {"train.weight_decay": decay}


MODELS = {
    "shakespeare": Shipped(
        "Writes verse and dialogue after Shakespeare's plays.",
        None,
        {"data.corpus": "shakespeare", "tokenizer.vocab_size": 2048, "train.epochs": 32}
        | _regularised(0.1, 0.3, 0.4, 0.12),
        'The first 1.0 MB of "tiny Shakespeare", which Andrej Karpathy gathered for char-rnn. The '
        "plays are in the public domain. The last 10% of the file is the validation text.",
        "It has the form of a play, and the sense seldom lasts beyond a line. It knows no modern "
        "English.",
        "ROMEO:",
    ),
    "stories": Shipped(
        "Writes short stories for small children.",
        "tinystories-sample",
        {"tokenizer.vocab_size": 4096, "train.epochs": 17} | _regularised(0.04, 0.15, 0.25, 0.1),
        "A sample of 4,709 stories (4 MB, a tenth of it for validation) from TinyStories, by Ronen "
        "Eldan and Yuanzhi Li, under CDLA-Sharing-1.0. A large language model wrote them.",
        "It knows the words of a small child, and loses track of who is who within a few "
        "sentences. Its scores do not compare with those on the whole of TinyStories.",
        "Once upon a time",
    ),
    "korean": Shipped(
        "Writes film reviews in Korean.",
        "korean",
        {"data.documents": "lines", "tokenizer.vocab_size": 4096, "train.epochs": 12}
        | _regularised(0.05, 0.2, 0.3, 0.1),
        "5.3 MB of reviews from the Naver sentiment movie corpus (NSMC), by Lucy Park, under CC0. "
        "The 0.3 MB for validation are reviews of other films.",
        "The reviews are short, informal and unfiltered, so it can write slang, insults and the "
        "names of real people. What it says of them is made up.",
        "이 영화",
    ),
}


def main() -> None:
    for name in sys.argv[1:] or MODELS:
        pack(train(name).source, MODELS[name], TRAINED / name)


def train(name: str) -> zoo.TrainedModel:
    if (RUNS / name).exists():
        return zoo.resume(name, offline=True)
    model = MODELS[name]
    text = Path(os.environ["ZOO_DATA_DIR"], model.folder) if model.folder else None
    return zoo.run("lstm", _SHARED | model.settings, text=text, name=name, offline=True)


def pack(source: ModelSource, model: Shipped, folder: Path) -> None:
    """Laid out like an export, with the scores of the weights as they are rounded."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    halved = {name: array.astype(np.float16) for name, array in source.weights.items()}
    write_arrays(folder / "weights.npz", halved, {})
    source.tokenizer.save(folder)
    write_words(folder, words := source.words or [])
    shutil.copyfile(source.path / "journal.jsonl", folder / "journal.jsonl")
    write_json(folder / "export.json", {"format": "shipped", "run": source.name})
    record = public_record(source.record, model.folder or OWN_TEXT)
    record.description = model.summary
    write_record(folder, record)

    name, valid = PREFIX + folder.name, source.held_out("valid")
    nats = token_nats(ModelSource.of_folder(folder, name, name).predictor(), valid.ids)
    record.metrics |= summed(nats, valid).figures("valid/")
    write_record(folder, record)
    blocks = block_nats(nats, valid.ids, source.tokenizer, valid.bytes)
    write_arrays(folder / "valid_blocks.npz", {"nats": blocks}, {})
    (folder / "README.md").write_text(_card(name, record, model, words), "utf-8")


def _card(name: str, record: Record, model: Shipped, words: list[str]) -> str:
    bpb, perplexity = record.metrics["valid/bpb"], record.metrics["valid/perplexity"]
    changes = [f"{key}={value}".lower() for key, value in (_SHARED | model.settings).items()]
    command = " ".join(["zoo run lstm", *changes])
    if model.folder:
        command += f" --text {model.folder}"
    lines = textwrap.wrap(command, 96, subsequent_indent="    ", break_on_hyphens=False)
    paragraphs = [
        f"# {name}",
        model.summary,
        f'```sh\nzoo generate {name} --prompt "{model.prompt}"\n```',
        "## Recipe",
        f"A tied LSTM of {record.parameters:,} parameters, over {record.vocab_size:,} BPE "
        f"tokens. It trained for {duration(record.seconds)} on a CPU that other work shared. "
        "The weights are rounded to 16 bits, and are under the MIT licence.",
        "```sh\n" + " \\\n".join(lines) + "\n```",
        "## Data",
        f"{model.data} The package has no copy of this text.",
        "## Scores",
        f"On the validation text, the rounded weights give {bpb:.4f} bits per byte, and a "
        f"perplexity of {perplexity:.2f} over their own tokens. That text also chose the "
        "checkpoint. There is no test text.",
        "## Limits",
        f"{model.limits} {disclosure(record, words)}",
    ]
    return "\n\n".join(p if p[0] == "`" else textwrap.fill(p, 100) for p in paragraphs) + "\n"


if __name__ == "__main__":
    main()

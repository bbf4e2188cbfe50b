"""Adds a tiny run of each family that the current format's folder lacks.

    python -m tests.stored.make

The runs that are there stand for what users have stored: never change or remake one.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import zoo
from tests.helpers import NEURAL_FAMILIES, STORED, small, story
from zoo.store.record import FORMAT

NEURAL = {"train.max_steps": 60, "train.batch_size": 8, "model.embedding_size": 6}
STACK = {**NEURAL, "model.hidden_size": 8, "model.layers": 2, "train.window": 6}
RUNS = {
    "bigram": {"tokenizer.kind": "byte"},
    "kneser-ney": {"tokenizer.kind": "word", "model.order": 4, "data.documents": "lines"},
    "cbow": {**NEURAL, "tokenizer.kind": "unigram", "tokenizer.vocab_size": 310},
    "mlp": {**NEURAL, "tokenizer.kind": "word", "model.hidden_size": 8, "model.direct": True},
    "rnn": {**STACK, "tokenizer.kind": "char", "model.activation": "relu", "model.tied": False},
    "gru": {**STACK, "tokenizer.kind": "word", "data.documents": "lines"},
    "lstm": {**STACK, "tokenizer.vocab_size": 330},
    "mogrifier": {**STACK, "tokenizer.kind": "word", "model.hidden_size": "8,6", "model.rank": 2},
    "transformer": {
        **{key: value for key, value in STACK.items() if key != "model.embedding_size"},
        "tokenizer.kind": "word",
        "model.heads": 2,
        "model.context": 5,
    },
    "mixture": {"model.members": STORED / "gru", "model.recent": 300},
}


def main():
    target = Path(__file__).absolute().parent / f"format-{FORMAT}"
    os.chdir(tempfile.mkdtemp())
    Path("story.txt").write_text(story(), "utf-8")
    fixed = {name: {"tokenizer.kind": "word", "train.max_steps": 60} for name in NEURAL_FAMILIES}
    for name, overrides in fixed.items():
        sizes = small(name).model_dump(exclude_unset=True)
        overrides |= {f"model.{key}": value for key, value in sizes.items()}
    for name, overrides in (fixed | RUNS).items():
        if not (target / name).exists():
            folder = zoo.run(name, overrides, text="story.txt", name=name, offline=True).folder
            record = json.loads((folder / "run.json").read_bytes())
            kept = ("backend", "version.")
            record["system"] = {k: v for k, v in record["system"].items() if k.startswith(kept)}
            (folder / "run.json").write_text(json.dumps(record, indent=1) + "\n")
            for older in sorted(folder.glob("checkpoints/*"))[:-1]:
                older.unlink()
            shutil.copytree(folder, target / name, ignore=shutil.ignore_patterns(".*"))


if __name__ == "__main__":
    main()

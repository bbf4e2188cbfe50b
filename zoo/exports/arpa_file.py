"""An ARPA file, for KenLM, SRILM, Kaldi and the speech and keyboard tools that read them."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from data_prep.errors import UserError
from data_prep.tokenizers import Tokenizer
from zoo.exports.example import Example, example_on_ids
from zoo.store.loading import load_predictor
from zoo.store.run import Run

_READING = """entries = {}  # n-gram: log10 of its probability and of its backoff
for line in open("model.arpa", encoding="utf-8", newline="\\n"):
    if "\\t" in line:
        log_p, words, *backoff = line.rstrip("\\n").split("\\t")
        entries[tuple(words.split(" "))] = float(log_p), float(*backoff)
names = [gram[0] for gram in entries if len(gram) == 1][:-1]  # by id; the last is <s>
first_state = ()


def log10_p(gram):
    if gram in entries:
        return entries[gram][0]
    return entries.get(gram[:-1], (0, 0))[1] + log10_p(gram[1:])


def read(ids, context):
    rows = []
    for i in ids:
        context = ("<s>",) if i == boundary else (*context, names[i])[-ORDER:]
        rows.append([log10_p((*context, name)) for name in names])
    return np.log(10) * np.array(rows), context
"""
_NOTES = (
    "Any ARPA reader opens `model.arpa`. Such a reader gives logarithms to base 10: multiply by "
    "2.302585 to get ours. The boundary token is `<s>` in a context and `</s>` as a target."
)
_OF_PIECES = (
    " This model's words are its tokens, so tokenize a text first. In their names, `▁` is a space, "
    "`<0x41>` a byte and `<U+000A>` any other white space."
)


def write(run: Run, folder: Path) -> Example:
    predictor = None if run.record.is_trained else load_predictor(run)
    if not predictor or not (levels := predictor.as_backoff()):
        raise UserError(
            f"an ARPA file holds only n-grams, and {run.name} is not such a model: export a run "
            "of kneser-ney"
        )
    size, boundary = run.record.vocab_size, run.record.boundary_id
    names = grams = _names(run.tokenizer, boundary)
    with (folder / "model.arpa").open("w", encoding="utf-8", newline="\n") as file:
        file.write("\\data\\\n")
        for order, (keys, *_) in enumerate(levels, 1):
            file.write(f"ngram {order}={len(keys) + (order == 1)}\n")
        for order, (keys, p, backoffs) in enumerate(levels, 1):
            file.write(f"\n\\{order}-grams:\n")
            ends = (
                [""] * len(keys)
                if backoffs is None
                else [f"\t{b:.7f}" if b else "" for b in np.log10(backoffs).tolist()]
            )
            if order == 1:
                start, ends[boundary] = f"-99\t<s>{ends[boundary]}\n", ""
            else:
                pairs = zip((keys // size).tolist(), (keys % size).tolist(), strict=True)
                grams = [f"{grams[context]} {names[token]}" for context, token in pairs]
            rows = zip(np.minimum(np.log10(p), 0).tolist(), grams, ends, strict=True)
            file.writelines(f"{log_p:.7f}\t{gram}{end}\n" for log_p, gram, end in rows)
            if order == 1:
                file.write(start)
                grams = [*names[:boundary], "<s>", *names[boundary + 1 :]]
        file.write("\n\\end\\\n")
    notes = _NOTES + _OF_PIECES * (run.tokenizer.kind != "word")
    return example_on_ids(
        run, predictor, folder, "", _READING.replace("ORDER", str(len(levels))), notes
    )


def _names(tokenizer: Tokenizer, boundary: int) -> list[str]:
    """By id, with no white space in them."""
    names = list(map(tokenizer.label, range(tokenizer.vocab_size)))
    unwritable = r"\n" if tokenizer.kind == "word" else r"[^\S ]|[\x00-\x1f\u2581]"
    names = [re.sub(unwritable, lambda m: f"<U+{ord(m[0]):04X}>", name) for name in names]
    names = [name.replace(" ", "\u2581") for name in names]
    names[boundary] = "</s>"
    if taken := [name for name, count in Counter([*names, "<s>"]).items() if count > 1]:
        raise UserError(
            f"the text has the word {taken[0]}, which ARPA keeps for itself: take it out of the "
            "text, or train with tokenizer.kind=bpe"
        )
    return names

"""An ARPA file, for KenLM, SRILM, Kaldi and the speech and keyboard tools that read them."""

from pathlib import Path
from typing import TextIO

import numpy as np

from data_prep.errors import UserError
from data_prep.tokenizers import Tokenizer
from zoo.exports.card_example import CardExample, example_on_ids
from zoo.families.arpa.naming import ESCAPED_UPPER_UNKNOWN, UPPER_UNKNOWN, note_on, token_names
from zoo.store.model_source import ModelSource

# The n-grams of one order: their keys, probabilities and backoffs, as `as_backoff` gives them.
Level = tuple[np.ndarray, np.ndarray, np.ndarray | None]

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
_PIECES_NOTE = (
    " This model's words are its tokens, so tokenize a text first. In their names, `▁` is a space, "
    "`<0x41>` a byte and `<U+000A>` any other white space. zoo itself opens this folder, and not "
    "the file alone."
)
_FOLDING_NOTE = (
    " Its words are folded, as the file's first line says. zoo folds a text for it, and for any "
    "other reader you must do so first, as `encode` does below."
)
_UPPER_UNKNOWN_NOTE = (
    f" KenLM takes `{UPPER_UNKNOWN}` for `<unk>`, so the text's word `{UPPER_UNKNOWN}` is named "
    f"`{ESCAPED_UPPER_UNKNOWN}` here: write it so in what you give to another reader than zoo."
)
_KENLM_MOST_ORDERS = 6
_HIGH_ORDER_NOTE = (
    " KenLM's usual build reads up to order {most}, and this model is of order {order}: build "
    "KenLM with `-DKENLM_MAX_ORDER={order}`, or train with `model.order={most}`."
)


def write(source: ModelSource, folder: Path) -> CardExample:
    predictor = None if source.card.has_network else source.predictor()
    levels = predictor.as_backoff() if predictor else None
    if not predictor or not levels:
        raise UserError(
            f"an ARPA file holds only n-grams, and {source.name} is not such a model: export a run "
            "of kneser-ney"
        )
    size = source.card.vocab_size
    boundary = source.card.boundary_id
    names = token_names(source.tokenizer, boundary)
    if len(levels) == 1:  # KenLM needs a 2-gram, so it gets one that changes no score: <s> </s>
        _, p, _ = levels[0]
        levels = [levels[0], (np.array([boundary * size + boundary]), p[[boundary]], None)]
    with (folder / "model.arpa").open("w", encoding="utf-8", newline="\n") as file:
        file.write(note_on(source.tokenizer))
        _write_counts(file, levels)
        _write_ngrams(file, levels, names, size, boundary)
    reading = _READING.replace("ORDER", str(len(levels)))
    notes = _notes(source.tokenizer, names, order=len(levels))
    return example_on_ids(source, predictor, folder, "", reading, notes)


def _write_counts(file: TextIO, levels: list[Level]) -> None:
    file.write("\\data\\\n")
    for order, (keys, _, _) in enumerate(levels, 1):
        count = len(keys)
        if order == 1:
            count += 1  # for <s>
        file.write(f"ngram {order}={count}\n")


def _write_ngrams(
    file: TextIO, levels: list[Level], names: list[str], vocab_size: int, boundary: int
) -> None:
    """Write a line for each n-gram: log10 of its probability, its words, and its backoff."""
    # The boundary token becomes two words: </s> has its probability, and <s> its backoff.
    keys, p, backoffs = levels[0]
    ends = _backoff_fields(backoffs, len(keys))
    start_line = f"-99\t<s>{ends[boundary]}\n"
    ends[boundary] = ""
    _write_order(file, 1, p, names, ends)
    file.write(start_line)

    contexts = [*names[:boundary], "<s>", *names[boundary + 1 :]]
    for order, (keys, p, backoffs) in enumerate(levels[1:], 2):
        pairs = zip((keys // vocab_size).tolist(), (keys % vocab_size).tolist(), strict=True)
        grams = [f"{contexts[context]} {names[token]}" for context, token in pairs]
        contexts = grams  # of the next order
        _write_order(file, order, p, grams, _backoff_fields(backoffs, len(keys)))
    file.write("\n\\end\\\n")


def _write_order(
    file: TextIO, order: int, p: np.ndarray, grams: list[str], ends: list[str]
) -> None:
    file.write(f"\n\\{order}-grams:\n")
    rows = zip(np.minimum(np.log10(p), 0).tolist(), grams, ends, strict=True)
    file.writelines(f"{log_p:.7f}\t{gram}{end}\n" for log_p, gram, end in rows)


def _backoff_fields(backoffs: np.ndarray | None, count: int) -> list[str]:
    """The last field of each line, with its tab. It is left out where the backoff is 1."""
    if backoffs is None:
        return [""] * count
    return [f"\t{log:.7f}" if log else "" for log in np.log10(backoffs).tolist()]


def _notes(tokenizer: Tokenizer, names: list[str], order: int) -> str:
    notes = _NOTES
    if tokenizer.kind != "word":
        notes += _PIECES_NOTE
    if tokenizer.folds:
        notes += _FOLDING_NOTE
    if ESCAPED_UPPER_UNKNOWN in names:
        notes += _UPPER_UNKNOWN_NOTE
    if order > _KENLM_MOST_ORDERS:
        notes += _HIGH_ORDER_NOTE.format(most=_KENLM_MOST_ORDERS, order=order)
    return notes

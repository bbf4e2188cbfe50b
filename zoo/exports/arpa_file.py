"""An ARPA file, for KenLM, SRILM, Kaldi and the speech and keyboard tools that read them."""

from pathlib import Path

import numpy as np

from data_prep.errors import UserError
from zoo.exports.card_example import CardExample, example_on_ids
from zoo.families.arpa.naming import ESCAPED_UPPER_UNKNOWN, UPPER_UNKNOWN, note_on, token_names
from zoo.store.model_source import ModelSource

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
    "`<0x41>` a byte and `<U+000A>` any other white space. zoo itself opens this folder, and not "
    "the file alone."
)
_FOLDED = (
    " Its words are folded, as the file's first line says. zoo folds a text for it, and for any "
    "other reader you must do so first, as `encode` does below."
)
_OF_UPPER_UNKNOWN = (
    f" KenLM takes `{UPPER_UNKNOWN}` for `<unk>`, so the text's word `{UPPER_UNKNOWN}` is named "
    f"`{ESCAPED_UPPER_UNKNOWN}` here: write it so in what you give to another reader than zoo."
)
_KENLM_MOST_ORDERS = 6
_OF_HIGH_ORDER = (
    " KenLM's usual build reads up to order {most}, and this model is of order {order}: build "
    "KenLM with `-DKENLM_MAX_ORDER={order}`, or train with `model.order={most}`."
)


def write(source: ModelSource, folder: Path) -> CardExample:
    predictor = None if source.card.has_network else source.predictor()
    if not predictor or not (levels := predictor.as_backoff()):
        raise UserError(
            f"an ARPA file holds only n-grams, and {source.name} is not such a model: export a run "
            "of kneser-ney"
        )
    size, boundary = source.card.vocab_size, source.card.boundary_id
    names = grams = token_names(source.tokenizer, boundary)
    if len(levels) == 1:  # KenLM needs a 2-gram, so it gets one that changes no score: <s> </s>
        keys, p, _ = levels[0]
        levels = [levels[0], (np.array([boundary * size + boundary]), p[[boundary]], None)]
    with (folder / "model.arpa").open("w", encoding="utf-8", newline="\n") as file:
        file.write(f"{note_on(source.tokenizer)}\\data\\\n")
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
    notes = (
        _NOTES + _OF_PIECES * (source.tokenizer.kind != "word") + _FOLDED * source.tokenizer.folds
    )
    notes += _OF_UPPER_UNKNOWN * (ESCAPED_UPPER_UNKNOWN in names)
    if len(levels) > _KENLM_MOST_ORDERS:
        notes += _OF_HIGH_ORDER.format(most=_KENLM_MOST_ORDERS, order=len(levels))
    return example_on_ids(
        source, predictor, folder, "", _READING.replace("ORDER", str(len(levels))), notes
    )

"""The README of an export: what the model is, its scores, and code that runs it."""

from zoo.comparison.comparability import WITHOUT_RECENT, copies_recent_text, doubts
from zoo.exports.card_example import CardExample
from zoo.exports.disclosure import disclosure
from zoo.exports.public_record import OWN_TEXT, public_record_of
from zoo.store.model_source import ModelSource
from zoo.terminal.formatting import markdown

_SCORES = ("valid/", "test/", f"{WITHOUT_RECENT}/")
_SECOND_COPY_NOTE = (
    "If `weights.npz` is here, it is a second copy of the weights, by which zoo opens this folder. "
    "It need not ship, and `zoo export --lean` leaves it out."
)
_RECENT_TEXT_NOTE = (
    "It copies from the text that it has just read, which published static models do not. The "
    "scores without that recent text are nearer to what a line scored alone gets."
)


def card(source: ModelSource, example: CardExample) -> str:
    record = public_record_of(source)
    tokenizer = source.tokenizer
    text = "its maker's own text" if record.corpus == OWN_TEXT else markdown(record.corpus)
    metrics = source.results.metrics if source.results else {}
    scores = {k: v for k, v in metrics.items() if k.startswith(_SCORES)}
    rows = [f"| {markdown(key)} | {value:.5g} |" for key, value in scores.items()]
    paragraphs = [
        f"# {markdown(source.name)}",
        f"A language model ({markdown(record.family)}, {record.parameters:,} parameters) over "
        f"{record.vocab_size:,} {markdown(tokenizer.kind)} tokens, trained on "
        f"{text} by the recipe {markdown(record.recipe)} of keras-lm-zoo. "
        f"`run.json` holds its settings. The boundary token, with which every text begins and "
        f"ends, is {record.boundary_id}: `boundary_id` in `export.json`.",
        disclosure(record, source.words),
    ]
    if rows:
        paragraphs.append("\n".join(["| score | value |", "|---|---|", *rows]))
    if copies_recent_text(record):
        paragraphs.append(_RECENT_TEXT_NOTE)
    paragraphs += [markdown(doubt) for doubt in doubts(record)]
    if example.notes:
        paragraphs.append(example.notes)
    paragraphs += [
        _SECOND_COPY_NOTE,
        example.how_to_run,
        f"```{example.language}\n{example.code}```",
        "It must print this, though a figure's last digit may differ:",
        # Each line is a number or a quoted string, so none can close the block.
        "\n".join(["```text", *example.printed, "```"]),
    ]
    return "\n\n".join(paragraphs) + "\n"

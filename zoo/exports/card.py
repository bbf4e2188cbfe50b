"""The README of an export: what the model is, its scores, and code that runs it."""

from zoo.formatting import markdown
from zoo.store.run import Run


def card(run: Run, code: str) -> str:
    record, tokenizer = run.record, run.tokenizer
    scores = {k: v for k, v in run.metrics().items() if k.startswith(("valid/", "test/"))}
    return "\n".join(
        [
            f"# {markdown(run.name)}",
            "",
            f"A language model ({markdown(record.family)}, {record.parameters:,} parameters) over "
            f"{record.vocab_size:,} {markdown(tokenizer.kind)} tokens, trained on "
            f"{markdown(record.corpus)} by the recipe {markdown(record.recipe)} of keras-lm-zoo. "
            "`run.json` holds every setting.",
            "",
            "| score | value |",
            "|---|---|",
            *(f"| {markdown(key)} | {value:.5g} |" for key, value in scores.items()),
            "",
            "Run this in the export's folder:",
            "",
            f"```python\n{code}```",
            "",
        ]
    )

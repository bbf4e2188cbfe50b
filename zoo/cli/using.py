"""The commands `zoo generate` and `zoo export`, which put a trained model to use."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from zoo.api.choices import EXPORT_FORMATS
from zoo.cli import options
from zoo.cli.output import print_json, print_table, say
from zoo.comparison.table import Cell, Table
from zoo.terminal.formatting import escape_controls, token_label


@click.command()
@options.run_argument
@click.option("--prompt", default="", help="[default: the start of a document]")
@click.option("--tokens", type=int, default=200, show_default=True, help="How many to draw.")
@click.option("--temperature", type=float, default=1.0, show_default=True)
@click.option("--top-k", type=int, help="Draw from the K likeliest tokens.")
@click.option("--top-p", type=float, help="Draw from the fewest tokens whose total reaches P.")
@click.option("--greedy", is_flag=True, help="Always take the likeliest token.")
@click.option("--seed", type=int, help="The same seed gives the same text.")
@click.option("--samples", type=int, default=1, show_default=True, help="Drawn as one batch.")
@click.option("--stop-at-end", is_flag=True, help="Stop where a document or a stream's line ends.")
@click.option("--no-unk", is_flag=True, help="Never emit <unk>.")
@click.option("--next", "show_next", is_flag=True, help="List the K (or 10) likeliest next tokens.")
@click.option(
    "--words", is_flag=True, help="As --next, but whole words, as a keyboard offers them."
)
@options.backend
@options.as_json
def generate(reference: str, prompt: str, show_next: bool, as_json: bool, **given: Any) -> None:
    """Continue a prompt.

    Control characters are spelled out. --json gives the exact text.
    """
    from zoo.api import generating

    how = generating.Sampling(
        tokens=given["tokens"],
        temperature=0 if given["greedy"] else given["temperature"],
        top_k=given["top_k"],
        top_p=given["top_p"],
        seed=given["seed"],
        samples=given["samples"],
        stop_at_end=given["stop_at_end"],
        allow_unknown=not given["no_unk"],
    )
    if given["words"]:
        keyboard = generating.open_keyboard(reference, given["backend"])
        _print_next("word", keyboard.suggest(prompt, how.top_k or 10), as_json)
        return
    model = generating.open_text_model(reference, given["backend"])
    if show_next:
        _print_next("token", generating.next_tokens(model, prompt, how.top_k or 10), as_json)
    elif as_json or how.samples > 1:
        for number, text in enumerate(generating.continuations(model, prompt, how), 1):
            if as_json:
                print_json({"prompt": prompt, "continuation": text, "text": prompt + text})
            else:
                say(f"--- sample {number}\n{prompt}{text}")
    else:
        for piece in generating.stream_text(model, prompt, how):
            print(escape_controls(piece, keep="\n\t"), end="", flush=True)
        print()


def _print_next(unit: str, tokens: Sequence[tuple[str, float, str]], as_json: bool) -> None:
    """Prints each token or word, its probability, and the end of the prompt that it replaces."""
    if as_json:
        for token, p, replaced in tokens:
            print_json({unit: token, "probability": p, "replaces": replaced})
        return
    rows = [[token_label(token), _probability(p), token_label(end)] for token, p, end in tokens]
    table = Table([unit, "probability", "replaces"], rows)
    if not any(replaced for _, _, replaced in tokens):
        table = table.only([unit, "probability"])
    print_table(table)


def _probability(p: float) -> Cell:
    """Four decimals, unless they would make an unlikely token look impossible."""
    return Cell(p, "<0.0001" if 0 < p < 0.0001 else f"{p:.4f}")


@click.command()
@options.run_argument
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--format", type=click.Choice(EXPORT_FORMATS), default="savedmodel", show_default=True
)
@click.option("--force", is_flag=True, help="Replace an earlier export in DIR.")
@click.option("--quantize", is_flag=True, help="Store a litert model's weights in 8 bits.")
@click.option("--lean", is_flag=True, help="Leave out the copy of the weights that zoo opens.")
def export(
    reference: str, folder: Path, format: str, force: bool, quantize: bool, lean: bool
) -> None:
    """Write a run's model for use without this package."""
    from zoo.api import exporting
    from zoo.api.opening import open_model

    source = open_model(reference)
    exporting.export(source, folder, format, force, quantize, lean)
    say(f"Exported {source.name} as {format}; {folder / 'README.md'} shows how to run it.")

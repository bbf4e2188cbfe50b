"""The commands `zoo neighbors` and `zoo inspect`, which look inside a model."""

import shlex
from itertools import combinations
from pathlib import Path
from typing import Any

import click

from zoo.cli import options
from zoo.cli.globs import TextCommand
from zoo.cli.output import print_json, print_table, say, warn
from zoo.comparison.table import Table, figure
from zoo.terminal.formatting import token_label


@click.command()
@options.run_argument
@click.argument("words", nargs=-1, required=True, metavar="TOKEN...")
@click.option("--count", type=click.IntRange(1), default=10, show_default=True)
@options.as_json
def neighbors(reference: str, words: tuple[str, ...], count: int, as_json: bool) -> None:
    """Find the nearest embeddings, and the cosines between the tokens named."""
    from zoo.api import inspecting
    from zoo.api.opening import open_model

    source = open_model(reference)
    found = inspecting.neighbourhoods(source, words, count)
    if as_json:
        for one in found:
            nearest = [{"token": token, "cosine": cosine} for token, cosine in one.nearest]
            asked = {"word": one.word, "tokens": one.tokens}
            print_json({**asked, "neighbors": nearest, "cosines": one.cosines})
        return
    for one in found:
        size = len(one.tokens)
        if size > 1:
            say(f"{one.word!r} is {size} tokens, so this is for the mean of their vectors.")
        name = " + ".join(map(token_label, one.tokens))
        rows = [[token_label(token), figure(cosine, ".3f")] for token, cosine in one.nearest]
        print_table(Table([f"nearest to {name}", "cosine"], rows))
        say()
    if pairs := list(combinations(found, 2)):
        rows = [[a.word, b.word, figure(a.cosines[b.word], ".3f")] for a, b in pairs]
        print_table(Table(["between", "and", "cosine"], rows))
    if inspecting.can_be_mapped(source):
        warn(f"`zoo inspect {shlex.quote(source.handle)}` writes a map of the tokens to explore.")


@click.command(cls=TextCommand)
@options.run_argument
@click.option("--text", multiple=True, metavar="PATH", help="[default: the validation text]")
@click.option("--output", type=click.Path(path_type=Path), help="[default: in the run's folder]")
@options.offline
@options.send_text
@options.reading
@options.backend
def inspect(reference: str, text: tuple[str, ...], output: Path | None, **given: Any) -> None:
    """Report on gradients, gates, surprise and context; map the embeddings.

    With --text or --output there is no map, and with --output nothing goes to MLflow.
    """
    from zoo.api import inspecting
    from zoo.api.opening import open_on_backend

    source = open_on_backend(reference, given["backend"])
    files = options.input_files(text, given)
    written = inspecting.inspect(source, files, output, given["offline"], given["send_text"])
    say(f"Report: {written.report}")
    if written.explorer:
        say(f"Embedding explorer: {written.explorer}")
    if written.link:
        say(f"In MLflow: {written.link}")

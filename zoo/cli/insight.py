"""zoo neighbors and inspect."""

import itertools
from pathlib import Path
from typing import Any

import click

from zoo.cli import options
from zoo.cli.output import print_json, print_table, say
from zoo.cli.tracking import send
from zoo.legible import token_label


@click.command()
@options.run_argument
@click.argument("words", nargs=-1, required=True, metavar="TOKEN...")
@click.option("--count", type=click.IntRange(1), default=10, show_default=True)
@options.as_json
def neighbors(reference: str, words: tuple[str, ...], count: int, as_json: bool) -> None:
    """Find the nearest embeddings, and the cosines between the tokens named."""
    from zoo.insight.embeddings import Embeddings

    embeddings = Embeddings.of(options.open_run(reference))
    ids = {word: embeddings.ids_of(word) for word in words}
    cosines = {
        (a, b): float(embeddings.direction(ids[a]) @ embeddings.direction(ids[b]))
        for a, b in itertools.permutations(ids, 2)
    }
    for word in ids:
        tokens, nearest = (
            [embeddings.labels[i] for i in ids[word]],
            embeddings.neighbors(ids[word], count),
        )
        if as_json:
            listed = [{"token": token, "cosine": cosine} for token, cosine in nearest]
            others = {b: cosine for (a, b), cosine in cosines.items() if a == word}
            print_json({"word": word, "tokens": tokens, "neighbors": listed, "cosines": others})
            continue
        name = " + ".join(map(token_label, tokens))
        if len(tokens) > 1:
            say(f"{word!r} is {len(tokens)} tokens, so this is for the mean of their vectors.")
        rows = ([token_label(token), f"{cosine:.3f}"] for token, cosine in nearest)
        print_table([[f"nearest to {name}", "cosine"], *rows])
        say()
    if cosines and not as_json:
        pairs = ([a, b, f"{cosines[a, b]:.3f}"] for a, b in itertools.combinations(ids, 2))
        print_table([["between", "and", "cosine"], *pairs])


@click.command()
@options.run_argument
@click.option("--text", multiple=True, metavar="PATH", help="[default: the validation text]")
@click.option("--output", type=click.Path(path_type=Path), help="[default: in the run's folder]")
@click.option("--offline", is_flag=True, help="Leave MLflow for a later `zoo sync`.")
@options.reading
@options.backend
def inspect(reference: str, text: tuple[str, ...], output: Path | None, **given: Any) -> None:
    """Report on gradient flow, gates, surprise and use of context."""
    from zoo.evaluation.texts import Files
    from zoo.insight.report import report_page
    from zoo.store.files import replacing
    from zoo.tracking import address
    from zoo.tracking.artifacts import REPORTS

    run = options.open_run(reference, given["backend"])
    files = Files(text, given["encoding"], given["column"], given["format"])
    page = report_page(run, files.stream(run) if text else run.held_out("valid"))
    path = output or run.folder / REPORTS / "inspect.html"
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(page.encode())
    say(f"Report: {path}")
    if not (output or given["offline"] or run.is_export) and send(run):
        say(f"In MLflow: {address.run_url(run.link, f'/artifacts/{path.name}')}")

"""zoo neighbors and inspect."""

import itertools
import re
import shlex
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from zoo.cli import options
from zoo.cli.globs import TextCommand
from zoo.cli.output import print_json, print_table, say, warn
from zoo.cli.tracking import send
from zoo.formatting import token_label


@click.command()
@options.run_argument
@click.argument("words", nargs=-1, required=True, metavar="TOKEN...")
@click.option("--count", type=click.IntRange(1), default=10, show_default=True)
@options.as_json
def neighbors(reference: str, words: tuple[str, ...], count: int, as_json: bool) -> None:
    """Find the nearest embeddings, and the cosines between the tokens named."""
    from zoo.reports.embeddings import Embeddings

    run = options.open_run(reference)
    embeddings = Embeddings.of(run)
    ids = {word: embeddings.ids_of(word) for word in words}
    cosines = {
        (a, b): float(embeddings.direction(ids[a]) @ embeddings.direction(ids[b]))
        for a, b in itertools.permutations(ids, 2)
    }
    for word in ids:
        tokens = [embeddings.labels[i] for i in ids[word]]
        nearest = embeddings.neighbors(ids[word], count)
        if as_json:
            found = [{"token": token, "cosine": cosine} for token, cosine in nearest]
            others = {b: cosine for (a, b), cosine in cosines.items() if a == word}
            print_json({"word": word, "tokens": tokens, "neighbors": found, "cosines": others})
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
    if not as_json and (run.is_shipped or not run.is_export):
        warn(f"`zoo inspect {shlex.quote(run.handle)}` writes a map of the tokens to explore.")


@click.command(cls=TextCommand)
@options.run_argument
@click.option("--text", multiple=True, metavar="PATH", help="[default: the validation text]")
@click.option("--output", type=click.Path(path_type=Path), help="[default: in the run's folder]")
@options.offline
@options.reading
@options.backend
def inspect(reference: str, text: tuple[str, ...], output: Path | None, **given: Any) -> None:
    """Report on gradients, gates, surprise and context; map the embeddings."""
    from zoo.reports.embeddings import Embeddings, has_embeddings
    from zoo.reports.explorer import explorer_page
    from zoo.reports.inspection import report, text_name
    from zoo.store.files import check_output, write_output
    from zoo.tracking import address
    from zoo.tracking.artifacts import REPORTS

    run, files = options.open_run(reference, given["backend"]), options.files(text, given)
    # The package's own folder is not ours to write in.
    reports = Path(REPORTS, run.folder.name).absolute() if run.is_shipped else run.folder / REPORTS
    suffix = "" if run.step is None else f"-step-{run.step}"
    path = output or reports / f"{_report_name(text_name(files))}{suffix}.html"
    check_output(path)
    write_output(path, report(run, files, warn).encode())
    say(f"Report: {path}")
    if not (text or output) and has_embeddings(run):
        explorer = path.with_name(f"explorer{suffix}.html")
        write_output(explorer, explorer_page(Embeddings.of(run), run.name).encode())
        say(f"Embedding explorer: {explorer}")
    if not (output or given["offline"] or run.is_export) and send(run):
        say(f"In MLflow: {address.run_url(run.link, f'/artifacts/{quote(path.name)}')}")


def _report_name(text_name: str) -> str:
    """Each text has its own report, and leaves the one on the validation text alone."""
    name = re.sub(r"\W+", "-", text_name)[-50:].strip("-") or "text"
    return f"inspect-{name}" if text_name else "inspect"
